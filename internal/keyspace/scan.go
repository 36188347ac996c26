package keyspace

// A scan takes one block of slots after another, each in the order of positions.
// Its cursor is the block's first slot, the logarithm of its width, and a position:
// 14, 4 and 32 bits. A block is that of a partition when the scan enters it. If the partition
// is halved meanwhile, the scan goes through the same positions in each half.
// Outside cluster mode the cursor is just the position.

import (
	"math/bits"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/storage/arena"
)

const positions = 1 << 32

// scanner is one call of Scan.
type scanner struct {
	db        *DB
	remaining int // keys to look at
	visit     func(*Key)
	key       Key
}

// Scan visits about count keys from cursor on, skipping expired and hidden ones,
// and returns the next cursor, which is below 2^50 and zero at the end. A key that
// exists throughout a scan is visited once. The Key is for reading only, during
// the call.
func (db *DB) Scan(cursor uint64, count int, visit func(*Key)) uint64 {
	s := &scanner{db: db, remaining: count, visit: visit}
	if !db.ks.clustered {
		return s.scanTable(db.single, cursor)
	}
	first, order, position := int(cursor>>36), int(cursor>>32&15), cursor%positions
	for ; first < slot.Count; first += 1 << order {
		if position == 0 {
			order = bits.TrailingZeros16(db.partitionAt(first).width)
		}
		order = min(order, bits.TrailingZeros(uint(first|slot.Count)))
		if s.remaining > 0 {
			position = s.scanBlock(first, 1<<order, position)
			if position == 0 {
				continue
			}
		}
		return uint64(first)<<36 | uint64(order)<<32 | position
	}
	return 0
}

// ScanSlot is Scan for the keys of slot n, in cluster mode.
func (db *DB) ScanSlot(n int, cursor uint64, count int, visit func(*Key)) uint64 {
	return (&scanner{db: db, remaining: count, visit: visit}).scanBlock(n, 1, cursor%positions)
}

func (s *scanner) scanTable(p *partition, position uint64) uint64 {
	return p.Scan(position, s.remaining, func(ref arena.Ref) {
		s.db.view(&s.key, p, ref)
		s.visitIfVisible()
	})
}

func (s *scanner) visitIfVisible() {
	s.remaining--
	if !s.db.ks.Expired(s.key.ExpiresAt()) && !s.db.isHidden(s.key.Name) {
		s.visit(&s.key)
	}
}

// scanBlock continues through a block of slots, and returns the next position, or zero.
func (s *scanner) scanBlock(first, width int, from uint64) uint64 {
	db, end := s.db, first+width
	if p := db.partitionAt(first); int(p.width) == width {
		return s.scanTable(p, from)
	}
	keys, partitions := 0, 0
	for n := first; n < end; n++ {
		keys += db.CountInSlot(n)
		if int(db.partitionAt(n).first) == n {
			partitions++
		}
	}
	if keys == 0 {
		return 0
	}
	// A look at less than a bucket of each table would cost as much.
	const bucketKeys = 8
	keyCount := min(max(s.remaining, partitions*bucketKeys), keys)
	to := min(from+uint64(keyCount)*(positions/uint64(keys)+1), positions)
	for n := first; n < end; {
		p := db.partitionAt(n)
		p.ScanRange(from, to, func(ref arena.Ref) {
			db.view(&s.key, p, ref)
			if int(p.width) < width || slot.Of(s.key.Name)&^(width-1) == first {
				s.visitIfVisible()
			}
		})
		n = p.end()
	}
	return to % positions
}

// KeysInSlot visits up to limit keys of slot n, as ScanSlot does.
func (db *DB) KeysInSlot(n, limit int, visit func(*Key)) {
	for cursor := uint64(0); limit > 0; {
		cursor = db.ScanSlot(n, cursor, limit, func(k *Key) {
			limit--
			if limit >= 0 {
				visit(k)
			}
		})
		if cursor == 0 {
			return
		}
	}
}
