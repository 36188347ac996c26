package stream

import (
	"slices"
	"sort"
)

const maxSortedListLeaf = 256

// sortedList is a list in order of names, divided into leaves so that adding or
// removing a member moves at most maxSortedListLeaf others. No leaf is empty.
type sortedList[T interface{ Name() string }] struct {
	leaves [][]T
	count  int
}

// search returns the leaf for name, and how many of its members are before name.
// The sortedList is not empty.
func (r *sortedList[T]) search(name []byte) (leaf, offset int) {
	leaf = sort.Search(len(r.leaves)-1, func(i int) bool { return r.leaves[i+1][0].Name() > string(name) })
	members := r.leaves[leaf]
	return leaf, sort.Search(len(members), func(i int) bool { return members[i].Name() >= string(name) })
}

func (r *sortedList[T]) find(name []byte) (member T) {
	if r.count == 0 {
		return member
	}
	leaf, offset := r.search(name)
	if members := r.leaves[leaf]; offset < len(members) && members[offset].Name() == string(name) {
		return members[offset]
	}
	return member
}

func (r *sortedList[T]) add(name []byte, member T) {
	r.count++
	if r.count == 1 {
		r.leaves = [][]T{{member}}
		return
	}
	leaf, offset := r.search(name)
	members := slices.Insert(r.leaves[leaf], offset, member)
	if len(members) > maxSortedListLeaf {
		const half = maxSortedListLeaf / 2
		r.leaves = slices.Insert(r.leaves, leaf+1, slices.Clone(members[half:]))
		members = slices.Clone(members[:half])
	}
	r.leaves[leaf] = members
}

func (r *sortedList[T]) remove(member T) { r.removeAt(r.search([]byte(member.Name()))) }

func (r *sortedList[T]) removeAt(leaf, offset int) {
	r.count--
	members := slices.Delete(r.leaves[leaf], offset, offset+1)
	switch {
	case len(members) == 0:
		r.leaves = slices.Delete(r.leaves, leaf, leaf+1)
	case 4*len(members) < cap(members):
		r.leaves[leaf] = slices.Clone(members)
	default:
		r.leaves[leaf] = members
	}
}

// last returns the last member of a list that is not empty.
func (r *sortedList[T]) last() T {
	members := r.leaves[len(r.leaves)-1]
	return members[len(members)-1]
}

func (r *sortedList[T]) removeLast() {
	leaf := len(r.leaves) - 1
	r.removeAt(leaf, len(r.leaves[leaf])-1)
}

func (r *sortedList[T]) all(yield func(T) bool) { r.ascend(nil, yield) }

// ascend yields the members whose names are not before from.
func (r *sortedList[T]) ascend(from []byte, yield func(T) bool) {
	if r.count == 0 {
		return
	}
	for leaf, offset := r.search(from); leaf < len(r.leaves); leaf, offset = leaf+1, 0 {
		for _, member := range r.leaves[leaf][offset:] {
			if !yield(member) {
				return
			}
		}
	}
}

// toSlice returns the members, for reading.
func (r *sortedList[T]) toSlice() []T {
	if len(r.leaves) == 1 {
		return r.leaves[0]
	}
	return slices.Concat(r.leaves...)
}

// cloneWith returns a list of what cloneMember returns for each member.
func (r *sortedList[T]) cloneWith(cloneMember func(T) T) sortedList[T] {
	leaves := slices.Clone(r.leaves)
	for i, members := range leaves {
		leaves[i] = make([]T, len(members))
		for j, member := range members {
			leaves[i][j] = cloneMember(member)
		}
	}
	return sortedList[T]{leaves, r.count}
}
