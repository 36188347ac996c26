package generic

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"sync"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/module/handler"
	"github.com/redstart-db/redstart/internal/module/hash"
	"github.com/redstart-db/redstart/internal/module/list"
	"github.com/redstart-db/redstart/internal/module/set"
	"github.com/redstart-db/redstart/internal/module/zset"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

func addSortCommands(m *engine.Module) {
	const categories = acl.Set | acl.SortedSet | acl.List | acl.Dangerous
	read := slices.Concat(command.KeyRead, []command.KeySpec{{Flags: command.RO | command.Access}})
	m.AddCommands("generic", []engine.Command{
		{Name: "sort", Arity: -2, Flags: command.GrowSlow, ACL: categories, Run: sortKey, FindKeys: findSortKeys,
			Keys:  slices.Concat(read, []command.KeySpec{{Flags: command.OW | command.Update}}),
			Since: "1.0.0", Summary: "Lists or stores the elements of a list, set or sorted set in order."},
		{Name: "sort_ro", Arity: -2, Flags: command.ReadSlow, ACL: categories, Keys: read, Run: sortKey,
			Since: "7.0.0", Summary: "The read-only variant of SORT, without STORE."},
	})
}

func findSortKeys(args [][]byte, found []command.KeyArg) []command.KeyArg {
	found = append(found, command.KeyArg{Index: 1, Flags: command.RO | command.Access})
	store := 0
	for i := 2; i < len(args)-1; i++ {
		switch {
		case resp.Is(args[i], "limit"):
			i += 2
		case resp.Is(args[i], "get"), resp.Is(args[i], "by"):
			i++
		case resp.Is(args[i], "store"):
			i++
			store = i
		}
	}
	if store != 0 {
		found = append(found, command.KeyArg{Index: store, Flags: command.OW | command.Update})
	}
	return found
}

// sortPattern names a string key or a hash field for each element, which
// replaces its first asterisk.
type sortPattern struct {
	before, after, field []byte
	hasWildcard          bool
	isElement            bool // the pattern is "#"
}

func parseSortPattern(text []byte) (p sortPattern) {
	p.isElement = string(text) == "#"
	p.before, p.after, p.hasWildcard = bytes.Cut(text, []byte("*"))
	if after, field, _ := bytes.Cut(p.after, []byte("->")); len(field) > 0 {
		p.after, p.field = after, field
	}
	return p
}

// sorter is one SORT.
type sorter struct {
	*engine.Call
	by            *sortPattern // nil, or weights
	weights       sortPattern
	offset, count int
	store         int // the destination's argument
	unsorted      bool
	alpha, desc   bool

	sortBuffers
}

// sortBuffers is the memory that one SORT reuses from the last.
type sortBuffers struct {
	gets    []sortPattern
	entries []sortEntry
	order   []uint64
	name    []byte // of the key being looked up
	data    []byte // the bytes of the entries
}

var sorters = sync.Pool{New: func() any { return new(sorter) }}

func (s *sorter) release() {
	const maxPooledEntries, maxPooledBytes = 1 << 14, 1 << 20
	clear(s.gets)
	if max(cap(s.entries), cap(s.gets)) <= maxPooledEntries && cap(s.data)+cap(s.name) <= maxPooledBytes {
		*s = sorter{sortBuffers: sortBuffers{s.gets[:0], s.entries[:0], s.order, s.name, s.data[:0]}}
		sorters.Put(s)
	}
}

// sortEntry is an element with its sort key. The element is data[start:middle],
// and the text that BY found for ALPHA is data[middle:end].
type sortEntry struct {
	start, middle, end int // end is negative if BY found nothing
	// score is the weight. With ALPHA it is the position, to break ties.
	score float64
}

func (s *sorter) element(e sortEntry) []byte { return s.data[e.start:e.middle] }

func (s *sorter) parse() error {
	for i := 2; i < len(s.Args); i++ {
		switch remaining := len(s.Args) - i - 1; {
		case s.Is(i, "asc"), s.Is(i, "desc"):
			s.desc = s.Is(i, "desc")
		case s.Is(i, "alpha"):
			s.alpha = true
		case s.Is(i, "limit") && remaining >= 2:
			offset, err := s.Int(i + 1)
			count, countErr := s.Int(i + 2)
			if err = cmp.Or(err, countErr); err != nil {
				return err
			}
			s.offset, s.count, i = max(int(offset), 0), int(count), i+2
		case s.Is(i, "store") && remaining >= 1 && s.Command.Flags&command.Write != 0:
			i++
			s.store = i
		case s.Is(i, "by") && remaining >= 1:
			i++
			s.weights, s.by = parseSortPattern(s.Args[i]), &s.weights
			if !s.by.hasWildcard {
				s.unsorted = true
			} else if err := s.checkPattern("BY", s.Args[i]); err != nil {
				return err
			}
		case s.Is(i, "get") && remaining >= 1:
			i++
			if err := s.checkPattern("GET", s.Args[i]); err != nil {
				return err
			}
			s.gets = append(s.gets, parseSortPattern(s.Args[i]))
		default:
			return command.ErrSyntax
		}
	}
	return nil
}

// checkPattern refuses a pattern that may name a key which the request may not access.
func (s *sorter) checkPattern(option string, pattern []byte) error {
	if s.Engine.Clustered() && string(pattern) != "#" {
		if n, ok := slot.OfPattern(pattern); !ok || n != slot.Of(s.Args[1]) {
			return command.Errorf("ERR %s option of SORT denied in Cluster mode when keys formed by the pattern "+
				"may be in different slots.", option)
		}
	}
	if !s.ReadsAnyKey() {
		return command.Errorf("ERR %s option of SORT denied due to insufficient ACL permissions.", option)
	}
	return nil
}

func sortKey(c *engine.Call) error {
	s := sorters.Get().(*sorter)
	defer s.release()
	s.Call, s.count = c, -1
	if err := s.parse(); err != nil {
		return err
	}
	entries, err := s.read(c.Read(1))
	if err != nil {
		return err
	}
	if len(s.gets) == 0 {
		s.gets = append(s.gets, sortPattern{isElement: true})
	}
	if s.store != 0 {
		if err = s.checkResult(entries); err == nil {
			s.storeAll(entries)
		}
		return err
	}
	if len(s.gets) > 1 {
		if err := c.CheckReplyCount(len(entries) * len(s.gets)); err != nil {
			return err
		}
	}
	c.Reply.Array(len(entries) * len(s.gets))
	for _, e := range entries {
		for i := range s.gets {
			p := &s.gets[i]
			if value, found := s.lookupPattern(p, s.element(e), engine.Reading); found {
				c.Reply.Bulk(value)
			} else {
				c.Reply.Null()
			}
			if len(s.gets) > 1 || !p.isElement {
				if err := c.CheckReplyAhead(s.measureValues(entries)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// lookupPattern returns what p names for an element, valid until the next call.
func (s *sorter) lookupPattern(p *sortPattern, element []byte, use engine.Use) (text []byte, found bool) {
	if p.isElement {
		return element, true
	}
	if !p.hasWildcard {
		return nil, false
	}
	s.name = append(append(append(s.name[:0], p.before...), element...), p.after...)
	k := s.Open(s.DB(), s.name, use)
	defer s.Release(k)
	switch {
	case p.field == nil && k.Kind() == value.String:
		return k.Bytes(), true
	case p.field != nil && k.Kind() == value.Hash:
		item, found := hash.GetLiveField(s.Call, k, p.field)
		return item.Value, found
	}
	return nil, false
}

func (s *sorter) appendData(element []byte) sortEntry {
	if cap(s.data)-len(s.data) < len(element) { // Doubling copies less often than append would.
		s.data = slices.Grow(s.data, len(s.data)+len(element))
	}
	s.data = append(s.data, element...)
	return sortEntry{start: len(s.data) - len(element), middle: len(s.data), end: -1}
}

// read returns the elements within LIMIT, in their final order.
func (s *sorter) read(k *keyspace.Key) ([]sortEntry, error) {
	size, err := sortSize(k)
	if err != nil {
		return nil, err
	}
	from := min(s.offset, size)
	to := size
	if s.count >= 0 {
		to = from + min(s.count, size-from)
	}
	// As in Redis, a script or a stored result never depends on a set's layout.
	if s.unsorted && k.Kind() == value.Set && (s.store != 0 || s.Context == engine.InScript) {
		s.unsorted, s.alpha, s.by = false, true, nil
	}
	if s.unsorted {
		walkElements(k, from, to, s.desc, func(element []byte) { s.entries = append(s.entries, s.appendData(element)) })
		return s.entries, nil
	}
	// Sorting and truncating at twice the requested count makes a small LIMIT cheap.
	bufferSize := min(size, 2*to+64)
	s.entries = slices.Grow(s.entries, bufferSize)
	entries := s.entries[:0:bufferSize]
	position, numeric, trimmed, measured, tooBig := 0, true, false, false, false
	walkElements(k, 0, size, false, func(element []byte) {
		// ALPHA keeps what BY finds, which may be one long value for every element.
		if s.alpha && s.by != nil && !tooBig {
			tooBig = len(s.data) > engine.MaxResult
			// Without trimming every weight is kept, so their total is known in advance.
			if !measured && bufferSize == size && len(s.data) > engine.MaxUnmeasured {
				measured, tooBig = true, s.measureWeights(k, size) > engine.MaxResult
			}
		}
		if tooBig {
			return
		}
		if len(entries) == cap(entries) {
			s.sort(entries)
			entries, trimmed = entries[:to], to > 0
		}
		e, ok := s.buildEntry(element, position)
		position, numeric = position+1, numeric && ok
		if trimmed && s.compare(e, entries[to-1]) > 0 {
			s.data = s.data[:e.start]
		} else {
			entries = append(entries, e)
		}
	})
	if tooBig {
		return nil, errSortTooBig
	}
	if !numeric {
		return nil, command.Error("ERR One or more scores can't be converted into double")
	}
	s.sort(entries)
	return entries[from:to], nil
}

func sortSize(k *keyspace.Key) (int, error) {
	switch k.Kind() {
	case value.List:
		return list.Of(k).Len(), nil
	case value.ZSet, value.Set, value.None:
		return members.ViewOf(k).Len(), nil
	}
	return 0, command.ErrWrongType
}

// walkElements visits the elements at positions from to to, counted from the end
// if reverse is set and the value has an order.
func walkElements(k *keyspace.Key, from, to int, reverse bool, visit func([]byte)) {
	switch kind, remaining := k.Kind(), to-from; {
	case remaining == 0:
	case kind == value.List:
		end := list.Left
		if reverse {
			end = list.Right
		}
		var digits list.Digits
		list.Of(k).Walk(end, from, func(e list.Element) bool { visit(e.Text(&digits)); remaining--; return remaining > 0 })
	case kind == value.ZSet:
		v := zset.Of(k)
		v.Walk(v.FullSpan().Take(from, remaining, reverse), reverse, func(item value.Item) bool { visit(item.Member); return true })
	default:
		i := 0
		for item := range set.Of(k).All {
			i++
			if i > to {
				break
			}
			if i > from {
				visit(item.Member)
			}
		}
	}
}

const errSortTooBig command.Error = "ERR the values that SORT looks up would take over 1 GB"

// checkResult refuses to store more than a reply could hold: the elements and the
// patterns may all name one long value.
func (s *sorter) checkResult(entries []sortEntry) error {
	if len(s.gets) == 1 && s.gets[0].isElement || s.Context == engine.Replayed {
		return nil
	}
	total := len(entries) * len(s.gets) * engine.BulkOverhead
	for size := range s.measureValues(entries) {
		total += size
		if total > engine.MaxResult {
			return errSortTooBig
		}
	}
	return nil
}

// measureValues yields the length of each value in the result.
func (s *sorter) measureValues(entries []sortEntry) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range s.gets {
			for _, e := range entries {
				if value, _ := s.lookupPattern(&s.gets[i], s.element(e), engine.Peeking); !yield(len(value)) {
					return
				}
			}
		}
	}
}

// measureWeights returns the bytes that ALPHA keeps of k's elements and of what BY
// finds for them, up to the first total above MaxResult.
func (s *sorter) measureWeights(k *keyspace.Key, elementCount int) (total int) {
	walkElements(k, 0, elementCount, false, func(element []byte) {
		if total <= engine.MaxResult {
			weight, _ := s.lookupPattern(s.by, element, engine.Peeking)
			total += len(element) + len(weight)
		}
	})
	return total
}

// storeAll replaces the destination with the result, and journals the result
// itself, since ties in a set come in an order that a replay would not repeat.
func (s *sorter) storeAll(entries []sortEntry) {
	result := s.Heap().Detached()
	for _, e := range entries {
		for i := range s.gets {
			p := &s.gets[i]
			value, _ := s.lookupPattern(p, s.element(e), engine.Reading)
			list.Push(result, list.Right, value)
		}
	}
	k, n := s.Write(s.store), len(entries)*len(s.gets)
	s.Reply.Int(n)
	if n == 0 {
		if handler.DeleteKey(s.Call, k) {
			s.EffectOf("DEL", k.Name)
		}
		return
	}
	k.Store(value.List, result, 0)
	s.EffectOf("DEL", k.Name)
	const elementsPerEffect = 1024
	for from := 0; from < n; from += elementsPerEffect {
		to := min(from+elementsPerEffect, n)
		if w := s.Effect(2 + to - from); w != nil {
			w.String("RPUSH")
			w.Bulk(k.Name)
			walkElements(k, from, to, false, w.Bulk)
		}
	}
	s.Notify(k, config.EventList, "sortstore")
}
