package stream

// Policy is how deleting an entry treats the groups' references to it.
type Policy uint8

// The policies.
const (
	KeepRefs   Policy = iota // it stays in their pending lists
	DeleteRefs               // it leaves their pending lists
	OnlyAcked                // it is not removed until all have read and acknowledged it
)

// Trim says which of the oldest entries to remove.
type Trim struct {
	// Entries are removed while there are more than MaxLen, or with ByID, if they are
	// before MinID.
	MaxLen int64
	MinID  ID
	ByID   bool
	// Approximate, with KeepRefs, keeps a chunk unless all of it is to be removed.
	Approximate bool
	Policy      Policy
	// Limit, unless it is zero, keeps a chunk whose removal could exceed that many entries.
	Limit int64

	// Reached is set by trimming, to the ID up to which it removed what it could.
	Reached ID
}

// shouldRemove reports whether t requires the removal of n more entries, up to id.
func (t *Trim) shouldRemove(s *Stream, n uint16, id ID) bool {
	if t.ByID {
		return id.Less(t.MinID)
	}
	return int64(s.length-int(n)) >= t.MaxLen
}

// Trim removes entries and returns how many. It calls edit before the first. As
// in Redis it ends with the first chunk that is not to be removed entirely, even if
// OnlyAcked has then left more than MaxLen.
func (s *Stream) Trim(t *Trim, edit func()) int {
	if s.hasEmptyTail() && t.ByID && s.tail.last.Less(t.MinID) {
		s.dropChunk(&s.tail)
	}
	before, bound := s.length, MaxID
	if t.Policy == OnlyAcked {
		bound = s.readByAll()
	}
	editOnce := func() {
		if s.length == before {
			edit()
		}
	}
	for c := s.chunkFrom(ID{}); c != nil && t.shouldRemove(s, 1, c.base) && !bound.Less(c.base); {
		isWholeChunk, last := t.shouldRemove(s, c.live, c.last), c.last
		if t.Approximate && t.Policy == KeepRefs && !isWholeChunk || t.Limit > 0 && int64(before-s.length+int(c.live)) > t.Limit {
			break
		}
		if isWholeChunk && (t.Policy == KeepRefs || s.groups.count == 0) {
			editOnce()
			s.dropChunk(c)
			t.Reached = last
		} else {
			s.trimChunk(c, t, editOnce)
		}
		c = s.chunkAfter(last)
		if !isWholeChunk {
			break
		}
	}
	return before - s.length
}

func (s *Stream) trimChunk(c *chunk, t *Trim, editOnce func()) {
	header := entryHeader{end: int(c.start)}
	for c.seek(c.bytes(&s.allocator), header.end, ID{}, &header) && t.shouldRemove(s, 1, header.id) {
		if t.Policy == OnlyAcked && s.IsReferenced(header.id) {
			continue
		}
		editOnce()
		if t.Policy == DeleteRefs {
			s.AckAll(header.id)
		}
		c = s.editChunk(c)
		c.delete(&s.allocator, header)
		s.length--
		t.Reached = header.id
	}
	switch {
	case c.live > 0:
	case s.length == 0 && t.ByID && !c.last.Less(t.MinID):
		// Redis keeps filling this node, which determines where all later ones end.
		c.start = c.end
	default:
		s.dropChunk(c)
	}
}
