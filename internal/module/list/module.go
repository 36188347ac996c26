package list

import (
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/collection"
)

// NewModule returns the type and its commands.
func NewModule() *engine.Module {
	m := &engine.Module{Name: "list", Types: []*value.Type{newType()}}
	addListCommands(m)
	addPopCommands(m)
	return m
}

func newType() *value.Type {
	return collection.NewType(value.Type{Kind: value.List, Name: "list", RDBType: rdb.List, Encoding: encoding}, &collection.Codec{
		Layout: rdb.ListLayout,
		Len:    func(c value.Cell) int { return Of(c).Len() },
		Each:   func(c value.Cell, yield func(value.Item) bool) { Of(c).All(yield) },
		Add:    func(c value.Cell, e *rdb.Element) bool { return Push(c, Right, e.Member) > 0 },
	})
}

func encoding(c value.Cell) string { return Of(c).Encoding() }
