package stats

import (
	"cmp"
	"container/heap"
	"slices"
	"strings"
)

// maxKeyLen bounds a name in TopKeys. Longer ones count as their prefix.
const maxKeyLen = 1024

// KeyWeight is a key and the weight that it is known to have accumulated.
type KeyWeight struct {
	Key    string
	Weight int64
}

// TopKeys finds the heaviest keys of a stream in bounded memory, by Metwally's
// Space-Saving: a new key replaces the lightest and inherits its
// count as a possible error. Any key with more than 1/capacity of the total
// weight is present.
type TopKeys struct {
	capacity int
	byKey    map[string]*counter
	lightest counterHeap
}

type counter struct {
	key              string
	count, inherited int64
	addCount         int64 // since the key got this counter
	index            int
}

// NewTopKeys returns a TopKeys that tracks up to capacity keys.
func NewTopKeys(capacity int) *TopKeys {
	return &TopKeys{capacity: capacity, byKey: map[string]*counter{}}
}

// Add adds weight to a key.
func (t *TopKeys) Add(key []byte, weight int64) {
	key = key[:min(len(key), maxKeyLen)]
	c := t.byKey[string(key)]
	if c == nil {
		if len(t.lightest) < t.capacity {
			c = &counter{}
			heap.Push(&t.lightest, c)
		} else {
			c = t.lightest[0]
			delete(t.byKey, c.key)
		}
		c.key, c.inherited, c.addCount = string(key), c.count, 0
		t.byKey[c.key] = c
	}
	c.count += weight
	c.addCount++
	heap.Fix(&t.lightest, c.index)
}

// Top returns the n heaviest keys, heaviest first. Weights leave out what a
// key inherited, so they are never too high.
func (t *TopKeys) Top(n int) []KeyWeight {
	var keys []KeyWeight
	for _, c := range t.lightest {
		keys = append(keys, KeyWeight{c.key, c.count - c.inherited})
	}
	slices.SortFunc(keys, func(a, b KeyWeight) int {
		return cmp.Or(cmp.Compare(b.Weight, a.Weight), strings.Compare(a.Key, b.Key))
	})
	return keys[:min(n, len(keys))]
}

// addCount returns how many calls of Add make up the weight of a key that Top gave.
func (t *TopKeys) addCount(key string) int64 { return t.byKey[key].addCount }

type counterHeap []*counter

func (h counterHeap) Len() int           { return len(h) }
func (h counterHeap) Less(i, j int) bool { return h[i].count < h[j].count }

func (h counterHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *counterHeap) Push(x any) {
	c, _ := x.(*counter)
	c.index = len(*h)
	*h = append(*h, c)
}

func (h *counterHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
