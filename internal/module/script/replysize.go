package script

import (
	"slices"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/lua"
)

const (
	minElementSize = len("_\r\n")
	// The size of a table is cached if it is at least minCachedSize, for up to
	// maxCachedSizes tables.
	minCachedSize  = 1 << 10
	maxCachedSizes = 1 << 16
)

// resultMeter finds a lower bound for the bytes that replyValue writes. It caches
// the sizes of tables, since one table can occur any number of times.
type resultMeter struct {
	state *lua.State
	sizes map[nestedTable]int
}

type nestedTable struct {
	table *lua.Table
	depth int // a cycle is cut at maxReplyDepth, so its size depends on this
}

func (r *run) measureResult(yield func(int) bool) {
	meter := resultMeter{r.vm.State, map[nestedTable]int{}}
	yield(meter.measureValue(r.result, 0))
}

// measureValue stops at the first total above engine.MaxResult.
func (m *resultMeter) measureValue(v lua.Value, depth int) int {
	m.state.Work(4)
	switch {
	case depth >= maxReplyDepth:
		return minElementSize
	case v.IsString():
		return engine.BulkSize(len(v.Str()))
	case v.Table() == nil:
		return minElementSize
	}
	key := nestedTable{v.Table(), depth}
	size, cached := m.sizes[key]
	if cached {
		return size
	}
	size = minElementSize
	yieldElements(key.table, func(element lua.Value) bool {
		size += m.measureValue(element, depth+1)
		return size <= engine.MaxResult
	})
	if size >= minCachedSize && len(m.sizes) < maxCachedSizes {
		m.sizes[key] = size
	}
	return size
}

// yieldElements yields the values that the reply for t contains, or none if t may
// encode a scalar.
func yieldElements(t *lua.Table, yield func(lua.Value) bool) {
	scalarTags := []lua.Name{nameErr, nameOK, nameDouble, nameBigNumber, nameVerbatim}
	switch pairs, members := t.Field(nameMap).Table(), t.Field(nameSet).Table(); {
	case slices.ContainsFunc(scalarTags, func(tag lua.Name) bool { return !t.Field(tag).IsNil() }):
	case pairs != nil:
		pairs.All(func(key, value lua.Value) bool { return yield(key) && yield(value) })
	case members != nil:
		members.All(func(member, _ lua.Value) bool { return yield(member) })
	default:
		for i := 1; !t.At(i).IsNil(); i++ {
			if !yield(t.At(i)) {
				return
			}
		}
	}
}
