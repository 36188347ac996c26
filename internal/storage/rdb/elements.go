package rdb

import (
	"errors"
	"math"
	"strconv"
)

// Element is one element of a list, set, sorted set or hash. The Reader reuses
// it, and its slices.
type Element struct {
	Member   []byte  // the item, member or field
	Value    []byte  // in a hash
	Score    float64 // in a sorted set; never NaN
	ExpireAt int64   // in a hash: Unix milliseconds, or None
	// DeclaredCount is how many elements the value declares, or zero if it does not. It is untrusted.
	DeclaredCount int
}

// maxFieldExpiry is the latest expiration time that Redis allows a hash field.
const maxFieldExpiry = 1<<48 - 1

// Elements passes each element of the current list, set, sorted set or hash to
// visit, and stops at its first error. Finding duplicates is left to visit.
func (r *Reader) Elements(visit func(*Element) error) error {
	r.unread = false
	r.element = Element{ExpireAt: None}
	switch r.encoding {
	case encList, encSet, encZSetText, encZSet, encHash, encHashExpiryEarly:
		r.plainElements(1, visit)
	case encHashExpiry:
		r.plainElements(r.millis(), visit)
	case encQuicklist:
		for range r.repeatCount {
			r.packedElements(ziplist, visit)
		}
	case encQuicklist2:
		for range r.repeatCount {
			r.quicklistNode(visit)
		}
	case encHashZipmap:
		r.packedElements(zipmap, visit)
	case encSetIntset:
		r.packedElements(intset, visit)
	case encListZiplist, encZSetZiplist, encHashZiplist:
		r.packedElements(ziplist, visit)
	case encListpackExpiry:
		r.millis() // the earliest expiration time
		r.packedElements(listpack, visit)
	default:
		r.packedElements(listpack, visit)
	}
	return r.err
}

func (r *Reader) emit(visit func(*Element) error) {
	switch e := &r.element; {
	case r.err != nil:
	case math.IsNaN(e.Score):
		r.failf("a score is not a number")
	case e.ExpireAt != None && (e.ExpireAt <= 0 || e.ExpireAt > maxFieldExpiry):
		r.failf("a field's expiration time is out of range")
	default:
		if err := visit(e); err != nil {
			r.fail(err)
		}
	}
}

// plainElements reads elements that are stored one by one. Redis stores a field's
// expiration time as its distance from base, plus one, and zero for none.
func (r *Reader) plainElements(base int64, visit func(*Element) error) {
	e := &r.element
	e.DeclaredCount = int(min(r.length(), math.MaxInt64))
	for n := e.DeclaredCount; n > 0 && r.err == nil; n-- {
		if r.encoding >= encHashExpiryEarly && !r.valkey {
			e.ExpireAt = None
			if stored := r.length(); stored != 0 {
				e.ExpireAt = base + int64(stored) - 1
			}
		}
		switch r.encoding {
		case encList, encSet:
			e.Member = r.string(&r.memberBuf)
		case encZSet:
			e.Member, e.Score = r.readInto(&r.memberBuf), math.Float64frombits(le.Uint64(r.fixed(8)))
		case encZSetText:
			e.Member, e.Score = r.readInto(&r.memberBuf), r.textScore()
		case encHashExpiryEarly:
			e.Member, e.Value = r.readInto(&r.memberBuf), r.readInto(&r.valueBuf)
			if r.valkey {
				e.ExpireAt = min(r.millis(), maxFieldExpiry)
			}
		default:
			e.Member, e.Value = r.readInto(&r.memberBuf), r.string(&r.valueBuf)
		}
		r.emit(visit)
	}
}

func (r *Reader) textScore() float64 {
	switch n := r.byte(); n {
	case 253:
		return math.NaN()
	case 254:
		return math.Inf(1)
	case 255:
		return math.Inf(-1)
	default:
		return parseScore(r.bytes(uint64(n)))
	}
}

func parseScore(text []byte) float64 {
	score, err := strconv.ParseFloat(string(text), 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return math.NaN()
	}
	return score
}

func (r *Reader) quicklistNode(visit func(*Element) error) {
	const single, packed = 1, 2
	switch container := r.length(); container {
	case single:
		r.element.Member = r.string(&r.memberBuf)
		r.emit(visit)
	case packed:
		r.packedElements(listpack, visit)
	default:
		r.failf("unknown list container %d", container)
	}
}

// packedElements reads elements that are packed into one string.
func (r *Reader) packedElements(format packing, visit func(*Element) error) {
	p, e := openPack(format, r.string(&r.packBuf)), &r.element
	for r.err == nil && p.more() {
		e.Member = p.next().text(&r.memberBuf)
		switch r.record.Type {
		case SortedSet:
			e.Score = p.next().score()
		case Hash:
			e.Value = p.next().text(&r.valueBuf)
			if r.encoding >= encListpackExpiryEarly {
				e.ExpireAt = p.integer()
				if e.ExpireAt == 0 {
					e.ExpireAt = None
				}
			}
		}
		if !p.malformed {
			r.emit(visit)
		}
	}
	if !p.complete() {
		r.failf("malformed %s", packingNames[format])
	}
}
