package binlog

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/redstarttest"
)

func TestFenceAdmitsEachEffectOnceAndOnlyFromTheNewestSession(t *testing.T) {
	ctx := t.Context()
	client, err := kit.Open(ctx, "redis://"+redstarttest.New(t).Addr(), kit.Options{})
	must(t, err)
	defer client.Close()
	c, err := parse("r", []byte(sample+"    action: stream\n"))
	must(t, err)
	session := func(token int64) (*target, error) {
		s, err := newTarget(client, c, token)
		must(t, err)
		_, err = s.claim(ctx)
		return s, errors.Join(err, s.claimFences(ctx, "g"))
	}
	entry := func(key string, n uint64) effect {
		e := c.rules[0].appendEffect(key, "n", fmt.Sprint(n))
		e.Stamp = stamp{n, 1}
		return e
	}
	old, err := session(1)
	must(t, err)
	must(t, old.apply(ctx, []effect{entry("s", 1)}))
	old.batches[0]-- // as when a reply is lost
	must(t, old.apply(ctx, []effect{entry("s", 1)}))
	must(t, client.Do(ctx, client.B().Set().Key("string").Value("").Build()).Error())
	expectError(t, old.apply(ctx, []effect{entry("s", 2), entry("string", 3)}), "WRONGTYPE")

	next, err := session(2)
	must(t, err)
	must(t, next.apply(ctx, []effect{entry("s", 1), entry("s", 2)}))
	next.batches[0]++ // as when the server has lost a batch
	expectError(t, next.apply(ctx, []effect{entry("s", 4)}), "lost writes")
	expectError(t, old.apply(ctx, []effect{entry("s", 9)}), "taken over")
	expectError(t, old.storePosition(ctx, primaryIDs{}, 1, position{}), "taken over")
	_, err = session(1)
	expectError(t, err, "taken over")
	if n, err := client.Do(ctx, client.B().Xlen().Key("s").Build()).AsInt64(); n != 2 {
		t.Errorf("the stream has %d entries, expected 2: %v", n, err)
	}
}

func TestStoredPositionDecodes(t *testing.T) {
	expected := position{
		Flavor: "mariadb", GTIDs: "0-1-7", Server: "1", File: "binlog.000002", Offset: 345, Transactions: 6, Generation: "G",
		Rules: []string{"r"}, WriteCounts: map[int]int64{8192: 3}, Prepared: prepared{"x": {{1, opSet, "k\xff", []string{"0", "{}"}, stamp{6, 2}}}},
	}
	golden, err := os.ReadFile("testdata/position-1")
	must(t, err)
	fresh, err := expected.encode()
	must(t, err)
	for _, text := range []string{string(golden), fresh} {
		if got, err := decodePosition(text); !reflect.DeepEqual(got, expected) {
			t.Errorf("got %#v, %v", got, err)
		}
	}
	for _, text := range []string{strings.Replace(fresh, "345", "346", 1), "2" + fresh[1:], fresh[:40]} {
		if _, err := decodePosition(text); !errors.Is(err, errPositionLost) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}
