package set

import (
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/collection"
)

// NewModule returns the type and its commands.
func NewModule() *engine.Module {
	m := &engine.Module{Name: "set", Types: []*value.Type{newType()}}
	addSetCommands(m)
	return m
}

func newType() *value.Type {
	return collection.NewType(value.Type{Kind: value.Set, Name: "set", RDBType: rdb.Set, Encoding: Encoding}, &collection.Codec{
		Layout:  rdb.SetLayout,
		Len:     func(c value.Cell) int { return Of(c).Len() },
		Each:    func(c value.Cell, yield func(value.Item) bool) { Of(c).All(yield) },
		Add:     func(c value.Cell, e *rdb.Element) bool { return Add(c, e.Member) },
		Reserve: func(c value.Cell, e *rdb.Element) { Reserve(c, e.DeclaredCount, e.Member) },
		AddNew:  func(c value.Cell, e *rdb.Element) { AddNew(c, e.Member) },
	})
}
