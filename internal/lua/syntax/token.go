package syntax

import "fmt"

// Kind is the kind of a token. A token of one byte is its own Kind.
type Kind int

// The kinds of tokens longer than a byte. Keywords come first.
const (
	And Kind = iota + 256
	Break
	Do
	Else
	Elseif
	End
	False
	For
	Function
	If
	In
	Local
	Nil
	Not
	Or
	Repeat
	Return
	Then
	True
	Until
	While
	Concat
	Dots
	Eq
	Ge
	Le
	Ne
	Number
	Name
	String
	EOF
)

var spellings = [...]string{
	"and", "break", "do", "else", "elseif", "end", "false", "for", "function", "if", "in",
	"local", "nil", "not", "or", "repeat", "return", "then", "true", "until", "while",
	"..", "...", "==", ">=", "<=", "~=", "<number>", "<name>", "<string>", "<eof>",
}

var keywords = func() map[string]Kind {
	m := make(map[string]Kind)
	for k := And; k <= While; k++ {
		m[k.String()] = k
	}
	return m
}()

// String formats the kind as error messages do.
func (k Kind) String() string {
	switch {
	case k >= And:
		return spellings[k-And]
	case k < ' ' || k == 0x7f:
		return fmt.Sprintf("char(%d)", int(k))
	}
	return string([]byte{byte(k)})
}

// Token is one lexical element of a program.
type Token struct {
	Kind   Kind
	Text   string  // of a Name or a String
	Number float64 // of a Number
}
