package load

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A Template is a request of one or more commands, written as text:
//
//	MULTI; HSET key:$k ($member $value)*10; EXEC
//
// Spaces separate the arguments, and semicolons the commands. $name is a variable, and (...)*n
// repeats arguments. A request depends on its number alone, so one template can undo what
// another did.
type Template struct {
	commands [][]argument
	// Repeats is the largest n of any (...)*n, or 1.
	Repeats int
}

// A Position says which argument is being rendered: in which request, and in which of how many repeats.
type Position struct{ Request, Repeat, Repeats int }

// A Variable appends its text for a position.
type Variable func(dst []byte, at Position) []byte

type argument struct {
	encoded         []byte // if it has no variable
	parts           []Variable
	repeat, repeats int
}

var (
	argumentsOrGroup = regexp.MustCompile(`\(([^)]+)\)\*(\d+)|\S+`)
	textOrVariable   = regexp.MustCompile(`\$[a-z]+|\$|[^$]+`)
)

// Parse reads a template. The empty text gives one without commands.
func Parse(text string, variables map[string]Variable) (Template, error) {
	t := Template{Repeats: 1}
	for command := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ';' }) {
		var args []argument
		for _, match := range argumentsOrGroup.FindAllStringSubmatch(command, -1) {
			words, repeats := match[:1], 1
			if match[1] != "" {
				words = strings.Fields(match[1])
				repeats, _ = strconv.Atoi(match[2]) // the pattern admits only digits
			}
			t.Repeats = max(t.Repeats, repeats)
			for n := range repeats * len(words) {
				arg, err := parseArgument(words[n%len(words)], variables)
				if err != nil {
					return t, fmt.Errorf("%q: %w", text, err)
				}
				arg.repeat, arg.repeats = n/len(words), repeats
				args = append(args, arg)
			}
		}
		t.commands = append(t.commands, args)
	}
	return t, nil
}

func parseArgument(word string, variables map[string]Variable) (arg argument, err error) {
	if word == "$" || !strings.Contains(word, "$") {
		return argument{encoded: appendBulk(nil, []byte(word))}, nil
	}
	for _, part := range textOrVariable.FindAllString(word, -1) {
		variable := Variable(func(dst []byte, _ Position) []byte { return append(dst, part...) })
		if part[0] == '$' {
			if variable = variables[part[1:]]; variable == nil {
				return arg, fmt.Errorf("no variable %s", part)
			}
		}
		arg.parts = append(arg.parts, variable)
	}
	return arg, nil
}

// Commands is how many commands make one request.
func (t Template) Commands() int { return len(t.commands) }

// From renders the requests from number first on, as they are needed.
func (t Template) From(first int) Source { return &rendering{Template: t, next: first} }

type rendering struct {
	Template
	next     int
	arg, out []byte
}

func (r *rendering) Next(n int) []byte {
	r.out = r.out[:0]
	for range n {
		for _, command := range r.commands {
			r.out = appendHeader(r.out, '*', len(command))
			for a := range command {
				r.append(&command[a])
			}
		}
		r.next++
	}
	return r.out
}

func (r *rendering) append(arg *argument) {
	if arg.encoded != nil {
		r.out = append(r.out, arg.encoded...)
		return
	}
	r.arg = r.arg[:0]
	for _, part := range arg.parts {
		r.arg = part(r.arg, Position{r.next, arg.repeat, arg.repeats})
	}
	r.out = appendBulk(r.out, r.arg)
}
