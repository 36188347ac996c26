package resp

import (
	"math"
	"math/big"
	"math/bits"
	"sync"
)

// Redis prints doubles with Loitsch's Grisu2. Its digits always read back to
// the same double, but now and then they are not the shortest or nearest ones
// that strconv finds, so equal replies need the same algorithm.

// wideFloat is mant * 2^exp.
type wideFloat struct {
	mant uint64
	exp  int
}

const (
	firstPower = -348
	powerStep  = 8
)

// powersOfTen holds 10^(firstPower + i*powerStep), rounded to 64 bits.
var powersOfTen = sync.OnceValue(func() *[87]wideFloat {
	var table [87]wideFloat
	for i := range table {
		n := int64(firstPower + i*powerStep)
		power := new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(max(n, -n)), nil))
		if n < 0 {
			power.Inv(power)
		}
		f := new(big.Float).SetPrec(64).SetRat(power)
		exp := f.MantExp(nil) - 64
		mant, _ := f.SetMantExp(f, -exp).Uint64()
		table[i] = wideFloat{mant, exp}
	}
	return &table
})

func mulRounded(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return hi + lo>>63
}

// scaleFor picks the power of ten that brings a number with binary exponent
// exp to between 32 and 60 fractional bits.
func scaleFor(exp int) (power wideFloat, decimal int) {
	table := powersOfTen()
	i := (int(float64(-(exp+len(table)))*(math.Ln2/math.Ln10)) - firstPower) / powerStep
	for exp+table[i].exp+64 < -60 {
		i++
	}
	for exp+table[i].exp+64 > -32 {
		i--
	}
	return table[i], firstPower + i*powerStep
}

// grisu2 appends digits such that digits * 10^scale identifies f > 0.
func grisu2(digits []byte, f float64) (_ []byte, scale int) {
	const hidden = 1 << 52
	mant, exp := math.Float64bits(f)%hidden, int(math.Float64bits(f)>>52)
	if exp > 0 {
		mant += hidden
	}
	exp = max(exp, 1) - 1075

	// The midpoints to f's neighbours bound the numbers that read back as f.
	shift := bits.LeadingZeros64(mant)
	mant, exp = mant<<shift, exp-shift
	above := uint64(1) << (shift - 1)
	below := above
	if shift == 11 && mant == 1<<63 {
		below /= 2
	}
	power, decimal := scaleFor(exp)
	upper := mulRounded(mant+above, power.mant) - 1
	width := upper - mulRounded(mant-below, power.mant) - 1
	distance := upper - mulRounded(mant, power.mant)

	point := uint(-(exp + power.exp + 64))
	whole, fraction := upper>>point, upper%(1<<point)
	scale = 10 - decimal
	for unit := uint64(1e9); unit > 0; unit /= 10 {
		if digit := whole / unit; digit > 0 || len(digits) > 0 {
			digits = append(digits, '0'+byte(digit))
		}
		whole, scale = whole%unit, scale-1
		if rest := whole<<point + fraction; rest <= width {
			return roundTowards(digits, width, rest, unit<<point, distance), scale
		}
	}
	for {
		fraction, width, distance, scale = fraction*10, width*10, distance*10, scale-1
		if digit := fraction >> point; digit > 0 || len(digits) > 0 {
			digits = append(digits, '0'+byte(digit))
		}
		fraction %= 1 << point
		if fraction < width {
			return roundTowards(digits, width, fraction, 1<<point, distance), scale
		}
	}
}

// roundTowards lowers the last digit while that brings the number, which is
// rest below the upper bound, closer to the one that is distance below it.
func roundTowards(digits []byte, width, rest, unit, distance uint64) []byte {
	for rest < distance && width-rest >= unit &&
		(rest+unit < distance || distance-rest > rest+unit-distance) {
		digits[len(digits)-1]--
		rest += unit
	}
	return digits
}
