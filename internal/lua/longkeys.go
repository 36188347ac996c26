package lua

// Strings are not interned and carry no hash, and the hash must cover every byte
// because it decides the order of next. So a run caches the hashes of long keys by
// their address. The cache keeps those strings alive, which makes an
// address unambiguous, so it is cleared before the garbage in it can add up.

const (
	// minLongKey is the length from which hashing costs more than the cache.
	minLongKey = 256
	// minLongKeyGarbage is the minimum that a run allocates between two clearings.
	minLongKeyGarbage = 4 << 20
)

type stringAddress struct {
	data   *byte
	length int
}

type longKey struct {
	hash uint32
	// alias is the equal string that a table was last found to hold. Looking it up
	// there compares only addresses.
	alias Value
}

type longKeyCache struct {
	entries         map[stringAddress]longKey
	bytes           int // of the strings in entries
	allocatedBefore int // State.allocated when the first entry was added
}

// hashLongKey is State.hash for a string of at least minLongKey bytes.
func (s *State) hashLongKey(t *Table, key Value) (Value, uint32) {
	// A table further along a chain of metatables may still compare the bytes.
	s.Work(key.length() >> 8)
	address := stringAddress{&key.Bytes()[0], key.length()}
	entry, cached := s.longKeys.entries[address]
	if !cached {
		s.Work(key.length() >> 2)
		entry = longKey{hashString(key.str()), key}
		s.reserveLongKey(key.length())
	}
	if t != nil {
		if i := t.findString(entry.alias, entry.hash); i != noNode && t.nodes[i].key.ptr != entry.alias.ptr {
			entry.alias, cached = t.nodes[i].key, false
		}
	}
	if !cached {
		s.longKeys.entries[address] = entry
	}
	return entry.alias, entry.hash
}

// reserveLongKey makes room in the cache for a string of the given length. It
// clears the cache once the run has allocated half of what that holds, so hashing
// the live keys again costs at most twice the bytes allocated.
func (s *State) reserveLongKey(length int) {
	c := &s.longKeys
	if c.entries == nil || c.bytes > s.MemoryLimit || s.allocated-c.allocatedBefore > max(c.bytes/2, minLongKeyGarbage) {
		*c = longKeyCache{entries: map[stringAddress]longKey{}, allocatedBefore: s.allocated}
	}
	c.bytes += length
}
