package glob

// Backtracking to the last star costs the length of a segment (the tokens between two stars)
// at every offset of the text. A long segment is instead searched at all offsets at once, with
// a bit for each token: the shift-and algorithm.

// longSegment is the number of tokens that must match before a mismatch switches to shift-and.
const longSegment = 256

// findSegment returns the first offset, from t on, at which the segment at p may match, or
// len(text) if there is none. Afterwards match backtracks to that star only to fail.
func findSegment[P, T string | []byte](pattern P, p int, text T, t int, fold bool) int {
	n, end := 0, p
	for ; end < len(pattern) && pattern[end] != '*'; n++ {
		end, _ = matchToken(pattern, end, 0, fold)
	}
	if end == len(pattern) { // it must end with the text
		if last := len(text) - n; last >= t {
			return last
		}
		return len(text)
	}
	// accepts[b] has a bit for each token that matches b, and matched one for each
	// prefix of the segment that ends here.
	var accepts [256][]uint64
	matched := make([]uint64, (n+63)/64)
	for ; t < len(text); t++ {
		b := text[t]
		if accepts[b] == nil {
			accepts[b] = make([]uint64, len(matched))
			for i, at := 0, p; i < n; i++ {
				var ok bool
				if at, ok = matchToken(pattern, at, b, fold); ok {
					accepts[b][i/64] |= 1 << (i % 64)
				}
			}
		}
		carry := uint64(1)
		for i, word := range matched {
			matched[i], carry = (word<<1|carry)&accepts[b][i], word>>63
		}
		if matched[(n-1)/64]>>((n-1)%64)&1 != 0 {
			return t + 1 - n
		}
	}
	return len(text)
}
