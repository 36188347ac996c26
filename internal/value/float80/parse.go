package float80

import (
	"bytes"
	"encoding/binary"
	"math/big"
	"math/bits"
)

const (
	// maxText is the length from which Redis refuses to read a number.
	maxText = 5120
	// maxPow5 is the largest power of five that fits in 64 bits.
	maxPow5 = 27
	// maxDigits is the number of decimal digits that always fit in 128 bits.
	maxDigits = 38
	// maxExponent is where reading an exponent saturates: no number of
	// maxText digits is in range beyond it, in either base.
	maxExponent = 1 << 16
)

var pow5 = func() (p [maxPow5 + 1]uint64) {
	p[0] = 1
	for i := 1; i < len(p); i++ {
		p[i] = p[i-1] * 5
	}
	return p
}()

// Parse reads a number as Redis does: decimal or hexadecimal in C's notation,
// or "inf" or "infinity". It refuses NaN, spaces, and numbers that overflow or
// that underflow to zero.
func Parse(text []byte) (Float, bool) {
	if len(text) >= maxText {
		return Float{}, false
	}
	text, neg := cutSign(text)
	n, ok := scan(text)
	if !ok {
		if bytes.EqualFold(text, []byte("inf")) || bytes.EqualFold(text, []byte("infinity")) {
			return inf(neg), true
		}
		return Float{}, false
	}
	m, exp, ok := n.scaleSmall()
	if !ok {
		m, exp = n.scaleBig()
	}
	x := round(neg, m, exp)
	if x.IsInf() || x.mant == 0 && m != (uint128{}) {
		return Float{}, false
	}
	return x, true
}

// A numeral is the number whole.fraction, in base 10 times 10^exp or in base
// 16 times 2^exp.
type numeral struct {
	whole, fraction []byte
	base, exp       int
}

func scan(text []byte) (numeral, bool) {
	n, marker := numeral{base: 10}, byte('e')
	if len(text) > 2 && text[0] == '0' && lower(text[1]) == 'x' {
		n.base, marker, text = 16, 'p', text[2:]
	}
	n.whole, text = cutDigits(text, n.base)
	if len(text) > 0 && text[0] == '.' {
		n.fraction, text = cutDigits(text[1:], n.base)
	}
	if len(text) > 0 && lower(text[0]) == marker {
		unsigned, neg := cutSign(text[1:])
		var digits []byte
		digits, text = cutDigits(unsigned, 10)
		if len(digits) == 0 {
			return n, false
		}
		for _, c := range digits {
			n.exp = min(n.exp*10+int(c-'0'), maxExponent)
		}
		if neg {
			n.exp = -n.exp
		}
	}
	return n, len(text) == 0 && len(n.whole)+len(n.fraction) > 0
}

func lower(letter byte) byte { return letter | 0x20 }

func cutSign(text []byte) (rest []byte, neg bool) {
	if len(text) > 0 && (text[0] == '+' || text[0] == '-') {
		return text[1:], text[0] == '-'
	}
	return text, false
}

func cutDigits(text []byte, base int) (digits, rest []byte) {
	for i, c := range text {
		if c-'0' > 9 && (base != 16 || lower(c)-'a' > 5) {
			return text[:i], text[i:]
		}
	}
	return text, nil
}

// scaleSmall returns n as m × 2^exp, ready for round, if machine words suffice.
func (n *numeral) scaleSmall() (m uint128, exp int, ok bool) {
	exp = n.exp - len(n.fraction)
	if n.base != 10 || len(n.whole)+len(n.fraction) > maxDigits || exp < -maxPow5 || exp > maxPow5 {
		return m, 0, false
	}
	m = m.appendDigits(n.whole).appendDigits(n.fraction)
	switch {
	case exp == 0 || m == uint128{}:
		return m, 0, true
	case exp < 0:
		q, scale := m.divide(pow5[-exp])
		return q, scale + exp, true
	case m.hi == 0:
		m.hi, m.lo = bits.Mul64(m.lo, pow5[exp])
		return m, exp, true
	}
	return m, 0, false
}

func (u uint128) appendDigits(digits []byte) uint128 {
	for _, c := range digits {
		hi, lo := bits.Mul64(u.lo, 10)
		lo, carry := bits.Add64(lo, uint64(c-'0'), 0)
		u = uint128{u.hi*10 + hi + carry, lo}
	}
	return u
}

// divide returns u/d as q × 2^exp, ready for round. u is below 2^127.
func (u uint128) divide(d uint64) (q uint128, exp int) {
	// With the dividend one bit shorter than the divisor, the quotient fits.
	up, down := u.leadingZeros()-1, bits.LeadingZeros64(d)
	u, d = u.shl(up), d<<down
	var rem uint64
	q.hi, rem = bits.Div64(u.hi, u.lo, d)
	q.lo, rem = bits.Div64(rem, 0, d)
	if rem != 0 {
		q.lo |= 1
	}
	return q, down - int(up) - 64
}

// scaleBig is scaleSmall for any numeral.
func (n *numeral) scaleBig() (m uint128, exp int) {
	num, _ := new(big.Int).SetString(string(n.whole)+string(n.fraction), n.base) // scan checked the digits
	den := big.NewInt(1)
	if n.base == 16 {
		exp = n.exp - 4*len(n.fraction)
	} else {
		exp = n.exp - len(n.fraction)
		if power := new(big.Int).Exp(big.NewInt(5), big.NewInt(int64(max(exp, -exp))), nil); exp < 0 {
			den = power
		} else {
			num.Mul(num, power)
		}
	}
	shift := 127 - num.BitLen() + den.BitLen() // for a quotient of 127 or 128 bits
	num.Lsh(num, uint(max(shift, 0)))
	den.Lsh(den, uint(max(-shift, 0)))
	q, rem := num.QuoRem(num, den, new(big.Int))
	var words [16]byte
	q.FillBytes(words[:])
	m = uint128{binary.BigEndian.Uint64(words[:8]), binary.BigEndian.Uint64(words[8:])}
	if rem.Sign() != 0 {
		m.lo |= 1
	}
	return m, exp - shift
}
