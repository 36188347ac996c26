// Package collection implements value.Type for the types that consist of items: list,
// set, sorted set and hash. It owns their RDB encoding and their digest.
package collection

import (
	"errors"
	"hash/maphash"
	"math"

	"github.com/zeebo/xxh3"

	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

// Codec is how to read and fill one type of collection. Its Object must be a
// value.Freezer, and also a members.Buildable if AddNew is set.
type Codec struct {
	Layout rdb.Layout
	Len    func(value.Cell) int
	Each   func(c value.Cell, yield func(value.Item) bool)
	// Add reports false for a duplicate of an element that must be unique.
	Add func(value.Cell, *rdb.Element) bool
	// Reserve, if not nil, prepares an empty cell for the count that the first element declares.
	Reserve func(value.Cell, *rdb.Element)
	// AddNew, if not nil, is a faster Add for an element that is known to be new and, in
	// a sorted set, to have the highest score.
	AddNew func(value.Cell, *rdb.Element)
}

// NewType returns t with the functions that follow from codec.
func NewType(t value.Type, codec *Codec) *value.Type {
	t.Digest, t.Encode, t.EncodeIncrementally = codec.digest, codec.encode, codec.encodeIncrementally
	t.Decode, t.Split, t.Merge = codec.decode, codec.split, codec.merge
	return &t
}

// ItemOf returns a decoded element as an item.
func ItemOf(e *rdb.Element) value.Item {
	return value.Item{Member: e.Member, Value: e.Value, Score: e.Score, ExpiresAt: min(max(e.ExpireAt, 0), members.MaxExpiresAt)}
}

func (codec *Codec) digest(c value.Cell, now int64) (sum uint64) {
	codec.Each(c, func(item value.Item) bool {
		if codec.Layout == rdb.ListLayout {
			sum = xxh3.HashSeed(item.Member, sum)
		} else if !value.IsExpired(item.ExpiresAt, now) {
			// Adding zero turns a score of -0 into 0.
			seed := value.MixDigest(math.Float64bits(item.Score+0), uint64(item.ExpiresAt))
			sum += xxh3.HashSeed(item.Value, xxh3.HashSeed(item.Member, seed))
		}
		return true
	})
	return sum
}

func (codec *Codec) encode(e *value.Encoder, c value.Cell) {
	layout := codec.Layout
	if c.SubkeyExpiry() != 0 && codec.hasExpiringItem(c) {
		layout = rdb.ExpiringHashLayout
	}
	e.Begin(layout)
	e.Len(uint64(codec.Len(c)))
	codec.Each(c, e.ItemVisitor(layout))
}

func (codec *Codec) hasExpiringItem(c value.Cell) bool {
	found := false
	codec.Each(c, func(item value.Item) bool {
		found = item.ExpiresAt != 0
		return !found
	})
	return found
}

func (codec *Codec) encodeIncrementally(e *value.Encoder, c value.Cell, beforePart func()) func() bool {
	layout, freezer := codec.Layout, c.Object().(value.Freezer)
	if c.SubkeyExpiry() != 0 { // hasExpiringItem would scan all the fields.
		layout = rdb.ExpiringHashLayout
	}
	e.Begin(layout)
	e.Len(uint64(c.Object().Len()))
	freezer.Freeze(func(item *value.Item) {
		beforePart()
		e.Item(layout, item)
	})
	return freezer.CaptureNext
}

var errDuplicate = errors.New("an element occurs twice")

func (codec *Codec) decode(r *rdb.Reader, c *value.Detached) error {
	d := decoder{Codec: codec, cell: c, seen: filter{maxScore: math.Inf(-1)}}
	err := r.Elements(d.add)
	if d.builder != nil && !d.builder.Finish() && err == nil {
		return r.Fail(errDuplicate)
	}
	if err == nil && c.Object() == nil && len(c.Bytes()) == 0 {
		return value.ErrEmpty
	}
	return err
}

// decoder adds the elements of a new collection to its cell.
type decoder struct {
	*Codec
	cell     *value.Detached
	reserved bool
	seen     filter           // while it is packed
	builder  *members.Builder // once it is large, unless it is a list
}

func (d *decoder) add(e *rdb.Element) error {
	if !d.reserved && d.Reserve != nil {
		d.reserved = true
		d.Reserve(d.cell, e)
		d.startBuilderIfLarge(e.DeclaredCount)
	}
	switch c := d.cell; {
	case max(len(e.Member), len(e.Value)) > math.MaxUint32:
		return value.ErrTooLong
	case d.builder != nil:
		item := ItemOf(e)
		if item.ExpiresAt != 0 {
			value.AdvanceSubkeyExpiry(c, item.ExpiresAt)
		}
		d.builder.Add(&item)
		return nil
	case d.AddNew != nil && d.seen.add(maphash.Bytes(c.Heap().Seed, e.Member), e.Score, d.Layout == rdb.SortedSetLayout):
		d.AddNew(c, e)
	case !d.Add(c, e):
		return errDuplicate
	}
	d.startBuilderIfLarge(0)
	return nil
}

func (d *decoder) startBuilderIfLarge(declaredCount int) {
	const maxTrustedCount = 1 << 16
	if d.AddNew != nil && d.cell.Object() != nil {
		d.builder = d.cell.Object().(members.Buildable).Build(min(declaredCount, maxTrustedCount))
	}
}

// filter is a Bloom filter of the members so far. It saves most elements of a packed
// value the search for a duplicate or an index, which would make loading quadratic.
type filter struct {
	bits     [128]uint64
	maxScore float64
}

// add records an element, and reports whether it is certain to qualify for AddNew.
func (f *filter) add(hash uint64, score float64, ordered bool) bool {
	word, bit := &f.bits[hash/64%uint64(len(f.bits))], uint64(1)<<(hash%64)
	qualifies := *word&bit == 0 && (!ordered || score > f.maxScore)
	*word, f.maxScore = *word|bit, max(f.maxScore, score)
	return qualifies
}

func (codec *Codec) split(r *rdb.Reader, w value.FragmentWriter) error {
	layout, items, count := codec.Layout, w.Scratch(), uint64(0)
	flush := func() error {
		if count == 0 {
			return nil
		}
		e := w.BeginFragment()
		e.Begin(layout)
		e.Len(count)
		e.Buf = append(e.Buf, items.Buf...)
		items.Buf, count = items.Buf[:0], 0
		return w.EndFragment()
	}
	err := r.Elements(func(e *rdb.Element) (err error) {
		isFirstExpiring := e.ExpireAt != rdb.None && layout == rdb.HashLayout
		if isFirstExpiring || len(items.Buf) >= value.FragmentSize {
			err = flush()
		}
		if isFirstExpiring {
			layout = rdb.ExpiringHashLayout
		}
		items.Item(layout, new(ItemOf(e)))
		count++
		return err
	})
	if err != nil {
		return err
	}
	return flush()
}

func (codec *Codec) merge(r *rdb.Reader, c value.Cell) error {
	return r.Elements(func(e *rdb.Element) error {
		if !codec.Add(c, e) {
			return errDuplicate
		}
		return nil
	})
}
