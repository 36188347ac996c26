package conformance

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc64"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// These tests mutate the arguments of the transcripts' commands and run them on keys of every
// type, from clients that block, subscribe and disconnect. The engine must not panic, its
// replies must be well formed, and its journal and snapshots must rebuild its contents.

func TestMutatedCommandsKeepTheEngineConsistent(t *testing.T) {
	const perRun, bytesPerCommand = 2000, 20
	c, first := readCorpus(t), cmp.Or(*seedFlag, 1)
	for seed := first; seed < first+uint64(max(cmp.Or(*commandCount, 12_000)/perRun, 1)); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			var key [32]byte
			binary.LittleEndian.PutUint64(key[:], seed)
			choices := make([]byte, perRun*bytesPerCommand)
			_, _ = rand.NewChaCha8(key).Read(choices) // never fails
			c.runMutations(t, choices)
		})
	}
}

func FuzzCommands(f *testing.F) {
	f.Add([]byte("each two bytes make one choice of a command, a key or an argument"))
	f.Fuzz(readCorpus(f).runMutations)
}

var edgeWords = append(strings.Fields(`0 1 2 3 -1 -2 -0 7 63 64 65 128 255 256 513 -513 65536 1.5 1e3 1e308 -1e308 5e-324
	inf -inf nan 2147483647 2147483648 -2147483648 4294967295 4294967296 1893456000 1893456000500 281474976710655
	4611686018427387904 -4611686018427387904 9223372036854775 9223372036854775806 9223372036854775807
	-9223372036854775807 -9223372036854775808 18446744073709551615 18446744073709551615-18446744073709551615
	0-0 0-1 1-1 2-* (1 (1-1 [m1 (m2 - + * $ > ~ = # #1 u63 i64 m1 m2 m200 g c k*->m1`),
	"", "\r\n", strings.Repeat("x", 255), strings.Repeat("y", 9000))

// fixtures makes a small and a large value of each type. Streams have a group.
var fixtures = `SET kstr hello
SET kint 7 PX 3000
SET kbig $rep(z,3000)
RPUSH kl m1 m2 1 2
RPUSH kL $seq(1,600,m#$rep(-,40))
SADD ki 1 2 3
SADD ks m1 m2 1
SADD kS $seq(1,600,m#)
HSET kh m1 1 m2 2.5
HSET kH $seq(1,600,m#,#)
HPEXPIRE kh 2000 FIELDS 1 m1
HPEXPIRE kH 4000 FIELDS 300 $seq(1,300,m#)
ZADD kz 1 m1 2 m2 inf 1
ZADD kZ $seq(1,600,#,m#)
GEOADD kg 13 38 m1 15 37 m2
PFADD kp m1 m2
PFADD kP $seq(1,3000,m#)
@each(1,2) XADD kx #-1 m1 1
@each(1,250) XADD kX #-1 m1 #$rep(-,80)
XGROUP CREATE kx g 0
XGROUP CREATE kX g 0
XREADGROUP GROUP g c COUNT 150 STREAMS kx kX > >`

var fixtureKeys = append(strings.Fields("kstr kint kbig kl kL ki ks kS kh kH kz kZ kg kp kP kx kX knone"),
	"", strings.Repeat("k", 254), strings.Repeat("k", 255), strings.Repeat("k", 70_000))

var families = map[string][]string{
	"string": {"kstr", "kint", "kbig"}, "bitmap": {"kstr", "kbig", "kp", "kP"}, "hyperloglog": {"kp", "kP"},
	"list": {"kl", "kL"}, "set": {"ki", "ks", "kS"}, "hash": {"kh", "kH"}, "stream": {"kx", "kX"},
	"sorted-set": {"kz", "kZ", "ks", "kS"}, "geo": {"kg", "kZ"},
}

// A corpus is the cases of the transcripts, as commands.
type corpus struct {
	cases    [][][]string
	words    map[string][]string // the short arguments that each command was given
	fixtures [][]string
}

func readCorpus(t testing.TB) *corpus {
	commandsOf := func(path, text string) (cases [][][]string) {
		tr, err := parseTranscript(path, text)
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range tr.cases {
			var commands [][]string
			for _, s := range c.steps {
				commands = append(commands, s.commands...)
			}
			cases = append(cases, commands)
		}
		return cases
	}
	c := &corpus{words: map[string][]string{}, fixtures: commandsOf("fixtures", "== all\n"+fixtures)[0]}
	paths, _ := filepath.Glob("../../module/*/testdata/*.txt") // the pattern is valid
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		c.cases = append(c.cases, commandsOf(path, string(text))...)
	}
	seen := map[[2]string]bool{}
	for _, args := range slices.Concat(c.cases...) {
		name := strings.ToLower(args[0])
		for _, arg := range args[1:min(len(args), 16)] {
			if len(arg) < 24 && !seen[[2]string{name, arg}] {
				seen[[2]string{name, arg}], c.words[name] = true, append(c.words[name], arg)
			}
		}
	}
	return c
}

// mutationRun is one run. It drives the engine itself, so that it never waits.
type mutationRun struct {
	*corpus
	t       *testing.T
	server  *redstart
	choices []byte
	client  *engine.Client
	waiting []*engine.Client
	history [][]string
	save    *snapshot.Save // if not nil, advanced every commandsPerStep commands
}

func (c *corpus) runMutations(t *testing.T, choices []byte) {
	s := &mutationRun{corpus: c, t: t, choices: choices, server: openRedstart(t, vfs.NewMem(), clock.NewManual(epoch), false)}
	t.Cleanup(func() {
		if t.Failed() {
			for _, args := range s.history[max(len(s.history)-*historyLength, 0):] {
				t.Logf("after %.300s", formatCommand(args))
			}
		}
	})
	s.run("CONFIG", "SET", "proto-max-bulk-len", "1mb", "notify-keyspace-events", "KEA",
		"maxmemory-policy", oneOf(s, []string{"allkeys-random", "volatile-ttl", "allkeys-lfu"}))
	s.makeFixtures()
	s.playUntil(len(choices) / 2)
	s.checkSnapshotDuring(func() { s.playUntil(0) })
	s.do(func(e *engine.Engine) {
		for _, cl := range s.waiting {
			e.Disconnect(cl)
		}
	})
	s.server.checkReplay(t, time.Hour)
}

// playUntil runs commands until at most remaining bytes of choices are left, then removes the
// limits that would prevent a dump.
func (s *mutationRun) playUntil(remaining int) {
	s.run("CONFIG", "SET", "client-output-buffer-limit", "normal 2mb 0 0")
	for len(s.choices) > remaining {
		s.runRandomAction()
	}
	s.run("RESET")
	s.run("CONFIG", "SET", "maxmemory", "0", "client-output-buffer-limit", "normal 0 0 0")
	s.server.Tick()
}

// checkSnapshotDuring checks that a snapshot holds the contents of its start,
// whatever play does meanwhile.
func (s *mutationRun) checkSnapshotDuring(play func()) {
	s.makeFixtures()
	expected, now, files := takeDump(s.t, s.server), s.server.clock.Now(), vfs.NewMem()
	s.do(func(e *engine.Engine) {
		s.save = snapshot.Begin(e.Keys, snapshot.Options{FS: files, Name: "dump.rdb", Ready: func() error { return nil }})
	})
	play()
	s.do(func(*engine.Engine) {
		for !s.save.Step() {
		}
	})
	_, err := s.save.Wait()
	must(s.t, err)
	loaded := openRedstart(s.t, files, clock.NewManual(now), false)
	loaded.Tick()
	if _, text := expected.diff(takeDump(s.t, loaded), noTolerance); text != "" {
		s.t.Fatalf("a snapshot taken during writes differs in %s", text)
	}
}

func (s *mutationRun) makeFixtures() {
	s.run("RESET")
	s.run(append([]string{"DEL"}, fixtureKeys...)...)
	for _, args := range s.fixtures {
		s.run(args...)
	}
}

func (s *mutationRun) pick(n int) int {
	var two [2]byte
	s.choices = s.choices[copy(two[:], s.choices):]
	return int(binary.LittleEndian.Uint16(two[:])) % n
}

func oneOf[T any](s *mutationRun, from []T) T { return from[s.pick(len(from))] }

func (s *mutationRun) runRandomAction() {
	const maxCommands = 30
	switch n := s.pick(20); {
	case n == 0:
		s.makeFixtures()
	case n == 1:
		s.server.advanceTime(time.Duration(s.pick(3000)) * time.Millisecond)
	case n == 2:
		s.run("RESET")
		s.run("CONFIG", "SET", "maxmemory", oneOf(s, []string{"0", "0", "0", "1mb", "600kb"}))
	case n == 3:
		s.restoreCorrupted(oneOf(s, fixtureKeys))
	case n == 4:
		s.send([]string{"SETRANGE", oneOf(s, families["hyperloglog"]), fmt.Sprint(4 + s.pick(22)), string([]byte{byte(s.pick(256))})})
	case n < 9:
		var names []string
		s.do(func(e *engine.Engine) { names = strings.Split(oneOf(s, e.Commands()).Name, "|") })
		for range s.pick(8) {
			names = append(names, s.pickWord(names[0]))
		}
		s.send(s.retarget(names))
	default:
		commands := oneOf(s, s.cases)
		commands = commands[s.pick(max(len(commands)-maxCommands, 0)+1):]
		for _, args := range commands[:min(len(commands), maxCommands)] {
			s.send(args)
			s.send(s.mutate(s.retarget(slices.Clone(args))))
		}
	}
}

// restoreCorrupted restores a key from its own dump, which must work, and then from that dump with a byte
// changed and the checksum recomputed.
func (s *mutationRun) restoreCorrupted(key string) {
	const version, checksum, jones = 2, 8, 0x95ac9329ac4bc9b5
	s.run("RESET")
	dump := s.run("DUMP", key)
	if dump.Kind != '$' || dump.Null {
		return
	}
	if v := s.run("RESTORE", key, "0", string(dump.Text), "REPLACE"); v.IsError() && !bytes.HasPrefix(v.Text, []byte("OOM")) {
		s.t.Fatalf("RESTORE rejects the payload of DUMP: %s", v.Text)
	}
	for range 8 {
		payload := slices.Clone(dump.Text[:len(dump.Text)-checksum])
		payload[s.pick(len(payload)-version)] += oneOf(s, []byte{1, 2, 16, 64, 128, 255})
		payload = binary.LittleEndian.AppendUint64(payload, ^crc64.Update(math.MaxUint64, crc64.MakeTable(jones), payload))
		s.run("RESTORE", key, "0", string(payload), "REPLACE")
	}
}

func (s *mutationRun) pickWord(command string) string {
	if candidates := s.words[strings.ToLower(command)]; len(candidates) > 0 && s.pick(3) == 0 {
		return oneOf(s, candidates)
	}
	return oneOf(s, edgeWords)
}

// retarget points some of a command's keys at the fixtures.
func (s *mutationRun) retarget(args []string) []string {
	if r := s.prepare(args); r.Command() != nil {
		keys, _ := r.Command().KeysIn(r.Args, nil)
		for _, key := range keys {
			switch candidates, n := families[r.Command().Group], s.pick(5); {
			case n < 2 && candidates != nil:
				args[key.Index] = oneOf(s, candidates)
			case n < 3:
				args[key.Index] = oneOf(s, fixtureKeys)
			}
		}
	}
	return args
}

func (s *mutationRun) mutate(args []string) []string {
	for n := s.pick(3); n > 0 && len(args) > 1; n-- {
		switch i := 1 + s.pick(len(args)-1); s.pick(8) {
		case 0:
			args = slices.Delete(args, i, i+1)
		case 1:
			args = args[:i]
		case 2:
			args = slices.Insert(args, i+1, s.pickWord(args[0]))
		case 3:
			args = append(args, s.pickWord(args[0]), s.pickWord(args[0]))
		default:
			args[i] = s.pickWord(args[0])
		}
	}
	return args
}

// send runs a command directly, in a transaction or from a script. It leaves out
// those that administer the server, reach another, or run a script of their own.
func (s *mutationRun) send(args []string) {
	cmd := s.prepare(args).Command()
	if cmd == nil || cmd.Flags&command.Admin != 0 || cmd.Name == "migrate" || cmd.Group == "cluster" ||
		cmd.Group == "scripting" && cmd.Flags&command.Nests != 0 {
		return
	}
	switch s.pick(12) {
	case 0:
		s.run("MULTI")
		s.run(args...)
		s.run("EXEC")
	case 1:
		s.run(append([]string{"EVAL", "return redis.pcall(unpack(ARGV))", "0"}, args...)...)
	default:
		s.run(args...)
	}
	if keys, _ := cmd.KeysIn(s.prepare(args).Args, nil); len(keys) > 0 && cmd.Flags&command.Write != 0 && s.pick(40) == 0 {
		s.restoreCorrupted(args[keys[0].Index])
	}
}

func (s *mutationRun) prepare(args []string) *engine.Request {
	r := &engine.Request{}
	for _, arg := range args {
		r.Args = append(r.Args, slices.Clip([]byte(arg)))
	}
	s.server.Engine.Prepare(r, s.client)
	return r
}

func (s *mutationRun) do(f func(*engine.Engine)) {
	must(s.t, s.server.Engine.Do(func() { f(s.server.Engine) }))
}

// run returns a command's reply. If the client blocks or subscribes, it stays connected and the
// next command uses a new client.
func (s *mutationRun) run(args ...string) resp.Value {
	const maxWaiting, commandsPerStep = 6, 30
	s.history = append(s.history, args)
	var replies []byte
	var changed bool
	var err error
	request := s.prepare(args)
	e := s.server.Engine
	e.RunBatch(nil, func(x *engine.Executor) {
		if s.client == nil {
			if s.client, err = e.Connect(engine.NoopDriver{}, engine.Peer{Local: true}); err != nil {
				return
			}
		}
		cl, before := s.client, e.Changes()
		e.Prepare(request, cl)
		x.Serve(cl, &engine.Batch{Requests: []engine.Request{*request}}, 0, 1, math.MaxInt)
		replies, cl.Out.Buf, changed = cl.Out.Buf, nil, e.Changes() != before
		if state := cl.State(); state.Waiting || state.Killed || state.Closing || cl.Subscribed() {
			s.client, s.waiting = nil, append(s.waiting, cl)
		}
		if s.save != nil && len(s.history)%commandsPerStep == 0 {
			s.save.Step()
		}
		if len(s.waiting) > maxWaiting {
			e.Disconnect(s.waiting[0])
			s.waiting = s.waiting[1:]
		}
	})
	s.do(func(*engine.Engine) {}) // fails if the command has panicked
	must(s.t, err)
	reply := s.decodeSingleReply(replies, request.Command())
	if reply.IsError() && changed {
		s.t.Fatalf("a command changed a key and then failed with %s", reply.Text)
	}
	return reply
}

// decodeSingleReply returns the only reply in a client's output, which must be well formed.
func (s *mutationRun) decodeSingleReply(output []byte, cmd *engine.Command) (reply resp.Value) {
	for rest := output; len(rest) > 0; {
		v, after, err := resp.Decode(rest)
		switch rest = after; {
		case err != nil:
			s.t.Fatalf("the reply %.300q is malformed: %v", output, err)
		case v.Kind == '>' || cmd != nil && cmd.Flags&(command.PubSub|command.Nests) != 0:
		case reply.Kind != 0:
			s.t.Fatalf("one command has the replies %.300q", output)
		default:
			reply = v
		}
	}
	return reply
}
