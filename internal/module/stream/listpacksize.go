package stream

import (
	"math/bits"

	"github.com/redstart-db/redstart/internal/network/resp"
)

// Approximate trimming removes whole chunks, so where chunks end is visible to clients. To end
// them where Redis ends its nodes, a chunk tracks listpackSize: the size that it would have as
// a node in an RDB file.

// Chunks stay bounded even if the settings lift both limits.
const (
	maxChunkListpackSize = 1 << 20
	maxChunkEntries      = 1 << 14
)

// isFull reports whether an entry of these fields belongs in a new chunk.
func (c *chunk) isFull(m *allocator, fields [][]byte) bool {
	config := m.heap.Config
	if int(c.total) >= clampSetting(config.StreamNodeMaxEntries, maxChunkEntries) {
		return true
	}
	listpackSize := int(c.listpackSize + measureInt(int64(c.live)) + measureInt(int64(c.total-c.live)))
	for _, s := range fields {
		listpackSize += len(s)
	}
	return listpackSize >= clampSetting(config.StreamNodeMaxBytes, maxChunkListpackSize)
}

func clampSetting(setting, limit int) int {
	if setting <= 0 || setting > limit {
		return limit
	}
	return setting
}

// measureNames returns the listpack size of a chunk without entries or their counts.
func measureNames(fields [][]byte) uint32 {
	const frame = 7
	return frame + measureInt(int64(len(fields)/2)) + measureStrings(fields, 2) + measureInt(0)
}

// measureEntry returns the listpack size of an entry that stores every step'th string.
func (c *chunk) measureEntry(id ID, strings [][]byte, step int) uint32 {
	listpackSize := measureInt(0) + measureInt(int64(id.Ms-c.base.Ms)) + measureInt(int64(id.Seq-c.base.Seq))
	elements := 3 + (len(strings)+1)/2
	if step == 1 {
		listpackSize += measureInt(int64(len(strings) / 2))
		elements = 4 + len(strings)
	}
	return listpackSize + measureStrings(strings, step) + measureInt(int64(elements))
}

func measureStrings(strings [][]byte, step int) (listpackSize uint32) {
	for i := 0; i < len(strings); i += step {
		size := len(strings[i])
		switch n, isInt := resp.ParseInt(strings[i]); {
		case isInt:
			listpackSize += measureInt(n)
			continue
		case size < 1<<6:
			size++
		case size < 1<<12:
			size += 2
		default:
			size += 5
		}
		listpackSize += uint32(size + uvarintSize(uint64(size)))
	}
	return listpackSize
}

func measureInt(n int64) uint32 {
	if uint64(n) < 1<<7 {
		return 2
	}
	switch width := bits.Len64(uint64(n^n>>63)) + 1; {
	case width <= 13:
		return 3
	case width <= 32:
		return uint32(width+7)/8 + 2
	}
	return 10
}
