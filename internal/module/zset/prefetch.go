package zset

import (
	"encoding/binary"
	"math"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

// The steps of a probe, each named for what it starts to load.
const (
	stepBucket = iota
	stepRecord
	stepLeaves // the one that holds the member, and the one that it will move to
	stepTies   // the records that it will be compared with there
)

// Prefetch implements value.Prefetcher. For a command that gives a new score,
// Note holds its order and its leaf.
func (z *large) Prefetch(p *value.Probe) (more bool) {
	switch p.Step {
	case stepBucket:
		if resp.Is(p.Args[0], "zadd") {
			p.Member = p.Args[len(p.Args)-1]
		}
		return z.Table.Prefetch(p)
	case stepRecord:
		z.Table.Prefetch(p)
		return !resp.Is(p.Args[0], "zscore")
	case stepLeaves:
		return z.prefetchLeaves(p)
	}
	z.tree.leaf(arena.Ref(p.State[1])).prefetchTies(z.tree.arena, key{p.State[0], p.Member})
	return false
}

func (z *large) prefetchLeaves(p *value.Probe) (more bool) {
	formatMember, old := p.Args[0], 0.0
	adds, increments := resp.Is(formatMember, "zadd"), resp.Is(formatMember, "zincrby")
	if p.Ref != 0 && (adds || increments || resp.Is(formatMember, "zrank") || resp.Is(formatMember, "zrevrank") || resp.Is(formatMember, "zrem")) {
		item := z.At(p.Ref)
		old = item.Score
		z.tree.prefetchLeaf(key{members.SortKeyOf(old), item.Member})
	}
	if !adds && !increments {
		return false
	}
	score, ok := resp.ParseFloat(p.Args[len(p.Args)-2])
	if increments {
		score += old
	}
	if !ok || math.IsNaN(score) {
		return false
	}
	p.State[0] = members.SortKeyOf(score)
	p.State[1] = uint64(z.tree.prefetchLeaf(key{p.State[0], p.Member}))
	return true
}

// A route is the branch indexes from the root to a leaf, six bits for each level.
type route uint32

func (r route) branch(level int) int { return int(r >> (6 * level) % 64) }

// routeCache holds the routes to prefetched keys, which saves the command a second search. An
// entry is only a hint: the tree may have changed, or another key may have replaced it.
type routeCache [256]route

const routeCacheSize = 4 * len(routeCache{})

func (r *routeCache) slot(k key) *route {
	tail := uint64(0)
	if n := len(k.member); n >= 8 {
		tail = binary.BigEndian.Uint64(k.member[n-8:])
	} else {
		for _, b := range k.member {
			tail = tail<<8 | uint64(b)
		}
	}
	return &r[(k.order^k.order>>32^tail)*0x9e3779b97f4a7c15>>56]
}

func (r *routeCache) guess(k key) route {
	if r == nil {
		return 0
	}
	return *r.slot(k)
}

func (t *tree) dropRoutes() {
	if t.routeCache != nil {
		t.routeCache = nil
		t.arena.Charge(-routeCacheSize)
	}
}

// prefetchLeaf starts to load the leaf that covers k, and returns it.
func (t *tree) prefetchLeaf(k key) arena.Ref {
	ref, branches := t.root, route(0)
	for level := range t.height {
		n := t.inner(ref)
		i := n.branchFor(t.arena, k)
		ref, branches = n.children[i], branches|route(i)<<(6*level)
		if level == t.height-1 {
			arena.PrefetchLine(&n.ends[max(i-1, 0)])
		}
	}
	if t.routeCache == nil && t.height > 1 {
		t.routeCache = new(routeCache)
		t.memory += routeCacheSize
		t.arena.Charge(routeCacheSize)
	}
	if t.routeCache != nil {
		*t.routeCache.slot(k) = branches
	}
	// Unaligned, one call reaches two cache lines.
	for offset := 32; offset < leafSize; offset += 128 {
		t.arena.Prefetch(ref, offset)
	}
	return ref
}

// prefetchTies starts to load the first records that search will read.
func (l *leaf) prefetchTies(a *arena.Arena, k key) {
	if l.lexical {
		a.Prefetch(refIn(l.entries[0]), 0)
	}
	hint, _ := l.hint(k)
	from, to := l.findTies(hint)
	if n := to - from; n < 16 {
		prefetchRecords(a, l.entries[from:to])
	} else {
		for eighth := 1; eighth < 8; eighth++ {
			a.Prefetch(refIn(l.entries[from+n*eighth/8]), 0)
		}
	}
}
