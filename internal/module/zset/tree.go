package zset

// The tree is a counted B+tree of the records' Refs. It owns its nodes and its
// bounds, but not the records.
//
// Invariants:
//   - Every key under a branch is at or after the branch's bound, and before
//     the next branch's. The first branch of a node has no bound.
//   - A bound is a copy, so records can be moved or deleted without a change above
//     their leaf. It has a member only where a score alone would not divide.
//   - Only the root may be an empty leaf, and an inner node has two branches
//     or more.

import (
	"bytes"
	"sort"

	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/table"
)

const (
	innerSize = 2048
	fanout    = 63
	// Nodes of minFanout branches reach more leaves than an arena holds.
	maxHeight = 8
)

type inner struct {
	n        int
	orders   [fanout]uint64    // of the bounds
	ends     [fanout]uint64    // the entries under this branch and those before it
	children [fanout]arena.Ref // leaves, in the lowest inner nodes
	members  [fanout]arena.Ref // of the bounds; zero is the empty member
}

type tree struct {
	arena      *arena.Arena
	root       arena.Ref
	height     int // the levels of inner nodes
	memory     int
	routeCache *routeCache // nil until a tall tree is prefetched
}

// path is the nodes from the root to a leaf.
type path struct {
	nodes   [maxHeight]*inner
	indexes [maxHeight]uint8
	leaf    *leaf
	rank    int // of the leaf's first entry
}

func newTree(a *arena.Arena) tree {
	t := tree{arena: a}
	t.root = t.newLeaf()
	return t
}

func (t *tree) alloc(size int) arena.Ref {
	t.memory += arena.CapacityFor(size)
	return t.arena.Alloc(size)
}

func (t *tree) release(ref arena.Ref) {
	if ref != 0 {
		t.memory -= t.arena.Cap(ref)
		t.arena.Free(ref)
	}
}

func (t *tree) newLeaf() arena.Ref {
	ref := t.alloc(leafSize)
	l := t.leaf(ref)
	l.scale = scale{}
	markUnused(l.entries[:])
	return ref
}

func (t *tree) leaf(ref arena.Ref) *leaf { return arena.View[leaf](t.arena, ref) }

func (t *tree) inner(ref arena.Ref) *inner { return arena.View[inner](t.arena, ref) }

// start returns how many entries are under the branches before i.
func (n *inner) start(i int) int {
	if i == 0 {
		return 0
	}
	return int(n.ends[i-1])
}

func (n *inner) count(i int) int { return int(n.ends[i]) - n.start(i) }

// branchFor returns the branch that covers k.
func (n *inner) branchFor(a *arena.Arena, k key) int {
	orders := (*sortedWords)(n.orders[1:])
	last := countBelow(orders, k.order+1)
	if n.orders[last] != k.order || n.members[last] == 0 {
		return last
	}
	first := countBelow(orders, k.order)
	return first + sort.Search(last-first, func(i int) bool { return n.memberAfter(a, first+i+1, k.member) })
}

func (n *inner) memberAfter(a *arena.Arena, i int, member []byte) bool {
	return n.members[i] != 0 && bytes.Compare(table.Key(a, n.members[i]), member) > 0
}

// covers reports whether i, which may be any number, is the branch for k.
func (n *inner) covers(a *arena.Arena, i int, k key) bool {
	if i >= n.n || n.orders[i] > k.order || n.orders[i] == k.order && n.memberAfter(a, i, k.member) {
		return false
	}
	i++
	return i == n.n || n.orders[i] > k.order || n.orders[i] == k.order && n.memberAfter(a, i, k.member)
}

// branchAt returns the branch that holds a rank, counted within the node.
func (n *inner) branchAt(rank int) int {
	return min(countBelow((*sortedWords)(n.ends[:]), uint64(rank)+1), n.n-1)
}

// descend finds the leaf that covers k.
func (t *tree) descend(p *path, k key) {
	ref, rank, guess := t.root, 0, t.routeCache.guess(k)
	for level := range t.height {
		n, i := t.inner(ref), guess.branch(level)
		if guess == 0 || !n.covers(t.arena, i, k) {
			i = n.branchFor(t.arena, k)
		}
		p.nodes[level], p.indexes[level] = n, uint8(i)
		ref, rank = n.children[i], rank+n.start(i)
	}
	p.leaf, p.rank = t.leaf(ref), rank
}

// descendToRank finds the leaf that holds a rank, and returns its index there.
func (t *tree) descendToRank(p *path, rank int) int {
	ref, rest := t.root, rank
	for level := range t.height {
		n := t.inner(ref)
		i := n.branchAt(rest)
		p.nodes[level], p.indexes[level] = n, uint8(i)
		ref, rest = n.children[i], rest-n.start(i)
	}
	p.leaf, p.rank = t.leaf(ref), rank-rest
	return rest
}

// addToCounts records that the leaf at the end of p gained delta entries.
func (t *tree) addToCounts(p *path, delta int) {
	for level, n := range p.nodes[:t.height] {
		ends := n.ends[p.indexes[level]:n.n]
		for i := range ends {
			ends[i] += uint64(delta)
		}
	}
}

// countBefore returns how many keys are before k.
func (t *tree) countBefore(k key) int {
	var p path
	t.descend(&p, k)
	return p.rank + p.leaf.search(t.arena, k)
}

// find returns the index, in p's leaf, of a record that the tree holds under k.
func (t *tree) find(p *path, k key, ref arena.Ref) int {
	t.descend(p, k)
	return p.leaf.locate(k, ref)
}

// at returns the record of a rank.
func (t *tree) at(rank int) arena.Ref {
	var p path
	i := t.descendToRank(&p, rank)
	return refIn(p.leaf.entries[i])
}

// insert adds a record, whose key is k.
func (t *tree) insert(k key, ref arena.Ref) {
	var p path
	t.descend(&p, k)
	if p.leaf.n == leafEntries {
		t.splitOrRedistribute(&p, k)
		t.descend(&p, k)
	}
	p.leaf.insert(t.arena, k, ref)
	t.addToCounts(&p, 1)
}

// remove deletes a record that the tree holds under k.
func (t *tree) remove(k key, ref arena.Ref) {
	var p path
	i := t.find(&p, k, ref)
	t.removeRange(&p, i, i+1)
}

// removeRange removes the entries in [from, to) of p's leaf. It does not read their
// records, and p is no longer valid.
func (t *tree) removeRange(p *path, from, to int) {
	p.leaf.removeRange(from, to)
	t.addToCounts(p, from-to)
	if p.leaf.n < minLeafEntries && t.height > 0 {
		t.refillLeaf(p)
	}
}

// walk yields the records with ranks in [from, to), until yield returns false.
func (t *tree) walk(from, to int, reverse bool, yield func(arena.Ref) bool) {
	var p path
	for from < to {
		var run []uint64
		if reverse {
			last := t.descendToRank(&p, to-1)
			run = p.leaf.entries[max(from-p.rank, 0) : last+1]
			to -= len(run)
		} else {
			first := t.descendToRank(&p, from)
			run = p.leaf.entries[first:min(to-p.rank, int(p.leaf.n))]
			from += len(run)
		}
		prefetchRecords(t.arena, run)
		for i := range run {
			if reverse {
				i = len(run) - 1 - i
			}
			if !yield(refIn(run[i])) {
				return
			}
		}
	}
}

// free releases about budget blocks from the tree's end, and reports whether
// the tree is gone. After the first call no other method may be called.
func (t *tree) free(budget int) (done bool) {
	if t.root != 0 && t.freeNode(t.root, t.height, &budget) {
		t.root = 0
		t.dropRoutes()
	}
	return t.root == 0
}

func (t *tree) freeNode(ref arena.Ref, height int, budget *int) (done bool) {
	if height > 0 {
		for n := t.inner(ref); n.n > 0; n.n-- {
			if *budget <= 0 || !t.freeNode(n.children[n.n-1], height-1, budget) {
				return false
			}
			t.release(n.members[n.n-1])
		}
	}
	t.release(ref)
	*budget--
	return true
}

// defrag passes to Arena.Move the nodes on the path to a rank, and the children and
// bounds of the lowest inner one. It returns the first rank after that node.
func (t *tree) defrag(rank int) int {
	t.root = t.arena.Move(t.root)
	if t.height == 0 {
		return leafEntries
	}
	ref, first := t.root, 0
	for level := 1; ; level++ {
		n := t.inner(ref)
		for i := range n.n {
			n.children[i] = t.arena.Move(n.children[i])
			if n.members[i] != 0 {
				n.members[i] = t.arena.Move(n.members[i])
			}
		}
		if level == t.height {
			return first + n.start(n.n)
		}
		i := n.branchAt(rank - first)
		ref, first = n.children[i], first+n.start(i)
	}
}
