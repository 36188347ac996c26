package hash

import (
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/collection"
)

// NewModule returns the type and its commands.
func NewModule() *engine.Module {
	m := &engine.Module{Name: "hash", Types: []*value.Type{newType()}, ExpireSubkeys: deleteExpiredFields}
	addHashCommands(m)
	addExpiryCommands(m)
	return m
}

func newType() *value.Type {
	return collection.NewType(value.Type{Kind: value.Hash, Name: "hash", RDBType: rdb.Hash, Encoding: Encoding}, &collection.Codec{
		Layout:  rdb.HashLayout,
		Len:     func(c value.Cell) int { return Of(c).Len() },
		Each:    func(c value.Cell, yield func(value.Item) bool) { Of(c).All(yield) },
		Add:     func(c value.Cell, e *rdb.Element) bool { return Load(c, collection.ItemOf(e)) },
		Reserve: func(c value.Cell, e *rdb.Element) { Reserve(c, e.DeclaredCount) },
		AddNew:  func(c value.Cell, e *rdb.Element) { LoadNew(c, collection.ItemOf(e)) },
	})
}
