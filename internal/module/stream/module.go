package stream

import (
	"github.com/zeebo/xxh3"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/value"
)

// NewModule returns the type and its commands.
func NewModule() *engine.Module {
	m := &engine.Module{Name: "stream", Types: []*value.Type{newType()}, ExpireSubkeys: expireIdempotencyRecords}
	m.AddCommands("stream", streamCommands)
	return m
}

func newType() *value.Type {
	return &value.Type{
		Kind: value.Stream, Name: "stream", RDBType: rdb.Stream,
		Encoding: func(value.Cell) string { return "stream" },
		Digest:   digest, Encode: encode, EncodeIncrementally: encodeIncrementally, Decode: decode, Split: split, Merge: merge,
	}
}

// digest ignores the consumer groups.
func digest(c value.Cell, _ int64) uint64 {
	s := Of(c)
	sum := value.MixDigest(s.LastID.Ms, s.LastID.Seq)
	s.Ascend(ID{}, MaxID, func(e Entry) bool {
		sum = value.MixDigest(value.MixDigest(sum, e.ID.Ms), e.ID.Seq)
		for name, text := range e.Fields {
			sum = xxh3.HashSeed(text, xxh3.HashSeed(name, sum))
		}
		return true
	})
	return sum
}

func encode(e *value.Encoder, c value.Cell) {
	for w := beginEncoding(e, Of(c), c.Heap()); !w.step(); {
	}
}

func encodeIncrementally(e *value.Encoder, c value.Cell, beforePart func()) func() bool {
	const blocksPerStep = 512
	view := Of(c).Freeze()
	w := beginEncoding(e, view.Stream, c.Heap())
	return func() bool {
		beforePart()
		return w.step() && view.Close(blocksPerStep)
	}
}

func merge(r *rdb.Reader, c value.Cell) error {
	c.Edit()
	return decodeInto(r, c, true)
}
