package admin_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/admin"
	. "github.com/redstart-db/redstart/internal/server/servertest"
)

func TestTopKeysFindsHotAndBigKeysAndPrefixes(t *testing.T) {
	f := Start(t, "--appendonly", "no")
	c := f.Connect()
	c.Expect("[]", "TOPKEYS", "HOT")
	c.Do("SET", "shop:cart:1", strings.Repeat("x", 100_000))
	c.Do("SELECT", "3")
	c.Do("RPUSH", "jobs:queue", "a", strings.Repeat("b", 500))
	c.Do("EVAL", "for i = 1, 5000 do redis.call('llen', KEYS[1]) end", "1", "jobs:queue")
	f.Advance(time.Second)
	hot := c.Do("TOPKEYS", "HOT").Elems
	if len(hot) != 1 || !strings.HasPrefix(Format(hot[0]), "[key jobs:queue db 3 ") || hot[0].Elems[5].Int < 100 {
		t.Errorf("hot keys: %s", Format(c.Do("TOPKEYS", "HOT")))
	}
	size := Format(c.Do("MEMORY", "USAGE", "jobs:queue"))
	c.Expect("[[key shop:cart:1 db 0 type string bytes ", "TOPKEYS", "BIG", "1")
	c.Expect("[key jobs:queue db 3 type list bytes "+size+"]]", "TOPKEYS", "BIG")
	c.Expect("[prefix jobs: keys 1 bytes "+size+"]]", "TOPKEYS", "PREFIXES")
	c.Expect("ERR count", "TOPKEYS", "BIG", "0")

	c.Do("FLUSHALL")
	f.Advance(time.Minute)
	for _, list := range []string{"HOT", "BIG", "PREFIXES"} {
		c.Expect("[]", "TOPKEYS", list)
	}
}

func TestTopKeysShowsAUserOnlyWhatItMayRead(t *testing.T) {
	f := Start(t, "--appendonly", "no")
	c := f.Connect()
	for range 3 {
		c.Do("MSET", "shop:a", "1", "secret:a", "1", "drop:a", "1", "one:a", "1", "other:a", "1",
			"secret:"+strings.Repeat("x", 1011)+".pub.not", "1")
	}
	c.Expect("OK", "ACL", "SETUSER", "u", "on", ">p", "+topkeys", "~shop:*", "%W~drop:*", "~one:?", "~*.pub", "(+get ~other:*)")
	c.Expect("OK", "AUTH", "u", "p")
	for list, expected := range map[string]string{"HOT": "one: shop:", "BIG": "one: shop:", "PREFIXES": "shop:"} {
		got := Format(c.Do("TOPKEYS", list))
		for _, prefix := range []string{"shop:", "secret:", "drop:", "one:", "other:"} {
			if strings.Contains(got, prefix) != strings.Contains(expected, prefix) {
				t.Errorf("%s: got %.300s, expected only %s", list, got, expected)
			}
		}
	}
}

func TestSlowScanCountsEveryKeyOnceWithoutTouchingIt(t *testing.T) {
	f := Start(t, "--appendonly", "no")
	c := f.Connect()
	for db := range 2 {
		c.Do("SELECT", fmt.Sprint(db))
		c.Do("EVAL", "for i = 1, 1000 do redis.call('set', 'k:' .. i, i) end", "0")
	}
	for range 30 {
		f.Advance(time.Second)
	}
	var report admin.PrefixReport
	Check(t, f.Engine.Do(func() { report = f.Admin.Prefixes(admin.Viewer{}, 10) }))
	if !report.Complete || len(report.Prefixes) != 1 || report.Prefixes[0].Keys != 2000 {
		t.Errorf("got %+v", report)
	}
	c.Expect("30", "OBJECT", "IDLETIME", "k:1")
}

func TestTopKeysFinishesAScanInTheBackground(t *testing.T) {
	c := Start(t, "--appendonly", "no").Connect()
	c.Do("EVAL", "for i = 1, 5000 do redis.call('set', 'k:' .. i, i) end", "0")
	for got := ""; !strings.Contains(got, "[complete 1 ") || !strings.Contains(got, "[[prefix k: keys 5000 "); {
		got = Format(c.Do("TOPKEYS", "PREFIXES")) // the connection's deadline bounds this
	}
}
