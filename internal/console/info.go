package console

import "strings"

// info is the fields of INFO by section, whose name is in lower case.
type info map[string]map[string]string

func parseInfo(text string) info {
	sections := info{}
	var fields map[string]string
	for line := range strings.SplitSeq(text, "\r\n") {
		if title, ok := strings.CutPrefix(line, "# "); ok {
			fields = map[string]string{}
			sections[strings.ToLower(title)] = fields
		} else if name, value, ok := strings.Cut(line, ":"); ok {
			fields[name] = value
		}
	}
	return sections
}

// parseAttributes splits a value such as "keys=1,expires=0".
func parseAttributes(value string) map[string]string {
	named := map[string]string{}
	for part := range strings.SplitSeq(value, ",") {
		name, value, _ := strings.Cut(part, "=")
		named[name] = value
	}
	return named
}
