package admin_test

import (
	"flag"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/network/resp"
	. "github.com/redstart-db/redstart/internal/server/servertest"
	"github.com/redstart-db/redstart/internal/testutil/conformance"
	"github.com/redstart-db/redstart/internal/testutil/refserver"
	"github.com/redstart-db/redstart/test/clustertest"
)

func TestTranscripts(t *testing.T) { conformance.Transcripts(t, "testdata/transcripts") }

// Clients route by what COMMAND says, and ACL rules grant by it. The recording
// has a line for each of Redis's commands: name, arity, flags, the old range of
// keys, categories, tips and key specs.
func TestCommandTableEqualsTranscriptsOfRedis(t *testing.T) {
	const path = "testdata/redis-commands.txt"
	if flag.Lookup("record").Value.String() == "true" {
		redis, err := refserver.Start(t.Context(), refserver.Redis, refserver.Options{})
		Check(t, err)
		defer func() { Check(t, redis.Stop()) }()
		conn, err := redis.Dial(t.Context())
		Check(t, err)
		lines := slices.Sorted(maps.Values(commandLines(NewClient(t, conn).Do("COMMAND"))))
		Check(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644))
	}
	recording, err := os.ReadFile(path)
	Check(t, err)
	expected := map[string]string{}
	for line := range strings.Lines(string(recording)) {
		expected[strings.Fields(line)[0]] = strings.TrimSpace(line)
	}
	for name, got := range commandLines(Start(t).Connect().Do("COMMAND")) {
		// The packaged Redis has no modules, whose own transcripts have their COMMAND INFO.
		if unrecorded := strings.HasPrefix(name, "topkeys") || strings.Contains(name, "."); !unrecorded && got != expected[name] {
			t.Errorf("\n got %s\nexpected %s", got, expected[name])
		}
	}
}

// A standalone server and a cluster node together have every command of the list.
func TestNoSupportedCommandIsMissing(t *testing.T) {
	list, err := os.ReadFile("testdata/supported-commands.txt")
	Check(t, err)
	served := commandLines(Start(t).Connect().Do("COMMAND"))
	maps.Copy(served, commandLines(NewClient(t, clustertest.StartEmptyNodes(t, 1)[0].Dial()).Do("COMMAND")))
	for name := range strings.FieldsSeq(string(list)) {
		if served[name] == "" {
			t.Errorf("command %s is missing", name)
		}
	}
}

// commandLines turns a RESP2 reply to COMMAND into a line for each command.
func commandLines(commands resp.Value) map[string]string {
	lines := map[string]string{}
	for _, c := range commands.Elems {
		for i, spec := range c.Elems[8].Elems {
			if string(spec.Elems[0].Text) == "notes" {
				c.Elems[8].Elems[i].Elems = spec.Elems[2:]
			}
		}
		line := Format(resp.Value{Kind: '*', Elems: c.Elems[:9]})
		lines[string(c.Elems[0].Text)] = line[1 : len(line)-1]
		maps.Copy(lines, commandLines(c.Elems[9]))
	}
	return lines
}

func TestEveryCommandIsDocumented(t *testing.T) {
	for _, cmd := range Start(t).Engine.Commands() {
		if cmd.Summary == "" || cmd.Since == "" || cmd.Group == "" {
			t.Errorf("%s lacks a summary, a version or a group", cmd.Name)
		}
	}
}
