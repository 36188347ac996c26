package probabilistic

import (
	"errors"
	"fmt"
	"slices"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
)

const (
	errNotFound   command.Error = "ERR not found"
	errFilterFull command.Error = "ERR non scaling filter is full"
	errBadChunk   command.Error = "ERR received bad data"
)

func listBloomCommands() []engine.Command {
	const write, read = command.Write | command.DenyOOM | command.Module, command.ReadOnly | command.Fast | command.Module
	keyWritten, keyInspected := command.KeyAt(1, command.RW|command.Update|command.Unlisted), command.KeyInspected
	keyDumped := command.KeyAt(1, command.RW|command.Access|command.Unlisted)
	return []engine.Command{
		{Name: "bf.reserve", Arity: -4, Flags: write, Keys: keyWritten, ACL: acl.Fast, Run: reserveFilter,
			Since: "1.0.0", Summary: "Creates an empty Bloom filter with an error rate and a capacity."},
		{Name: "bf.add", Arity: 3, Flags: write | command.Brief, Keys: keyWritten, Run: addItem,
			Since: "1.0.0", Summary: "Adds an item to a Bloom filter, which is created if needed."},
		{Name: "bf.madd", Arity: -3, Flags: write, Keys: keyWritten, Run: addItems,
			Since: "1.0.0", Summary: "Adds items to a Bloom filter, which is created if needed."},
		{Name: "bf.insert", Arity: -4, Flags: write, Keys: keyWritten, Run: insertItems,
			Since: "1.0.0", Summary: "Adds items to a Bloom filter, with options for creating it."},
		{Name: "bf.exists", Arity: 3, Flags: read, Keys: keyInspected, Run: checkItem,
			Since: "1.0.0", Summary: "Reports whether an item may be in a Bloom filter."},
		{Name: "bf.mexists", Arity: -3, Flags: read, Keys: keyInspected, Run: checkItems,
			Since: "1.0.0", Summary: "Reports whether each item may be in a Bloom filter."},
		{Name: "bf.card", Arity: 2, Flags: read, Keys: keyInspected, ACL: acl.Fast, Run: replyCardinality,
			Since: "2.4.4", Summary: "Returns the number of items that were added to a Bloom filter."},
		{Name: "bf.info", Arity: -2, Flags: read, Keys: keyInspected, ACL: acl.Fast, Run: replyInfo,
			Since: "1.0.0", Summary: "Returns the dimensions of a Bloom filter."},
		{Name: "bf.scandump", Arity: 3, Flags: read, Keys: keyDumped, Run: scanChunk,
			Since: "1.0.0", Summary: "Returns the next chunk of a Bloom filter, for BF.LOADCHUNK."},
		{Name: "bf.loadchunk", Arity: 4, Flags: write, Keys: keyWritten, Run: loadChunk,
			Since: "1.0.0", Summary: "Restores a chunk that BF.SCANDUMP returned."},
	}
}

// openForWrite opens the command's key. As in Redis, that aborts the transactions that
// watch it even if nothing changes, but only a change is journaled.
func openForWrite(c *engine.Call) (*keyspace.Key, error) {
	k, err := c.WriteAs(1, bloomKind)
	if err == nil {
		c.AbortWatchers(k)
	}
	return k, err
}

// openExisting opens the command's key for reading, and fails unless it has a filter.
func openExisting(c *engine.Call) (*bloomFilter, error) {
	k, err := c.ReadAs(1, bloomKind)
	switch {
	case err != nil:
		return nil, err
	case !k.Exists():
		return nil, errNotFound
	}
	return bloomOf(k), nil
}

// createFilter stores an empty filter at k. It is journaled as the header that
// BF.LOADCHUNK takes, which depends on no setting and needs no arithmetic.
func createFilter(c *engine.Call, k *keyspace.Key, o bloomOptions) error {
	header, err := o.planFilter()
	if err != nil {
		return command.Errorf("ERR could not create filter: %v", err)
	}
	if err := checkAllocation(c, 0, header.last().end()); err != nil {
		return err
	}
	k.SetObject(newBloomFilter(c.Heap().Arena, header))
	if w := c.Effect(4); w != nil {
		w.String("BF.LOADCHUNK")
		w.Bulk(k.Name)
		w.BulkInt(headerCursor)
		w.Bulk(header.appendChunk(make([]byte, 0, chunkHeaderSize+chunkSubfilterSize)))
	}
	return nil
}

// checkAllocation refuses to add size bytes to a filter of currentSize if maxmemory has
// no space for them, even after evicting all other keys. A short request can ask for any
// size, so the check before each write is not enough.
func checkAllocation(c *engine.Call, currentSize, size int) error {
	const uncheckedSize = 64 << 10 // may exceed maxmemory, as any other write may
	e, limit := c.Engine, c.Config().MaxMemory
	if limit == 0 || size <= uncheckedSize || c.Context == engine.Replayed {
		return nil
	}
	available := limit - e.Memory.Fixed()
	if e.Keys.Evicts() {
		available -= int64(currentSize)
	} else {
		for e.Memory.Used()+int64(size) > available && e.Keys.FreeStep() {
		}
		available -= e.Memory.Used()
	}
	if int64(size) > available {
		return command.Errorf("OOM the Bloom filter needs %d bytes, but 'maxmemory' leaves %d", size, max(available, 0))
	}
	return nil
}

func reserveFilter(c *engine.Call) error {
	o, err := parseReserveOptions(c)
	if err != nil {
		return err
	}
	k, err := openForWrite(c)
	if err != nil {
		return err
	}
	if k.Exists() {
		return command.Error("ERR item exists")
	}
	if err := createFilter(c, k, o); err != nil {
		return err
	}
	c.Reply.OK()
	return nil
}

// add inserts item unless the filter at k may already contain it.
func add(c *engine.Call, k *keyspace.Key, f *bloomFilter, item []byte) (added bool, err error) {
	hash := f.hashItem(item)
	if f.contains(hash) {
		return false, nil
	}
	if f.isFull() {
		if err := expandFilter(c, k, f); err != nil {
			return false, err
		}
	}
	k.Edit()
	f.insert(hash)
	return true, nil
}

func expandFilter(c *engine.Call, k *keyspace.Key, f *bloomFilter) error {
	if !f.isScaling() {
		return errFilterFull
	}
	next, err := f.planNextSubfilter()
	if err != nil {
		return fmt.Errorf("ERR problem inserting into filter: %w", err)
	}
	if err := checkAllocation(c, f.bits.size, next.size()); err != nil {
		return err
	}
	k.Edit()
	f.appendSubfilter(next)
	return nil
}

// alsoFailsInRedis reports whether Redis refuses the item for which add returned err. It
// propagates the command even so, and a replay must continue. After any other error a
// replay must stop, since the filter would lack an item that the source has.
func alsoFailsInRedis(err error) bool {
	return errors.Is(err, errFilterFull) || errors.Is(err, errErrorRateUnderflow)
}

func addItem(c *engine.Call) error {
	k, err := openForWrite(c)
	if err != nil {
		return err
	}
	if !k.Exists() {
		if err := createFilter(c, k, getDefaultOptions(c)); err != nil {
			return err
		}
		c.EffectOf("BF.ADD", c.Args[1:]...)
	}
	switch added, err := add(c, k, bloomOf(k), c.Args[2]); {
	case err == nil:
		c.Reply.Bool(added)
	case c.Context == engine.Replayed && alsoFailsInRedis(err):
		c.Reply.Error(err.Error())
	default:
		return err
	}
	return nil
}

func addItems(c *engine.Call) error { return addAll(c, c.Args[2:], getDefaultOptions(c)) }

func insertItems(c *engine.Call) error {
	o, items, err := parseInsertOptions(c)
	if err != nil {
		return err
	}
	return addAll(c, items, o)
}

// addAll replies with a result for each item. As in Redis, the reply ends with the
// first item that a non-scaling filter has no capacity for.
func addAll(c *engine.Call, items [][]byte, o bloomOptions) error {
	k, err := openForWrite(c)
	if err != nil {
		return err
	}
	if !k.Exists() {
		if o.noCreate {
			return errNotFound
		}
		if err := createFilter(c, k, o); err != nil {
			return err
		}
	}
	f, mark, resultCount := bloomOf(k), c.Reply.Mark(), 0
	// A filter that fails to grow takes no later item either, so the items from
	// failedIndex on change nothing. They are not journaled: a replay ignores maxmemory.
	failedIndex, changed := len(items), false
	var replayErr error
	for i, item := range items {
		added, err := add(c, k, f, item)
		resultCount++
		changed = changed || added
		if err == nil {
			c.Reply.Bool(added)
			continue
		}
		c.Reply.Error(err.Error())
		failedIndex = min(failedIndex, i)
		if c.Context == engine.Replayed && !alsoFailsInRedis(err) {
			replayErr = err
		}
		if errors.Is(err, errFilterFull) {
			break
		}
	}
	c.Reply.ArrayAt(mark, resultCount)
	if !changed {
		return replayErr
	}
	if w := c.Effect(2 + failedIndex); w != nil {
		w.String("BF.MADD")
		w.Bulk(k.Name)
		for _, item := range items[:failedIndex] {
			w.Bulk(item)
		}
	}
	return replayErr
}

// checkItem, like checkItems and Redis, treats a key of another type as missing.
func checkItem(c *engine.Call) error {
	f := bloomOf(c.Read(1))
	c.Reply.Bool(f != nil && f.contains(f.hashItem(c.Args[2])))
	return nil
}

func checkItems(c *engine.Call) error {
	f, items := bloomOf(c.Read(1)), c.Args[2:]
	c.Reply.Array(len(items))
	for _, item := range items {
		c.Reply.Bool(f != nil && f.contains(f.hashItem(item)))
	}
	return nil
}

func replyCardinality(c *engine.Call) error {
	switch f, err := openExisting(c); {
	case errors.Is(err, errNotFound):
		c.Reply.Int(0)
	case err != nil:
		return err
	default:
		c.Reply.Int(int(f.countItems()))
	}
	return nil
}

func replyInfo(c *engine.Call) error {
	const redisFilterOverhead, redisSubfilterOverhead, null = 32, 64, -1
	if len(c.Args) > 3 {
		return c.ErrArity()
	}
	f, err := openExisting(c)
	if err != nil {
		return err
	}
	expansion := null
	if f.isScaling() {
		expansion = int(f.expansion)
	}
	type field struct {
		option, label string
		value         int
	}
	fields := []field{
		{"capacity", "Capacity", int(f.sumCapacities())},
		{"size", "Size", redisFilterOverhead + len(f.subfilters)*redisSubfilterOverhead + f.bits.size},
		{"filters", "Number of filters", len(f.subfilters)},
		{"items", "Number of items inserted", int(f.countItems())},
		{"expansion", "Expansion rate", expansion},
	}
	if len(c.Args) == 3 {
		fields = slices.DeleteFunc(fields, func(f field) bool { return !c.Is(2, f.option) })
	}
	hasLabels := len(c.Args) == 2 || c.Reply.RESP3
	switch {
	case len(fields) == 0:
		return command.Error("Invalid information value")
	case hasLabels:
		c.Reply.Map(len(fields))
	default:
		c.Reply.Array(1)
	}
	for _, field := range fields {
		if hasLabels {
			c.Reply.Status(field.label)
		}
		if field.value == null {
			c.Reply.Null()
		} else {
			c.Reply.Int(field.value)
		}
	}
	return nil
}
