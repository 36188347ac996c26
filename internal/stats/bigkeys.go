package stats

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
)

const (
	bigKeyCapacity = 128
	prefixCapacity = 256
	maxPrefixLen   = 128
)

// BigKey is a key, its type and the memory that it takes.
type BigKey struct {
	KeyName
	Type  string
	Bytes int
}

// BigKeys keeps the largest of the keys that it is offered. The zero value is empty.
type BigKeys struct {
	keys     map[KeyName]*BigKey
	minBytes int // a key must be larger than this to enter
}

// Offer records a key's size.
func (b *BigKeys) Offer(db int, name []byte, kind string, size int) {
	if size <= b.minBytes {
		return
	}
	name = name[:min(len(name), MaxName)]
	if known := b.keys[KeyName{db, string(name)}]; known != nil {
		known.Type, known.Bytes = kind, size
		return
	}
	if b.keys == nil {
		b.keys = map[KeyName]*BigKey{}
	}
	key := KeyName{db, string(name)}
	b.keys[key] = (&BigKey{key, kind, size})
	if len(b.keys) >= 2*bigKeyCapacity {
		b.trim()
	}
}

// Refresh calls update on each key, and drops those for which it returns false. It returns the
// remaining keys, largest first.
func (b *BigKeys) Refresh(update func(*BigKey) bool) []BigKey {
	maps.DeleteFunc(b.keys, func(_ KeyName, key *BigKey) bool { return !update(key) })
	return b.trim()
}

func (b *BigKeys) trim() []BigKey {
	list := make([]BigKey, 0, len(b.keys))
	for _, key := range b.keys {
		list = append(list, *key)
	}
	slices.SortFunc(list, func(x, y BigKey) int { return cmp.Or(cmp.Compare(y.Bytes, x.Bytes), x.compare(y.KeyName)) })
	b.minBytes = 0
	if len(list) < bigKeyCapacity {
		return list
	}
	for _, key := range list[bigKeyCapacity:] {
		delete(b.keys, key.KeyName)
	}
	b.minBytes = list[bigKeyCapacity-1].Bytes
	return list[:bigKeyCapacity]
}

// Prefix is the totals of the keys that share a prefix.
type Prefix struct {
	// Name ends in a colon. The empty one stands for the keys that have no prefix.
	Name        string
	Keys, Bytes int64
}

// Prefixes adds up memory by the first part of each name, and by the first two
// parts unless the second has a digit, and so is likely an ID. The sums are exact
// for up to prefixCapacity prefixes of each depth. Beyond that they are never too
// high, and too low by at most the total over prefixCapacity.
type Prefixes struct {
	// Keys and Bytes are the totals.
	Keys, Bytes int64
	depths      [2]*TopKeys
}

// Add counts a key.
func (p *Prefixes) Add(name []byte, size int) {
	if p.Keys == 0 {
		p.depths = [2]*TopKeys{NewTopKeys(prefixCapacity), NewTopKeys(prefixCapacity)}
	}
	p.Keys, p.Bytes = p.Keys+1, p.Bytes+int64(size)
	name = name[:min(len(name), maxPrefixLen)]
	first := bytes.IndexByte(name, ':') + 1
	p.depths[0].Add(name[:first], int64(size))
	if second := bytes.IndexByte(name[first:], ':') + 1; second > 0 && !bytes.ContainsAny(name[first:first+second], "0123456789") {
		p.depths[1].Add(name[:first+second], int64(size))
	}
}

// List returns the prefixes of both depths, largest first.
func (p *Prefixes) List() []Prefix {
	if p.Keys == 0 {
		return nil
	}
	var list []Prefix
	for _, top := range p.depths {
		for _, k := range top.Top(prefixCapacity) {
			list = append(list, Prefix{k.Key, top.addCount(k.Key), k.Weight})
		}
	}
	slices.SortStableFunc(list, func(a, b Prefix) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return list
}
