package command

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/network/resp"
)

func TestRenamedCommandResolvesByTheNameOfEachSource(t *testing.T) {
	var table Table[struct{}]
	err := table.Build([]Command[struct{}]{{Name: "flushdb", Flags: Write}, {Name: "config"}, {Name: "config|get", Arity: 3}},
		[]config.Rename{{From: "FLUSHDB", To: "wipe"}})
	if err != nil {
		t.Fatal(err)
	}
	// Whether the public, original and replicated index each have it.
	for request, expected := range map[string]string{
		"WiPe": "true false true", "flushdb": "false true true", "config GET x": "true true true", "config set": "false false false",
	} {
		args := bytes.Fields([]byte(request))
		if actual := fmt.Sprint(table.Public.Lookup(args) != nil, table.Original.Lookup(args) != nil, table.Replicated.Lookup(args) != nil); actual != expected {
			t.Errorf("%s: found = %s, expected %s", request, actual, expected)
		}
	}
	if stream := table.RenameInStream(resp.AppendCommand(nil, "FLUSHDB")); !bytes.Equal(stream, resp.AppendCommand(nil, "wipe")) {
		t.Errorf("stream = %q, expected the new name", stream)
	}
}

func TestBuildRefusesADuplicateName(t *testing.T) {
	if new(Table[struct{}]).Build([]Command[struct{}]{{Name: "get"}, {Name: "get"}}, nil) == nil {
		t.Error("a command that is defined twice was accepted")
	}
}
