package routing

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/engine/command"
)

func TestFindSlot(t *testing.T) {
	var table command.Table[struct{}]
	err := table.Build([]command.Command[struct{}]{
		{Name: "ping"},
		{Name: "mset", Keys: command.KeyRange(1, -1, 2, command.OW)},
		{Name: "eval", Keys: command.KeysCounted(2, 1, command.RW)},
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	a := InSlot(slot.Of([]byte("a")))
	for request, expected := range map[string]RequestSlot{
		"ping a": NoSlot, "mset a b {a}x c": a, "mset a 1 b 2": CrossSlot, "eval s 0 a": NoSlot, "eval s 1 a b": a, "eval s 9 a": NoSlot,
	} {
		args := bytes.Fields([]byte(request))
		if actual := FindSlot(table.Public.Lookup(args), args); actual != expected {
			t.Errorf("%s: slot = %d, expected %d", request, actual, expected)
		}
	}
}

func TestFrozenSlotIsOwnedAndNotServed(t *testing.T) {
	var states States
	states.Set(slot.Every(), Served)
	states.Set(slot.Span(1, 1), Frozen)
	states.Set(slot.Span(2, 2), Importing)
	for n, expected := range []string{"true true", "true false", "false false"} {
		if actual := fmt.Sprint(states.Owns(n), states.Serves(InSlot(n))); actual != expected {
			t.Errorf("slot %d in state %d: owned and served = %s, expected %s", n, states.StateOf(n), actual, expected)
		}
	}
	if states.Serves(NoSlot) || states.Serves(CrossSlot) {
		t.Error("NoSlot or CrossSlot is served")
	}
}
