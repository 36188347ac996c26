package journal

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/network/resp"
)

// encodeEffects builds an entry from commands and the names of markers.
func encodeEffects(commitTime int64, items ...string) []byte {
	kinds := map[string]MarkerKind{"begin": TransactionBegin, "end": TransactionEnd, "expired": Expired, "evicted": Evicted}
	var commands []byte
	var markers []Marker
	for _, item := range items {
		if kind, isMarker := kinds[item]; isMarker {
			markers = append(markers, Marker{len(commands), kind})
		} else {
			commands = resp.AppendCommand(commands, strings.Fields(item)...)
		}
	}
	if commitTime == 0 {
		return commands
	}
	return append(AppendEffectsHeader(nil, commitTime, markers), commands...)
}

func describeEffects(data []byte) string {
	effects, err := DecodeEffects(data)
	if err != nil {
		return err.Error()
	}
	text := fmt.Sprint(effects.CommitTime)
	for e, err := range effects.All() {
		if err != nil {
			return text + " " + err.Error()
		}
		text += fmt.Sprintf(" %s%d:%s%s%s", map[bool]string{true: "("}[e.IsFirst], e.DB, bytes.Join(e.Args, []byte("_")),
			[]string{"", "!expired", "!evicted"}[e.Cause], map[bool]string{true: ")"}[e.IsLast])
	}
	return text
}

var effectsCases = map[string][]byte{
	"0":                             {ConfChangeMark, 1},
	"0 (0:INCR_a 3:INCR_b)":         encodeEffects(0, "INCR a", "SELECT 3", "INCR b"),
	"7 (0:INCR_a) (0:INCR_b)":       encodeEffects(7, "INCR a", "INCR b"),
	"7 (0:INCR_a) (0:DEL_b)":        encodeEffects(7, "INCR a", "begin", "end", "DEL b"),
	"7 (2:DEL_a!evicted) (2:DEL_b)": encodeEffects(7, "evicted", "SELECT 2", "DEL a", "DEL b"),
	"7 (1:DEL_a!expired 1:INCR_a) (1:INCR_b 0:INCR_c) (0:INCR_d)": encodeEffects(7,
		"begin", "expired", "SELECT 1", "DEL a", "INCR a", "end", "begin", "INCR b", "SELECT 0", "INCR c", "end", "INCR d"),
	"7 (0:INCR_a) the last 3 bytes of the entry are malformed": append(encodeEffects(7, "INCR a"), "*1\r"...),
	"7 (0:A) the last 11 bytes of the entry are malformed": append(AppendEffectsHeader(nil, 7, []Marker{{3, Expired}}),
		encodeEffects(0, "A", "B")...),
	errEffectsHeader.Error(): encodeEffects(7, "expired", "DEL a")[:10],
}

func TestEffectsDecodeWithTimeBoundsAndCause(t *testing.T) {
	for expected, data := range effectsCases {
		if got := describeEffects(data); got != expected {
			t.Errorf("%q: got %s, expected %s", data, got, expected)
		}
	}
}

func FuzzDecodeEffects(f *testing.F) {
	for _, data := range effectsCases {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		effects, _ := DecodeEffects(data)
		end, wasLast := 0, true
		for e, err := range effects.All() {
			if e.Offset < end || len(e.Raw) == 0 || !bytes.HasPrefix(effects.Commands[e.Offset:], e.Raw) {
				t.Fatalf("effect %q at offset %d follows offset %d", e.Raw, e.Offset, end)
			}
			if err == nil && (e.IsFirst != wasLast || len(e.Args) == 0 || e.DB < 0) {
				t.Fatalf("effect %+v follows one with IsLast = %v", e, wasLast)
			}
			end, wasLast = e.Offset+len(e.Raw), e.IsLast
		}
	})
}
