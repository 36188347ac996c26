package pattern

import "strings"

// Properties of a byte in the C locale.
const (
	lower uint16 = 1 << iota
	upper
	digit
	hex
	space
	control
	punctuation
	zero
	special // it has a meaning in patterns
)

var classes = func() (table [256]uint16) {
	for i := range 128 {
		c := byte(i)
		for property, holds := range map[uint16]bool{
			lower:   c-'a' < 26,
			upper:   c-'A' < 26,
			digit:   c-'0' < 10,
			hex:     c-'0' < 10 || c|0x20-'a' < 6,
			space:   c == ' ' || c-'\t' < 5,
			control: c < ' ' || c == 0x7f,
			zero:    c == 0,
			special: strings.IndexByte("^$*+?.([%-", c) >= 0,
		} {
			if holds {
				table[c] |= property
			}
		}
		if table[c]&(lower|upper|digit|space|control) == 0 {
			table[c] |= punctuation
		}
	}
	return table
}()

// named holds the properties that a lower-case letter stands for after '%'.
var named = [256]uint16{
	'a': lower | upper, 'c': control, 'd': digit, 'l': lower, 'p': punctuation,
	's': space, 'u': upper, 'w': lower | upper | digit, 'x': hex, 'z': zero,
}

// inClass reports whether c matches '%' followed by name.
func inClass(c, name byte) bool {
	properties := named[name|0x20]
	if properties == 0 {
		return c == name
	}
	return (classes[c]&properties != 0) == (name&0x20 != 0)
}

// inSet reports whether c matches a set, given with its brackets.
func inSet(c byte, set string) bool {
	i, end, member := 1, len(set)-1, true
	if set[1] == '^' {
		i, member = 2, false
	}
	for ; i < end; i++ {
		switch {
		case set[i] == '%':
			i++
			if inClass(c, set[i]) {
				return member
			}
		case set[i+1] == '-' && i+2 < end:
			i += 2
			if set[i-2] <= c && c <= set[i] {
				return member
			}
		case set[i] == c:
			return member
		}
	}
	return !member
}
