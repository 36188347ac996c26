package hyperloglog

import (
	"encoding/binary"

	"github.com/redstart-db/redstart/internal/value"
)

// Union is the highest rank of each register among some sketches. The zero value
// is the union of none.
type Union struct {
	words [registers / 8]uint64 // a byte for each register, low bytes first
	dense bool                  // one of the sketches was
	// sparse is the histogram, less all the registers at rank zero, until dense is set.
	sparse histogram
}

// Add merges a sketch into the union. After an error the union is invalid.
func (u *Union) Add(b []byte) error {
	if Dense(b) {
		u.addDense(b)
		return nil
	}
	return eachRun(b, func(first, length int, rank byte) {
		for i := first; rank > 0 && i < first+length; i++ {
			u.raise(i, rank)
		}
	})
}

func (u *Union) rank(index int) byte { return byte(u.words[index/8] >> (index & 7 * 8)) }

func (u *Union) raise(index int, rank byte) {
	if old := u.rank(index); rank > old {
		u.words[index/8] ^= uint64(old^rank) << (index & 7 * 8)
		u.sparse[old]--
		u.sparse[rank]++
	}
}

func (u *Union) addDense(b []byte) {
	u.dense = true
	raiseAll(&u.words, (*[denseSize]byte)(b))
}

// raiseAllPortable works on eight registers at a time, which are six bytes.
func raiseAllPortable(words *[registers / 8]uint64, packed *[denseSize]byte) {
	const topBits = 0x8080808080808080
	for i := range words {
		w := binary.LittleEndian.Uint64(packed[headerSize-2+6*i:]) >> 16
		w = w&0xffffff | w>>24<<32
		w = w&0x00000fff00000fff | w&0x00fff00000fff000<<4
		w = w&0x003f003f003f003f | w&0x0fc00fc00fc00fc0<<2
		// A byte of the difference keeps its top bit where w is at least the old.
		difference := (w | topBits) - words[i]
		higher := difference & topBits
		words[i] += difference & (higher - higher>>7)
	}
}

func (u *Union) storeDense(c value.Cell) {
	b := c.Splice(headerSize, len(c.Bytes())-headerSize, denseSize-headerSize)
	b[encodingOffset] = dense
	packAll((*[denseSize]byte)(b), &u.words)
}

func packAllPortable(packed *[denseSize]byte, words *[registers / 8]uint64) {
	for i, w := range words {
		w = w&0x003f003f003f003f | w&0x3f003f003f003f00>>2
		w = w&0x00000fff00000fff | w&0x0fff00000fff0000>>4
		w = w&0xffffff | w>>32<<24
		binary.LittleEndian.PutUint32(packed[headerSize+6*i:], uint32(w))
		binary.LittleEndian.PutUint16(packed[headerSize+6*i+4:], uint16(w>>32))
	}
}

// Store raises a sketch, which was added to the union, to the union.
func (u *Union) Store(c value.Cell, maxSparse int) (err error) {
	c.Edit()
	from, isDense := cursor{offset: headerSize}, u.dense
	for i := 0; i < registers && !isDense && err == nil; i++ {
		if u.words[i/8] == 0 {
			i |= 7
		} else if rank := u.rank(i); rank > 0 {
			_, err = raiseSparse(c, &from, i, rank, maxSparse)
			isDense = Dense(c.Bytes())
		}
	}
	if isDense {
		u.storeDense(c)
	}
	c.Bytes()[headerSize-1] |= staleBit
	return err
}

// Estimate returns the number of distinct elements in all the sketches.
func (u *Union) Estimate() int64 {
	h := u.histogram()
	return h.estimate()
}

func (u *Union) histogram() histogram {
	if u.dense {
		return countRanks(&u.words)
	}
	h := u.sparse
	h[0] += registers
	return h
}

func countRanksPortable(words *[registers / 8]uint64) (h histogram) {
	// Neighbours are often equal, and increments of one counter cannot overlap.
	var lanes [8][len(h)]uint16
	for _, w := range words {
		lanes[0][w&63]++
		lanes[1][w>>8&63]++
		lanes[2][w>>16&63]++
		lanes[3][w>>24&63]++
		lanes[4][w>>32&63]++
		lanes[5][w>>40&63]++
		lanes[6][w>>48&63]++
		lanes[7][w>>56&63]++
	}
	for i := range lanes {
		for rank, n := range &lanes[i] {
			h[rank] += int(n)
		}
	}
	return h
}
