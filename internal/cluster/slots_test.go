package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/routing"
	"github.com/redstart-db/redstart/internal/module/moduletest"
	"github.com/redstart-db/redstart/internal/module/script"
	"github.com/redstart-db/redstart/internal/network/conn"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// halfOfTheSlots returns an engine that serves slots 0 to 8191, which have the keys
// b and bar. Another node has foo, and none has x. expect sends inline requests,
// and looks for the start of the reply, which has spaces for line ends.
func halfOfTheSlots(t *testing.T) (e *engine.Engine, expect func(request, want string)) {
	c := config.Default()
	c.ClusterEnabled = true
	table := []engine.Command{{Name: "cluster", Arity: -2}}
	for name, run := range slotCommands() {
		table = append(table, engine.Command{Name: name, Arity: -1, Run: run})
	}
	e = moduletest.NewEngine(t, c, clock.NewManual(time.Unix(1.8e9, 0)), append(moduletest.CoreModules(), new(script.Service).NewModule("8.8.0")), table...)
	e.Router.SetSlots(slot.Span(0, 8191), routing.Served)
	e.Router.SetRedirect(func(_ *engine.Client, n int) error {
		if n > 16000 {
			return engine.ErrSlotNotServed
		}
		return command.Errorf("MOVED %d there:1", n)
	})
	session, err := conn.NewSession(e)
	if err != nil {
		t.Fatal(err)
	}
	return e, func(request, want string) {
		t.Helper()
		args, _ := resp.SplitArgs([]byte(request))
		session.Prepare(args)
		reply, err := session.Run(t.Context())
		if got := strings.ReplaceAll(string(reply), "\r\n", " "); err != nil || !strings.HasPrefix(got, want+" ") {
			t.Errorf("%s gave %q (%v), want %q", request, got, err, want)
		}
	}
}

func TestScriptsKeepToTheirNodeAndSlot(t *testing.T) {
	const (
		nonLocal  = "-ERR Script attempted to access a non local key in a cluster node"
		otherSlot = "-ERR Script attempted to access keys that do not hash to the same slot"
		noCluster = "-ERR Can not run script on cluster, 'no-cluster' flag is set."
	)
	e, expect := halfOfTheSlots(t)
	expect(`EVAL "return 1" 1 foo`, "-MOVED 12182 there:1")
	expect(`EVAL "return 1" 2 bar b`, "-CROSSSLOT Keys in request don't hash to the same slot")
	expect(`EVAL "return 1" 3 bar b`, "-ERR Number of keys can't be greater than number of args")
	expect(`EVAL "return redis.call('set','foo',1)" 0`, nonLocal)
	expect(`EVAL "return redis.call('spublish','foo',1)" 0`, nonLocal)
	expect(`EVAL "return redis.call('get','x')" 0`, "-ERR Script attempted to access a slot not served")
	expect(`EVAL "return redis.call('mget','b','bar')" 0`,
		"-ERR Command 'mget' in script attempted to access keys that don't hash to the same slot")
	expect(`EVAL "return redis.call('incr','b')" 1 bar`, ":1")
	expect(`EVAL "#!lua\nreturn redis.call('incr','b')" 1 bar`, otherSlot)
	expect(`EVAL "#!lua\nredis.call('get','bar') return redis.call('incr','b')" 0`, otherSlot)
	expect(`EVAL "#!lua\nredis.call('get','{b}1') return redis.call('incr','b')" 0`, ":2")
	expect(`EVAL "#!lua flags=allow-cross-slot-keys\nreturn redis.call('incr','b')" 1 bar`, ":3")
	expect(`EVAL "#!lua flags=no-cluster\nreturn 1" 0`, noCluster)
	expect(`FUNCTION LOAD "#!lua name=l\nredis.register_function('g',function() return redis.call('get','b') end) `+
		`redis.register_function{function_name='f',callback=function() end,flags={'no-cluster'}}"`, "$1 l")
	expect("FCALL f 0", noCluster)
	expect("FCALL g 1 bar", otherSlot)

	e.Router.SetSlots(slot.Span(3300, 3300), routing.Frozen)
	expect(`EVAL "return redis.call('incr','b')" 1 bar`, nonLocal)
	expect(`EVAL "return redis.call('flushall')" 0`, "-ERR Can not flush from a script")
	e.Router.SetSlots(slot.Span(3300, 3300), routing.Served)

	e.SetRole(engine.Role{Follows: true, WriteError: engine.ErrReadOnly})
	expect(`EVAL "return redis.call('get','b')" 0`, nonLocal)
	expect("READONLY", "+OK")
	expect(`EVAL "return redis.call('get','b')" 1 b`, "$1 3")
	expect(`EVAL "return redis.call('incr','b')" 1 b`, "-READONLY")
	expect(`EVAL "#!lua\nreturn 1" 1 b`, "-MOVED 3300 there:1")
	expect("READWRITE", "+OK")
	expect("GET b", "-MOVED 3300 there:1")
}

func TestSlotsAreCountedAndListed(t *testing.T) {
	e, expect := halfOfTheSlots(t)
	expect("MSET bar 1 {bar}2 1", "+OK")
	expect("SET b 1", "+OK")
	for request, want := range map[string]string{
		"KEYSLOT foo":           ":12182",
		"COUNTKEYSINSLOT 5061":  ":2",
		"COUNTKEYSINSLOT 16384": "-ERR Invalid slot",
		"GETKEYSINSLOT 3300 5":  "*1 $1 b",
		"GETKEYSINSLOT 5061 1":  "*1",
		"GETKEYSINSLOT 5061 0":  "*0",
		"GETKEYSINSLOT 5061 -1": "-ERR Invalid slot or number of keys",
		"GETKEYSINSLOT a 1":     "-ERR value is not an integer or out of range",

		"SLOT-STATS SLOTSRANGE 8191 8193":          "*1 *2 :8191 %1 $9 key-count :0",
		"SLOT-STATS SLOTSRANGE 5 4":                "-ERR Start slot number 5 is greater than end slot number 4",
		"SLOT-STATS SLOTSRANGE 5 16384":            "-ERR Invalid or out of range slot",
		"SLOT-STATS SLOTSRANGE 5":                  "-ERR unknown subcommand or wrong number of arguments for 'SLOT-STATS'.",
		"SLOT-STATS ORDERBY key-count LIMIT 3":     "*3 *2 :5061 %1 $9 key-count :2 *2 :3300 %1 $9 key-count :1 *2 :0",
		"SLOT-STATS ORDERBY key-count ASC LIMIT 2": "*2 *2 :0 %1 $9 key-count :0 *2 :1",
		"SLOT-STATS ORDERBY key-count LIMIT 0":     "-ERR Limit has to lie in between 1 and 16384 (maximum number of slots).",
		"SLOT-STATS ORDERBY key-count LIMIT":       "-ERR syntax error",
		"SLOT-STATS ORDERBY key-count ASC DESC":    "-ERR Multiple filters of the same type are disallowed.",
		"SLOT-STATS ORDERBY cpu-usec":              "-ERR Unrecognized sort metric for ORDERBY.",
	} {
		expect("CLUSTER "+request, want)
	}
	e.Router.SetSlots(slot.Span(5061, 5061), routing.Importing)
	expect("CLUSTER COUNTKEYSINSLOT 5061", ":0")
	expect("CLUSTER GETKEYSINSLOT 5061 5", "*0")
}

func TestSlotsCountTheirTraffic(t *testing.T) {
	e, expect := halfOfTheSlots(t)
	c := *e.Config()
	c.ClusterSlotStats = []string{"net"}
	e.Configure(&c)
	expect("SET bar 12345", "+OK")
	expect("GET bar", "$5 12345")
	expect("CLUSTER SLOT-STATS ORDERBY network-bytes-in LIMIT 1",
		"*1 *2 :5061 %3 $9 key-count :1 $16 network-bytes-in :55 $17 network-bytes-out :16")
	timed := c
	timed.ClusterSlotStats = []string{"cpu"}
	e.Configure(&timed)
	expect(`EVAL "for i = 1, 1e6 do end" 1 b`, "_")
	expect("CLUSTER SLOT-STATS SLOTSRANGE 3300 3300", "*1 *2 :3300 %2 $9 key-count :0 $8 cpu-usec")
	if e.Router.SlotUsage(3300).CPU == 0 {
		t.Error("a long script cost its slot no time")
	}
	e.Configure(&c)
	e.ResetStats()
	expect("CLUSTER SLOT-STATS ORDERBY network-bytes-in LIMIT 1", "*1 *2 :0")
}
