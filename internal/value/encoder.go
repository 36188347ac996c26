package value

import (
	"errors"

	"github.com/zeebo/xxh3"

	"github.com/redstart-db/redstart/internal/storage/rdb"
)

// Encoder encodes values for a file or for DUMP.
type Encoder struct {
	rdb.Encoder
	// KeyName is the key that Begin writes, unless IsPayload is set.
	KeyName   []byte
	IsPayload bool

	itemLayout rdb.Layout
	visitItem  func(Item) bool // made once, so that a key costs no allocation
}

// Begin starts a value.
func (e *Encoder) Begin(layout rdb.Layout) {
	if e.IsPayload {
		e.BeginPayload(layout)
	} else {
		e.Key(layout, e.KeyName)
	}
}

// BeginModule starts a value of a module type. Its fields and EndModule follow.
func (e *Encoder) BeginModule(id rdb.ModuleID) {
	e.Begin(rdb.ModuleLayout)
	e.Len(uint64(id))
}

// Item appends an element of a collection.
func (e *Encoder) Item(layout rdb.Layout, item *Item) {
	if layout == rdb.ExpiringHashLayout {
		e.FieldExpiry(item.ExpiresAt)
	}
	e.String(item.Member)
	switch layout {
	case rdb.SortedSetLayout:
		e.Score(item.Score)
	case rdb.HashLayout, rdb.ExpiringHashLayout:
		e.String(item.Value)
	}
}

// ItemVisitor returns Item as an iterator's yield function, valid until the next call.
func (e *Encoder) ItemVisitor(layout rdb.Layout) func(Item) bool {
	e.itemLayout = layout
	if e.visitItem == nil {
		e.visitItem = func(item Item) bool { e.Item(e.itemLayout, &item); return true }
	}
	return e.visitItem
}

// FragmentSize is the size at which Type.Split should end a fragment.
const FragmentSize = 64 << 10

// FragmentWriter receives the fragments of one value. Each is encoded like a whole
// value, starting with Begin or BeginModule.
type FragmentWriter interface {
	// BeginFragment returns the encoder for the next fragment.
	BeginFragment() *Encoder
	// EndFragment may send the fragments so far.
	EndFragment() error
	// Scratch returns an encoder with an empty Buf, for elements that follow their count.
	Scratch() *Encoder
}

// SplitNever is Type.Split for a module type whose values are always small. It writes
// one fragment.
func SplitNever(r *rdb.Reader, w FragmentWriter) error {
	e := w.BeginFragment()
	e.BeginModule(r.Record().ModuleID)
	if err := r.CopyModuleValue(&e.Encoder); err != nil {
		return err
	}
	return w.EndFragment()
}

// MergeNever is the Type.Merge that goes with SplitNever.
func MergeNever(r *rdb.Reader, _ Cell) error { return r.Fail(ErrDuplicateKey) }

// Errors of decoding.
var (
	ErrDuplicateKey = errors.New("the key occurs twice")
	ErrTooLong      = errors.New("a string is longer than 4 GB")
)

// MixDigest combines two numbers of a digest. Their order matters.
func MixDigest(a, b uint64) uint64 { return xxh3.HashSeed(nil, a) ^ b }

// IsExpired reports whether an expiration time, zero for none, is before now.
func IsExpired(expiresAt, now int64) bool { return expiresAt != 0 && expiresAt < now }

// AdvanceSubkeyExpiry lowers c's sub-key expiration time to expiresAt, if that is positive.
func AdvanceSubkeyExpiry(c Cell, expiresAt int64) {
	if expiresAt > 0 && (c.SubkeyExpiry() == 0 || expiresAt < c.SubkeyExpiry()) {
		c.SetSubkeyExpiry(expiresAt)
	}
}
