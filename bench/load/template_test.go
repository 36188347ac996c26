package load

import (
	"fmt"
	"strings"
	"testing"
)

func TestATemplateRendersCommandsVariablesAndRepeats(t *testing.T) {
	variables := map[string]Variable{"at": func(dst []byte, at Position) []byte {
		return fmt.Appendf(dst, "%d.%d.%d", at.Request, at.Repeat, at.Repeats)
	}}
	template, err := Parse("A k:$at-1 $; B ($at x)*2", variables)
	if err != nil {
		t.Fatal(err)
	}
	expected := strings.ReplaceAll("*3 $1 A $9 k:7.0.1-1 $1 $ *5 $1 B $5 7.0.2 $1 x $5 7.1.2 $1 x ", " ", "\r\n")
	if got := string(template.From(7).Next(1)); got != expected || template.Commands() != 2 || template.Repeats != 2 {
		t.Errorf("got %q of %d commands and %d repeats, expected %q", got, template.Commands(), template.Repeats, expected)
	}
	if _, err := Parse("GET $nothing", variables); err == nil {
		t.Error("an unknown variable was accepted")
	}
}
