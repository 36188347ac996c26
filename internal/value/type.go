package value

import (
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"

	"github.com/redstart-db/redstart/internal/storage/rdb"
)

// Kind identifies a value's Type in memory. It is never stored on disk.
type Kind uint8

// The core kinds. None is that of a missing key.
const (
	None Kind = iota
	String
	List
	Set
	ZSet
	Hash
	Stream
	// Extension is the lowest of the kinds that other packages declare as constants,
	// such as Extension + 1. Their records are one byte longer.
	Extension
)

// Type is all that the rest of the server needs of a value type. Copying, freeing,
// defragmentation and memory accounting come from Cell and Object.
type Type struct {
	Kind Kind
	// Name is the reply to TYPE.
	Name string
	// RDBType is the type in a file. With rdb.Module, ModuleID says which. Decode gets
	// values of every version of that ID, and must reject those that it does not know.
	RDBType  rdb.Type
	ModuleID rdb.ModuleID
	// NoCopy makes COPY fail, as it does in Redis and so would on a Redis replica.
	NoCopy bool

	// Encoding returns the reply to OBJECT ENCODING.
	Encoding func(c Cell) string
	// Digest returns a hash that is equal for faithful copies of a value, whatever their
	// layout. It is zero only if all of the value has expired by now.
	Digest func(c Cell, now int64) uint64

	// Encode calls e.Begin or e.BeginModule, and then encodes the whole value.
	Encode func(e *Encoder, c Cell)
	// EncodeIncrementally is Encode for a large Object in a snapshot. It encodes the header,
	// and returns a function that encodes some kilobytes more of the value as it is now,
	// even if it is changed or freed meanwhile. A write may encode a part too. Each
	// part after the header must be preceded by a call of beforePart. It is nil for a type
	// that has no large Object.
	EncodeIncrementally func(e *Encoder, c Cell, beforePart func()) (next func() (done bool))
	// Decode reads r's current value into the empty c, which the caller clears after an
	// error. The input is untrusted. It returns ErrEmpty for a value that is no key.
	Decode func(r *rdb.Reader, c *Detached) error

	// Split re-encodes r's current value as one or more fragments of about FragmentSize
	// bytes, for slot migration. It runs without the lock.
	Split func(r *rdb.Reader, w FragmentWriter) error
	// Merge adds a fragment to c. The first fragment goes to Decode instead, and c must be
	// a valid value after each.
	Merge func(r *rdb.Reader, c Cell) error
}

// ErrEmpty is what Decode returns for an empty collection.
var ErrEmpty = errors.New("the collection is empty")

// Types is the registry of a server's types. It does not change after NewTypes, so it
// needs no lock.
type Types struct {
	byKind    [256]*Type
	byRDBType [rdb.Module]*Type
	all       []*Type
}

// NewTypes returns a registry, or an error if a type is incomplete or conflicts with another.
func NewTypes(types ...*Type) (*Types, error) {
	registry := &Types{byKind: [256]*Type{None: {Name: "none"}}}
	for _, t := range types {
		if err := registry.add(t); err != nil {
			return nil, fmt.Errorf("cannot register value type %q: %w", t.Name, err)
		}
	}
	return registry, nil
}

func (ts *Types) add(t *Type) error {
	isModule := t.RDBType == rdb.Module
	for field, v := range reflect.ValueOf(*t).Fields() {
		isOptional := field.Name == "NoCopy" || field.Name == "EncodeIncrementally" || field.Name == "ModuleID" && !isModule
		if v.IsZero() && !isOptional {
			return fmt.Errorf("%s is not set", field.Name)
		}
	}
	for _, other := range ts.all {
		if t.Kind == other.Kind || t.Name == other.Name || t.RDBType == other.RDBType && t.ModuleID.SameType(other.ModuleID) {
			return fmt.Errorf("type %q has the same Kind, Name or RDB type", other.Name)
		}
	}
	ts.byKind[t.Kind], ts.all = t, append(ts.all, t)
	if !isModule {
		ts.byRDBType[t.RDBType] = t
	}
	return nil
}

// All yields the types in the order of registration.
func (ts *Types) All() iter.Seq[*Type] { return slices.Values(ts.all) }

// OfKind returns the type of a registered kind. That of None has only a Name.
func (ts *Types) OfKind(kind Kind) *Type { return ts.byKind[kind] }

// OfRecord returns the type of r's current key. If none is registered it fails r with
// rdb.ErrUnsupported.
func (ts *Types) OfRecord(r *rdb.Reader) (*Type, error) {
	record := r.Record()
	if record.Type != rdb.Module {
		if t := ts.byRDBType[record.Type]; t != nil {
			return t, nil
		}
		return nil, r.Fail(fmt.Errorf("the value's type is %w", rdb.ErrUnsupported))
	}
	for _, t := range ts.all {
		if t.RDBType == rdb.Module && t.ModuleID.SameType(record.ModuleID) {
			return t, nil
		}
	}
	return nil, r.Fail(fmt.Errorf("the module type %s is %w", record.ModuleID.Name(), rdb.ErrUnsupported))
}
