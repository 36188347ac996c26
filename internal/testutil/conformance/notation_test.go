package conformance

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/network/resp"
)

func decode(t *testing.T, wire string) resp.Value {
	t.Helper()
	v, _, err := resp.Decode([]byte(strings.ReplaceAll(wire, "|", "\r\n")))
	must(t, err)
	return v
}

func TestDifferentRepliesLookAndCompareDifferent(t *testing.T) {
	long := strings.Repeat("ab", longReply)
	wires := []string{
		"$-1|", "*-1|", "_|", "*0|", "%0|", "~0|", ">0|", "$0||", "+|", "+null|", "$4|null|",
		":1|", "$1|1|", "+1|", ",1|", "(1|", ":-1|", "-1|", "#t|", "+t|", "=5|txt:a|", "$5|txt:a|",
		"*2|+a|+b|", "*1|+a +b|", "*1|*1|:1|", "*1|:1|", "*2|*0|:1|", "%1|:1|:2|", "*2|:1|:2|", "-ERR a|", "-ERR a |",
		"$30|" + strings.Repeat("x", 30) + "|", "$31|" + strings.Repeat("x", 31) + "|",
		fmt.Sprintf("$%d|%sx|", len(long)+1, long), fmt.Sprintf("$%d|%sy|", len(long)+1, long),
	}
	for i, a := range wires {
		for j, b := range wires {
			x, y := decode(t, a), decode(t, b)
			if (formatReply(x) == formatReply(y)) != (i == j) || (describeDifference(x, y, noTolerance) == "") != (i == j) {
				t.Errorf("%.40q and %.40q are shown as %s and %s", a, b, formatReply(x), formatReply(y))
			}
		}
	}
}

func TestSortingPairsKeepsThemTogether(t *testing.T) {
	for wire, expected := range map[string]string{
		"*4|:2|:1|:1|:3|":       "[1 3 2 1]",
		"%2|:2|:1|:1|:3|":       "{1: 3 2: 1}",
		"*2|*2|:2|:1|*2|:1|:3|": "[[1 3] [2 1]]",
		"*2|:9|*4|:2|:1|:1|:3|": "[9 [1 3 2 1]]",
	} {
		if got := formatReply(UnorderedPairs(decode(t, wire))); got != expected {
			t.Errorf("%s sorts to %s, expected %s", wire, got, expected)
		}
	}
}

func TestTranscriptErrorsIncludeTheLineNumber(t *testing.T) {
	for _, line := range []string{
		`GET "k`, "@sorted KEYS *", "@read PING", "@send", "@sleep soon", "@between(1) TTL k", "@each(2,1) PING",
		"@between(1, 2) TTL k", "== case @resp4", "  +OK",
	} {
		_, err := parseTranscript("x.txt", "== case\n"+line)
		if err == nil || !strings.HasPrefix(err.Error(), "x.txt:2: ") {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestTranscriptRoundTrips(t *testing.T) {
	const text = "# top\n\n== one @resp2\n# why\nGET k\n  $-1\n\n# next\n== two\nb: @send PING\n"
	tr, err := parseTranscript("x.txt", text)
	must(t, err)
	if tr.String() != text {
		t.Errorf("got:\n%s", tr)
	}
}
