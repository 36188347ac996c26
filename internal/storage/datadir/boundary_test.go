package datadir

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
)

var boundarySeeds = flag.Uint64("boundary-seeds", 40, "how many random command sequences to replay per family")

// In a template, N stands for an integer, F for a decimal and I for a stream ID.
var (
	boundaryPlaceholder = regexp.MustCompile(`\b[NFI]\b`)
	boundaryValues      = map[string][]string{
		"N": strings.Fields("0 1 1 2 3 -1 -2 100 2147483648 70368744177663 1893456000001 9223372036854775 " +
			"9223372036854775806 9223372036854775807 9223372036854775807 -9223372036854775807 -9223372036854775808"),
		"F": strings.Fields("0 -0 1 0.1 inf -inf 1.7976931348623157e308 -1.7976931348623157e308 5e-324 1e4000 9223372036854775807"),
		"I": strings.Fields("0-0 0-1 1-0 1-0 2-0 2-0 3-0 4-0 1-18446744073709551615 18446744073709551615-18446744073709551614 " +
			"18446744073709551615-18446744073709551615"),
	}
	boundaryTemplates = map[string][]string{
		"stream": {
			"XADD x I f v", "XADD x 5-* f v", "XADD x MAXLEN ~ N I f v", "XADD x MINID I ACKED * f v", "XADD x IDMP p N * f v",
			"XSETID x I ENTRIESADDED N", "XSETID x 4-0 ENTRIESADDED N MAXDELETEDID I", "XGROUP CREATE x g I MKSTREAM ENTRIESREAD N",
			"XGROUP CREATE x g 0 MKSTREAM", "XGROUP SETID x g I ENTRIESREAD N", "XGROUP SETID x g $", "XGROUP DELCONSUMER x g c",
			"XREADGROUP GROUP g c COUNT N STREAMS x >", "XREADGROUP GROUP g d CLAIM N STREAMS x >", "XREADGROUP GROUP g c STREAMS x I",
			"XCLAIM x g d N I I IDLE N RETRYCOUNT N FORCE LASTID I", "XCLAIM x g c 0 I TIME N FORCE", "XAUTOCLAIM x g c N I",
			"XNACK x g FAIL IDS 1 I RETRYCOUNT N FORCE", "XNACK x g SILENT IDS 1 I", "XNACK x g FATAL IDS 1 I", "XACK x g I", "XDEL x I",
			"XACKDEL x g ACKED IDS 1 I", "XDELEX x DELREF IDS 1 I", "XTRIM x MINID ~ I LIMIT N", "XTRIM x MAXLEN N ACKED",
			"XCFGSET x IDMP-DURATION N", "XIDMPRECORD x p N I", "DEL x", "COPY x y REPLACE", "RENAME y x",
		},
		"string": {
			"SET s N", "SET s F EX N", "SET s N PX N", "SET s N EXAT N GET", "SET s v PXAT N", "SETEX s N 1", "PSETEX s N 1", "GETEX s PX N",
			"GETEX s EXAT N", "MSETEX 1 s N PX N", "INCRBY s N", "DECRBY s N", "INCRBYFLOAT s F", "INCREX s BYINT N PX N", "INCREX s BYFLOAT F",
			"BITFIELD s OVERFLOW SAT INCRBY i64 0 N", "EXPIRE s N", "PEXPIRE s N GT", "EXPIREAT s N", "PEXPIREAT s N LT", "PERSIST s",
			"PFADD s N", "RPUSH s N", "MOVE s N", "SWAPDB N N", "DEL s",
		},
		"hash": {
			"HSET h f N g F", "HINCRBY h f N", "HINCRBYFLOAT h g F", "HEXPIRE h N FIELDS 1 f", "HPEXPIRE h N FIELDS 2 f g",
			"HPEXPIREAT h N FIELDS 1 g", "HGETEX h PX N FIELDS 1 f", "HSETEX h EXAT N FIELDS 1 f N", "HSETEX h FNX PX N FIELDS 1 g F",
			"HPERSIST h FIELDS 1 f", "HGETDEL h FIELDS 1 g", "PEXPIRE h N", "SADD h N",
		},
		"collection": {
			"ZADD z F a F b", "ZADD z INCR F a", "ZINCRBY z F b", "ZUNIONSTORE z 2 z s WEIGHTS F F", "ZINTERSTORE z 2 z z WEIGHTS F F",
			"ZRANGESTORE z z N N", "ZPOPMIN z N", "ZMPOP 1 z MAX COUNT N", "ZREMRANGEBYSCORE z F F", "GEOADD z F F a",
			"GEOSEARCHSTORE z z FROMLONLAT 0 0 BYRADIUS F km STOREDIST", "SADD s N N", "SPOP s N", "RPUSH l N F", "LPOP l N", "LTRIM l N N",
			"LREM l N N", "LSET l N v", "LMPOP 1 l LEFT COUNT N", "SORT s LIMIT N N STORE l",
		},
	}
)

func TestEffectsOfBoundaryArgumentsReplayToTheSameData(t *testing.T) {
	for family, templates := range boundaryTemplates {
		t.Run(family, func(t *testing.T) {
			succeeded := map[string]bool{}
			for seed := range *boundarySeeds {
				replayRandomCommands(t, templates, seed, succeeded)
			}
			for _, template := range templates {
				if !succeeded[template] {
					t.Errorf("%s never succeeded, so its effect was not replayed", template)
				}
			}
		})
	}
}

func replayRandomCommands(t *testing.T, templates []string, seed uint64, succeeded map[string]bool) {
	rng, m := rand.New(rand.NewPCG(seed, 9)), newMachine(t)
	m.config.AppendFsync = "no"
	n, err := m.tryStart()
	must(t, err)
	if seed%4 == 0 { // A writable replica hides expired keys instead of deleting them.
		must(t, n.engine.Do(func() { n.engine.SetRole(engine.Role{Follows: true}) }))
	}
	var history strings.Builder
	for range 150 {
		template := templates[rng.IntN(len(templates))]
		command := boundaryPlaceholder.ReplaceAllStringFunc(template, func(kind string) string {
			return boundaryValues[kind][rng.IntN(len(boundaryValues[kind]))]
		})
		reply, err := n.try(command)
		if err != nil {
			t.Fatalf("seed %d: %s: %v; log:\n%s", seed, command, err, &n.log)
		}
		if !strings.HasPrefix(reply, "-") {
			succeeded[template] = true
			fmt.Fprintf(&history, "at %d: %s\n", m.clock.Now().UnixMilli(), command)
		}
		m.clock.Advance(time.Duration(rng.IntN(2)) * time.Millisecond)
	}
	expected := n.digest()
	must(t, n.stop())
	for _, source := range []string{"journal", "snapshot"} {
		if n, err = m.tryStart(); err != nil || n.digest() != expected {
			t.Fatalf("seed %d: loading the %s returned %v, or different data, after:\n%s", seed, source, err, &history)
		}
		must(t, n.do("SAVE").stop())
	}
}

func TestStreamCountersSaturate(t *testing.T) {
	const maxCount = "9223372036854775807"
	n := newMachine(t).start().do("XADD x 1-0 f v", "XSETID x 1-0 ENTRIESADDED "+maxCount, "XGROUP CREATE x g 1-0 ENTRIESREAD "+maxCount,
		"XADD x 2-0 f v", "XREADGROUP GROUP g c STREAMS x >")
	const expected = "XINFO GROUPS x -> [[name g consumers 1 pending 1 last-delivered-id 2-0 entries-read " + maxCount + " lag 0]]"
	n = n.do(expected).crash().do(expected)

	// Earlier releases journaled the wrapped counter.
	must(t, n.stop())
	n.appendEntries(encodeAOF("XGROUP SETID x g 2-0 ENTRIESREAD -9223372036854775808"))
	n.start().do(expected)
}
