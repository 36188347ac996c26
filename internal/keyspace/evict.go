package keyspace

import (
	"math"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/glob"
	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/table"
)

// order is what an eviction policy ranks keys by.
type order uint8

const (
	noEviction order = iota
	byRecency
	byFrequency
	byModification
	byTTL
	byRandom
)

var orders = map[string]order{
	"lru": byRecency, "lfu": byFrequency, "lrm": byModification, "ttl": byTTL, "random": byRandom,
}

type policy struct {
	order    order
	volatile bool // only keys with a TTL may be evicted
}

// Under an LFU policy the access field is 16 bits of minutes, when the count
// last decayed, above a logarithmic count of 8 bits.
const initialFrequency = 5

// CountsFrequency reports whether keys carry a frequency in place of an idle time.
func (ks *Keyspace) CountsFrequency() bool { return ks.policy.order == byFrequency }

// Evicts reports whether the policy evicts at all.
func (ks *Keyspace) Evicts() bool { return ks.policy.order != noEviction }

func (ks *Keyspace) withFrequency(count uint8) uint32 {
	return uint32(uint16(ks.access/60))<<8 | uint32(count)
}

func (ks *Keyspace) initialAccess() uint32 {
	if ks.CountsFrequency() {
		return ks.withFrequency(initialFrequency)
	}
	return ks.access
}

func (ks *Keyspace) frequency(r *record) uint8 {
	count := int(uint8(r.access()))
	if period := ks.Heap.Config.LFUDecayTime; period > 0 {
		count -= int(uint16(ks.access/60)-uint16(r.access()>>8)) / period
	}
	return uint8(max(count, 0))
}

func (ks *Keyspace) idle(r *record) int64 { return int64((ks.access - r.access()) & accessMask) }

// Touch records a use of a key that was just opened, if it exists.
func (k *Key) Touch() {
	// Skipping a store that changes nothing keeps the cache line clean.
	if k.ref != 0 && k.access() != k.db.ks.access {
		k.touch()
	}
}

func (k *Key) touch() {
	switch ks := k.db.ks; ks.policy.order {
	case byModification:
	case byFrequency:
		count := ks.frequency(&k.record)
		inverseProbability := max(int(count)-initialFrequency, 0)*ks.Heap.Config.LFULogFactor + 1
		if count < math.MaxUint8 && ks.Heap.Random.IntN(inverseProbability) == 0 {
			count++
		}
		k.setHead(k.flags(), ks.withFrequency(count))
	default:
		k.setHead(k.flags(), ks.access)
	}
}

// Idle returns the seconds since an existing key was used.
func (k *Key) Idle() int64 {
	k.refresh()
	k.db.ks.Now()
	return k.db.ks.idle(&k.record)
}

// Frequency returns an existing key's logarithmic use count.
func (k *Key) Frequency() uint8 {
	k.refresh()
	return k.db.ks.frequency(&k.record)
}

// SetIdle backdates an existing key's last use, unless frequency is counted.
func (k *Key) SetIdle(seconds int64) {
	if ks := k.db.ks; k.Exists() && !ks.CountsFrequency() {
		k.setHead(k.flags(), (ks.access-uint32(min(seconds, accessMask)))&accessMask)
	}
}

// SetFrequency sets an existing key's use count, if frequency is counted.
func (k *Key) SetFrequency(count uint8) {
	if ks := k.db.ks; k.Exists() && ks.CountsFrequency() {
		k.setHead(k.flags(), ks.withFrequency(count))
	}
}

// candidate is the best key to evict among those seen so far.
type candidate struct {
	db   *DB
	ref  arena.Ref
	rank int64
}

// Evict removes the key with the highest rank in a sample, and reports whether it found one. A
// cursor cycles through each table, whose order is random, so every key is sampled eventually.
func (ks *Keyspace) Evict() bool {
	if !ks.Evicts() {
		return false
	}
	// Searching among exempt keys must not stall the server. While it is full
	// every command searches, so after a long search that fails the next are short.
	const longSearch, shortSearch, backoffMillis = 4096, 4, 100
	var v candidate
	buckets := longSearch
	if since := ks.Now() - ks.failedSearchAt; since >= 0 && since < backoffMillis {
		buckets = shortSearch
	}
	searched := false
	for i := range ks.dbs {
		if db := &ks.dbs[i]; db.Len() > 0 && (db.expiring > 0 || !ks.policy.volatile) {
			ks.sample(db, &v, buckets)
			searched = true
		}
	}
	if v.ref == 0 {
		if searched && buckets == longSearch && (len(ks.Heap.Config.MaxMemorySpare) > 0 || ks.clustered) {
			ks.failedSearchAt = ks.Now()
		}
		return false
	}
	ks.failedSearchAt = 0
	if k := ks.openRecord(v.db, v.ref); k.Exists() {
		k.drop(true)
	}
	return true
}

func (ks *Keyspace) sample(db *DB, v *candidate, maxBuckets int) {
	sampleCount := 3 * ks.Heap.Config.MaxMemorySamples
	if ks.policy.order == byRandom {
		sampleCount = 1
	}
	for buckets, passCount := 0, 0; sampleCount > 0 && buckets < maxBuckets && passCount < 2*len(db.partitions); buckets++ {
		// Staying with one table would empty its slots, however much they are used.
		p, skippedCount := db.randomPartition(), 0
		for ; ks.policy.volatile && p.expiring == 0; skippedCount++ {
			p = db.partitionAt(p.end() % slot.Count)
		}
		buckets += skippedCount / 16
		ks.sweeper.found, p.evictionCursor = p.Sample(p.evictionCursor, ks.policy.volatile, ks.sweeper.found[:0])
		if p.evictionCursor == 0 {
			passCount++
		}
		// The keys of a large slot may all be in use together, so they are a poor sample.
		weight := len(ks.sweeper.found)
		if p.width == 1 && p.Len() > maxPartitionKeys {
			weight = 2
		}
		for _, ref := range ks.sweeper.found {
			r := ks.recordAt(ref)
			if ks.policy.volatile && r.time(flagTTL) == 0 || db.isEvictionExempt(table.Key(ks.arena, ref)) {
				continue
			}
			weight--
			if weight >= 0 {
				sampleCount--
			}
			if rank := ks.rank(r); v.ref == 0 || rank > v.rank {
				*v = candidate{db, ref, rank}
			}
		}
	}
}

func (db *DB) isEvictionExempt(name []byte) bool {
	for _, pattern := range db.ks.Heap.Config.MaxMemorySpare {
		if glob.Match(pattern, name) {
			return true
		}
	}
	return db.isLocked(name)
}

// rank is higher for a key that should be evicted sooner.
func (ks *Keyspace) rank(r *record) int64 {
	switch ks.policy.order {
	case byFrequency:
		return -int64(ks.frequency(r))
	case byTTL:
		return -r.time(flagTTL)
	case byRandom:
		return ks.Heap.Random.Int64()
	default:
		return ks.idle(r)
	}
}
