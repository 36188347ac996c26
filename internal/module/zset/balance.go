package zset

import (
	"slices"

	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/table"
)

const (
	minLeafEntries = leafEntries / 3
	minFanout      = fanout / 3
	// A full leaf redistributes entries to a nearby one with this many free slots, rather than
	// split. Under random insertion that keeps leaves about 88% full, not 69%.
	minFreeSlots              = 4
	maxRedistributionDistance = 3
)

// bound is the separator key at which a branch begins.
type bound struct {
	order  uint64
	member arena.Ref
}

// branch is one child of an inner node, with its bound and entry count. Restructuring is rare,
// so it works on unpacked branches.
type branch struct {
	bound
	child arena.Ref
	count int
}

func (n *inner) bound(i int) bound { return bound{n.orders[i], n.members[i]} }

func (n *inner) setBound(i int, b bound) { n.orders[i], n.members[i] = b.order, b.member }

func (n *inner) unpack(list []branch) []branch {
	for i := range n.n {
		list = append(list, branch{n.bound(i), n.children[i], n.count(i)})
	}
	return list
}

// pack stores list in the node at ref. It returns the parent's branch for that node, which
// takes over the first bound.
func (t *tree) pack(ref arena.Ref, list []branch) branch {
	n, total := t.inner(ref), 0
	n.n = len(list)
	for i, b := range list {
		total += b.count
		n.setBound(i, b.bound)
		n.children[i], n.ends[i] = b.child, uint64(total)
	}
	n.setBound(0, bound{})
	markUnused(n.orders[n.n:])
	markUnused(n.ends[n.n:])
	return branch{list[0].bound, ref, total}
}

// boundBetween returns the shortest bound that divides two neighbouring leaves.
func (t *tree) boundBetween(left, right *leaf) bound {
	t.arena.Prefetch(refIn(right.entries[0]), 0)
	last, first := left.key(t.arena, int(left.n)-1), right.key(t.arena, 0)
	if last.order != first.order {
		return bound{order: first.order}
	}
	member := first.member[:commonPrefixLength(last.member, first.member)+1]
	ref, _ := table.NewRecord(t.arena, member, 0)
	t.memory += t.arena.Cap(ref)
	return bound{first.order, ref}
}

// refAt returns the node of p at a level, which is the leaf below the last.
func (t *tree) refAt(p *path, level int) arena.Ref {
	if level == 0 {
		return t.root
	}
	return p.nodes[level-1].children[p.indexes[level-1]]
}

// splitOrRedistribute frees a slot in the leaf that covers k, which is p's leaf and full.
func (t *tree) splitOrRedistribute(p *path, k key) {
	leftCount := leafEntries / 2
	// An uneven split keeps leaves full under sequential insertion.
	switch {
	case p.rank == 0 && p.leaf.search(t.arena, k) == 0:
		leftCount = 1
	case t.isLast(p) && p.leaf.search(t.arena, k) == leafEntries:
		leftCount = leafEntries - 1
	case t.height > 0 && t.redistribute(p.nodes[t.height-1], int(p.indexes[t.height-1])):
		return
	}
	ref := t.newLeaf()
	right := t.leaf(ref)
	moveBoundary(t.arena, p.leaf, right, leftCount)
	t.addBranch(p, t.height-1, leftCount, branch{t.boundBetween(p.leaf, right), ref, int(right.n)})
}

func (t *tree) isLast(p *path) bool {
	for level, n := range p.nodes[:t.height] {
		if int(p.indexes[level]) != n.n-1 {
			return false
		}
	}
	return true
}

// redistribute moves entries from the full leaf i towards the nearest leaf with free slots, if
// one is within maxRedistributionDistance.
func (t *tree) redistribute(parent *inner, i int) bool {
	for distance := 1; distance <= maxRedistributionDistance; distance++ {
		other := i - distance
		if right := i + distance; other < 0 || right < parent.n && parent.count(right) < parent.count(other) {
			other = right
		}
		// Each leaf on the way keeps half of the free slots that it gains.
		if other >= parent.n || parent.count(other) > leafEntries-minFreeSlots<<(distance-1) {
			continue
		}
		for ; other > i; other-- {
			t.balanceLeaves(parent, other-1)
		}
		for ; other < i; other++ {
			t.balanceLeaves(parent, other)
		}
		return true
	}
	return false
}

// balanceLeaves gives leaves i and i+1 the same number of entries.
func (t *tree) balanceLeaves(parent *inner, i int) {
	left, right := t.leaf(parent.children[i]), t.leaf(parent.children[i+1])
	moveBoundary(t.arena, left, right, (parent.count(i)+parent.count(i+1))/2)
	parent.ends[i] = parent.ends[i+1] - uint64(right.n)
	t.release(parent.members[i+1])
	parent.setBound(i+1, t.boundBetween(left, right))
}

// addBranch puts b after p's branch at a level, whose child has split and kept
// the given number of entries. Level -1 is above the root.
func (t *tree) addBranch(p *path, level, kept int, b branch) {
	if level < 0 {
		t.root = t.pack(t.alloc(innerSize), []branch{{child: t.root, count: kept}, b}).child
		t.height++
		return
	}
	var scratch [fanout + 1]branch
	ref, i := t.refAt(p, level), int(p.indexes[level])
	list := slices.Insert(p.nodes[level].unpack(scratch[:0]), i+1, b)
	list[i].count = kept
	if len(list) <= fanout {
		t.pack(ref, list)
		return
	}
	left := t.pack(ref, list[:len(list)/2])
	t.addBranch(p, level-1, left.count, t.pack(t.alloc(innerSize), list[len(list)/2:]))
}

// pairAt returns p's node at a level, and the first of two neighbouring
// branches of which one is p's.
func (p *path) pairAt(level int) (*inner, int) {
	return p.nodes[level], max(int(p.indexes[level])-1, 0)
}

// refillLeaf merges p's sparse leaf with a neighbour, or takes entries from it.
func (t *tree) refillLeaf(p *path) {
	parent, i := p.pairAt(t.height - 1)
	total := parent.count(i) + parent.count(i+1)
	// A merged leaf needs free slots, or one key could alternately split and merge it.
	if total > leafEntries-minFreeSlots {
		t.balanceLeaves(parent, i)
		return
	}
	moveBoundary(t.arena, t.leaf(parent.children[i]), t.leaf(parent.children[i+1]), total)
	t.release(parent.members[i+1])
	t.dropBranch(p, t.height-1, i+1)
}

// dropBranch removes branch i of p's node at a level. The branch before it has
// taken its entries, and its bound has been released or moved.
func (t *tree) dropBranch(p *path, level, i int) {
	var scratch [fanout]branch
	n := p.nodes[level]
	list := n.unpack(scratch[:0])
	t.release(list[i].child)
	list[i-1].count += list[i].count
	t.pack(t.refAt(p, level), slices.Delete(list, i, i+1))
	switch {
	case level > 0 && n.n < minFanout:
		t.refillInner(p, level-1)
	case level == 0 && n.n == 1:
		old := t.root
		t.root = n.children[0]
		t.height--
		t.release(old)
	}
}

// refillInner is refillLeaf for the inner node below p's node at a level.
func (t *tree) refillInner(p *path, level int) {
	var scratch [2 * fanout]branch
	parent, i := p.pairAt(level)
	left, right := parent.children[i], parent.children[i+1]
	list := t.inner(right).unpack(t.inner(left).unpack(scratch[:0]))
	list[t.inner(left).n].bound = parent.bound(i + 1)
	if len(list) < fanout {
		t.pack(left, list)
		t.dropBranch(p, level, i+1)
		return
	}
	parent.ends[i] = uint64(parent.start(i) + t.pack(left, list[:len(list)/2]).count)
	parent.setBound(i+1, t.pack(right, list[len(list)/2:]).bound)
}
