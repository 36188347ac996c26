package geo

import (
	"cmp"
	"math/bits"
	"slices"
)

// Match is a member that a search found.
type Match struct {
	Member        []byte
	Score         float64
	Distance      float64
	originalIndex int
}

// Sort puts the count nearest matches first, in order, or else the farthest.
//
// Members often share a position, and count may select only some of them, so ties are ordered
// as in Redis: a full sort is stable, and a partial one is Bentley and McIlroy's quicksort
// ("Engineering a Sort Function", 1993).
func Sort(matches []Match, count int, descending bool) {
	order := ordering(1)
	if descending {
		order = -1
	}
	if count >= len(matches) {
		order.sortStably(matches)
		return
	}
	order.sortPartially(matches, count, 4*bits.Len(uint(len(matches))))
}

// ordering is 1 for ascending distances and -1 for descending ones.
type ordering int

func (o ordering) compare(a, b Match) int { return int(o) * cmp.Compare(a.Distance, b.Distance) }

// sortStably is much quicker than the library's stable sort, which works in place.
func (o ordering) sortStably(list []Match) {
	for i := range list {
		list[i].originalIndex = i
	}
	slices.SortFunc(list, func(a, b Match) int {
		switch {
		case a.Distance < b.Distance:
			return -int(o)
		case a.Distance > b.Distance:
			return int(o)
		}
		return a.originalIndex - b.originalIndex
	})
}

// sortPartially falls back to a full sort after depth levels, to avoid quadratic time.
func (o ordering) sortPartially(list []Match, count, depth int) {
	if count <= 0 {
		return
	}
	if len(list) < 7 || depth == 0 {
		o.sortStably(list)
		return
	}
	less, greater := o.partition(list)
	o.sortPartially(list[:less], count, depth-1)
	o.sortPartially(list[len(list)-greater:], count-(len(list)-greater), depth-1)
}

func (o ordering) pivot(list []Match) int {
	before := func(i, j int) bool { return o.compare(list[i], list[j]) < 0 }
	median := func(a, b, c int) int {
		switch ab := before(a, b); {
		case ab && before(b, c), !ab && before(c, b):
			return b
		case ab == before(a, c):
			return c
		}
		return a
	}
	first, middle, last := 0, len(list)/2, len(list)-1
	if len(list) == 7 {
		return middle
	}
	d := len(list) / 8
	if len(list) > 40 {
		first, middle, last = median(0, d, 2*d), median(middle-d, middle, middle+d), median(last-2*d, last-d, last)
	}
	return median(first, middle, last)
}

// partition moves what is less than a pivot to the front and what is greater to
// the back, and returns both counts. Equal elements collect at both ends meanwhile.
func (o ordering) partition(list []Match) (less, greater int) {
	swap := func(i, j, n int) {
		for k := range n {
			list[i+k], list[j+k] = list[j+k], list[i+k]
		}
	}
	swap(0, o.pivot(list), 1)
	a, b, c, d := 1, 1, len(list)-1, len(list)-1
	for {
		for ; b <= c && o.compare(list[b], list[0]) <= 0; b++ {
			if list[b].Distance == list[0].Distance {
				swap(a, b, 1)
				a++
			}
		}
		for ; b <= c && o.compare(list[c], list[0]) >= 0; c-- {
			if list[c].Distance == list[0].Distance {
				swap(c, d, 1)
				d--
			}
		}
		if b > c {
			break
		}
		swap(b, c, 1)
		b, c = b+1, c-1
	}
	less, greater = b-a, d-c
	n := min(a, less)
	swap(0, b-n, n)
	n = min(greater, len(list)-1-d)
	swap(b, len(list)-n, n)
	return less, greater
}
