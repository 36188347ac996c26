package zset

import (
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/collection"
)

// NewModule returns the type and its commands.
func NewModule() *engine.Module {
	m := &engine.Module{Name: "zset", Types: []*value.Type{newType()}}
	addSortedSetCommands(m)
	addAlgebraCommands(m)
	addPopCommands(m)
	addRangeCommands(m)
	return m
}

func newType() *value.Type {
	return collection.NewType(value.Type{Kind: value.ZSet, Name: "zset", RDBType: rdb.SortedSet, Encoding: Encoding}, &collection.Codec{
		Layout:  rdb.SortedSetLayout,
		Len:     func(c value.Cell) int { return Of(c).Len() },
		Each:    func(c value.Cell, yield func(value.Item) bool) { Of(c).All(yield) },
		Add:     func(c value.Cell, e *rdb.Element) bool { return Load(c, e.Member, e.Score) },
		Reserve: func(c value.Cell, e *rdb.Element) { Reserve(c, e.DeclaredCount) },
		AddNew:  func(c value.Cell, e *rdb.Element) { AddHighest(c, e.Member, e.Score) },
	})
}
