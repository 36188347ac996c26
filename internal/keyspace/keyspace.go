// Package keyspace holds the databases: keys, their values and expiration times. It
// expires and evicts keys, frees large values a little at a time, and captures
// the data as it was at one instant while writes continue.
//
// Every change goes through a Key, which tells the Observer and the capture
// first, so no caller can forget to. Nothing here is safe for concurrent use.
package keyspace

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/table"
	"github.com/redstart-db/redstart/internal/value"
)

// Observer is notified of changes to keys.
type Observer interface {
	// Changing precedes the first change made through k.
	Changing(k *Key)
	// Created follows the creation of a key.
	Created(k *Key)
	// Replaced follows the replacement of a whole value, which was of kind old.
	Replaced(k *Key, old value.Kind)
	// Dropped follows the removal of a key that expired or was evicted.
	Dropped(k *Key, evicted bool)
	// ExpireSubkeys says that k's sub-key expiration time has passed. It must move or cancel that
	// time, or else make progress towards that.
	ExpireSubkeys(k *Key)
}

// Expiry says what becomes of a key that is past its expiration time.
type Expiry uint8

const (
	// ExpiryDeletes is the rule on a primary.
	ExpiryDeletes Expiry = iota
	// ExpiryHides leaves the key in place but reports it missing, for when no
	// deletion may be journaled.
	ExpiryHides
	// ExpiryOff ignores expiration times, for replaying what was decided earlier.
	ExpiryOff
)

// Keyspace is all the databases of a server.
type Keyspace struct {
	Heap   *value.Heap
	Expiry Expiry
	// LoadingSnapshot is set while keys come from a snapshot. They cause no keyspace
	// events and no tracking invalidations.
	LoadingSnapshot bool

	arena    *arena.Arena
	dbs      []DB
	observer Observer
	// version changes whenever a record or slot may have moved.
	version uint64

	clock  clock.Clock
	now    int64  // zero until it is read
	access uint32 // the LRU clock, in seconds
	policy policy
	// failedSearchAt is when a long search last found only keys that are exempt from eviction.
	failedSearchAt int64

	clustered      bool
	locked, hidden slot.Set // see RestrictSlots
	hasFrozenSlots bool     // some slot is locked and not hidden

	peeked    record
	objects   objects
	garbage   []freeable
	freed     int64
	pacer     pacer
	capture   *Capture
	sweeper   sweeper
	defragger defragger
}

// DB is one numbered database.
type DB struct {
	Index int
	ks    *Keyspace
	*contents
}

// New returns empty databases.
func New(c *config.Config, clk clock.Clock, o Observer) *Keyspace {
	ks := &Keyspace{Heap: value.NewHeap(c), clock: clk, observer: o, dbs: make([]DB, c.Databases), clustered: c.ClusterEnabled}
	if ks.clustered {
		ks.dbs = ks.dbs[:1]
	}
	ks.arena = ks.Heap.Arena
	for i := range ks.dbs {
		ks.dbs[i] = DB{Index: i, ks: ks, contents: ks.newContents()}
	}
	ks.Configure(c)
	ks.Now()
	return ks
}

// Configure applies changed settings.
func (ks *Keyspace) Configure(c *config.Config) {
	ks.Heap.Config = c
	scope, order, _ := strings.Cut(c.MaxMemoryPolicy, "-")
	ks.policy = policy{volatile: scope == "volatile", order: orders[order]}
	ks.failedSearchAt = 0
}

// Close frees everything at once.
func (ks *Keyspace) Close() {
	for i := range ks.dbs {
		ks.dbs[i].contents = ks.newContents()
	}
	ks.objects, ks.garbage, ks.pacer, ks.capture = objects{}, nil, pacer{}, nil
	ks.version++
	ks.arena.Close()
}

// Hash returns the hash of a key's name. It is safe for concurrent use.
func (ks *Keyspace) Hash(name []byte) uint64 {
	if ks.clustered {
		return ks.HashIn(slot.Of(name), name)
	}
	return maphash.Bytes(ks.Heap.Seed, name)
}

// Now returns the time in Unix milliseconds, which is constant until ResetTime.
func (ks *Keyspace) Now() int64 {
	if ks.now == 0 {
		ks.readClock()
	}
	return ks.now
}

func (ks *Keyspace) readClock() {
	ks.now = ks.clock.Now().UnixMilli()
	ks.access = uint32(ks.now/1000) & accessMask
}

// ResetTime makes the next Now read the clock.
func (ks *Keyspace) ResetTime() { ks.now = 0 }

// Expired reports whether something with this expiration time, zero for none, has expired.
func (ks *Keyspace) Expired(expiresAt int64) bool {
	return expiresAt != 0 && ks.Expiry != ExpiryOff && expiresAt < ks.Now()
}

// Databases returns how many there are.
func (ks *Keyspace) Databases() int { return len(ks.dbs) }

// DB returns database i.
func (ks *Keyspace) DB(i int) *DB { return &ks.dbs[i] }

// Swap exchanges the keys of two databases. The Observer is not notified.
func (ks *Keyspace) Swap(a, b *DB) {
	a.contents, b.contents = b.contents, a.contents
	ks.version++
}

// Flush empties the database. The Observer is not notified.
func (db *DB) Flush() {
	old := db.contents
	db.contents = db.ks.newContents()
	db.ks.version++
	db.ks.retire(slices.Collect(old.all)...)
}

// Len returns the number of keys, with expired ones not yet reclaimed, and
// without those of hidden slots.
func (db *DB) Len() int { return db.keys - db.hiddenKeys }

// Stored is Len with the keys of hidden slots.
func (db *DB) Stored() int { return db.keys }

// Expiring returns the number of keys with an expiration time, hidden or not.
func (db *DB) Expiring() int { return db.expiring }

// Overhead returns the bytes of the database's hash tables.
func (db *DB) Overhead() (size int) {
	for p := range db.all {
		size += p.Memory() + p.overhead()
	}
	return size
}

// TTLStats returns how many of the keys that Len counts have an expiration time, and their
// mean time left in milliseconds.
func (db *DB) TTLStats() (keys int, meanTTL int64) {
	hidden := db.sumHiddenTTLs()
	keys = db.expiring - hidden.expiring
	if keys == 0 {
		return 0, 0
	}
	return keys, max((db.expiresAtSum-hidden.expiresAtSum)/int64(keys)<<expiresAtSumShift-db.ks.Now(), 0)
}

// Expiration times are summed coarsely, and capped near the year 2100, so that 2^31 of
// them cannot overflow.
const expiresAtSumShift = 10

// ttlStats sums up the expiration times of some keys.
type ttlStats struct {
	expiring     int
	expiresAtSum int64
}

func (c *ttlStats) countTTL(expiresAt int64, sign int) {
	if expiresAt != 0 {
		c.expiring += sign
		c.expiresAtSum += int64(sign) * (min(expiresAt, 1<<42) >> expiresAtSumShift)
	}
}

// Peek points k at the named key, for reading only, and reports whether it
// exists. Unlike Open it never expires the key.
func (db *DB) Peek(k *Key, name []byte) bool {
	hash := db.ks.Hash(name)
	p := db.partitionOf(hash)
	ref, _ := p.Find(hash, name)
	if ref == 0 || db.ks.Hides(hash) {
		return false
	}
	db.view(k, p, ref)
	return !db.ks.Expired(k.ExpiresAt())
}

// RandomName returns the name of a key chosen uniformly, expired or not, valid
// until the next change. The database must not be empty.
func (db *DB) RandomName() []byte {
	for p := db.randomPartition(); ; {
		if name := table.Key(db.ks.arena, p.Random(db.ks.Heap.Random)); !db.isHidden(name) {
			return name
		}
	}
}

// Hint carries what prefetching has found for a key to OpenAt.
type Hint = table.Hint

// TableOf returns the table of the key with this hash, only for prefetching: its
// PrefetchBucket is the first step, and PrefetchRecord the second.
func (db *DB) TableOf(hash uint64) *table.Table { return &db.partitionOf(hash).Table }

// PrefetchInsert prepares the table for a key that is about to be created.
func (db *DB) PrefetchInsert(hash uint64) { db.partitionOf(hash).PrefetchInsert(hash) }

// ObjectOf returns the key's value if it is an Object, with no side effect.
func (db *DB) ObjectOf(name []byte, hash uint64, h *Hint) value.Object {
	if db.ks.objects.live == 0 {
		return nil
	}
	ref, _ := db.partitionOf(hash).FindAt(h, hash, name)
	if ref == 0 {
		return nil
	}
	return db.ks.objectIn(db.ks.recordAt(ref))
}
