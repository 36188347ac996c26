package geo

import "math"

// Area is a circle or a box around a point.
type Area struct {
	centre Point
	cosine float64 // of the centre's latitude
	box    bool
	// In metres from the centre: to the sides, and to the farthest point.
	halfWidth, halfHeight, maxDistance float64
	// A point whose longitude differs by more is outside.
	span float64
}

// withSpan sets the area's span, unless it is too large or too near a pole.
//
// Between latitudes whose cosines are at least c, points x apart in longitude are
// at least 2c·sin(x/2) radii apart. For x up to 0.1, that is over 0.999cx.
func (a Area) withSpan() Area {
	minCosine := cos(min(radians(math.Abs(a.centre.Latitude))+a.halfHeight/earthRadius*1.001, math.Pi/2))
	a.span = a.halfWidth / earthRadius / minCosine * 1.002
	if !(0 < a.span && a.span < 0.1) {
		a.span = math.Inf(1)
	}
	a.span = a.span/degree + 1e-9
	return a
}

// Circle returns the area within a radius, which is in multiples of unit metres.
func Circle(centre Point, radius, unit float64) Area {
	radius *= unit
	return Area{centre, cos(radians(centre.Latitude)), false, radius, radius, radius, 0}.withSpan()
}

// Box returns the area whose sides have the given lengths, in multiples of unit metres.
func Box(centre Point, width, height, unit float64) Area {
	x, y := width/2, height/2
	return Area{centre, cos(radians(centre.Latitude)), true, x * unit, y * unit, math.Sqrt(float64(x*x)+float64(y*y)) * unit, 0}.withSpan()
}

// Contains reports whether p is in the area, and if so how many metres it is
// from the centre.
func (a *Area) Contains(p Point) (metres float64, ok bool) {
	if x := math.Abs(p.Longitude - a.centre.Longitude); min(x, 360-x) > a.span {
		return 0, false
	}
	if a.box {
		if meridianDistance(p, a.centre) > a.halfHeight || Distance(p, Point{a.centre.Longitude, p.Latitude}) > a.halfWidth {
			return 0, false
		}
		return distance(a.centre, a.cosine, p), true
	}
	// This skips the trigonometry for many points. The margin allows for its rounding.
	if meridianDistance(p, a.centre) > a.maxDistance*1.000001 {
		return 0, false
	}
	metres = distance(a.centre, a.cosine, p)
	return metres, metres <= a.maxDistance
}

// Cover yields ranges of scores, each [low, high), in which
// to look for the area's points: the centre's cell and those around it. Their
// size and order decide the order of an unsorted reply, and are Redis's.
func (a *Area) Cover(yield func(low, high float64) bool) {
	centre := cellOf(a.centre, a.depth())
	// At depth 1 the nine cells are the whole map.
	var skipped [3][3]bool
	if centre.depth > 1 {
		low, high := a.boundingBox()
		if centre.neighbor(0, 1).northEast().Latitude < high.Latitude || centre.neighbor(0, -1).southWest().Latitude > low.Latitude ||
			centre.neighbor(1, 0).northEast().Longitude < high.Longitude || centre.neighbor(-1, 0).southWest().Longitude > low.Longitude {
			centre = cellOf(a.centre, centre.depth-1)
		}
		skipped = centre.findOutside(low, high)
	}
	var last cell
	for i, d := range [...][2]int{{0, 0}, {0, 1}, {0, -1}, {1, 0}, {-1, 0}, {1, 1}, {-1, 1}, {1, -1}, {-1, -1}} {
		c := centre.neighbor(d[0], d[1])
		if skipped[d[0]+1][d[1]+1] || c == last {
			continue
		}
		if i > 0 {
			last = c
		}
		shift := 2 * (fullDepth - c.depth)
		if !yield(float64(c.code()<<shift), float64((c.code()+1)<<shift)) {
			return
		}
	}
}

// findOutside reports which of the cells around c lie outside the given corners.
func (c cell) findOutside(low, high Point) (outside [3][3]bool) {
	from, to := c.southWest(), c.northEast()
	columns := [3]bool{from.Longitude < low.Longitude, false, to.Longitude > high.Longitude}
	rows := [3]bool{from.Latitude < low.Latitude, false, to.Latitude > high.Latitude}
	for x, column := range columns {
		for y, row := range rows {
			outside[x][y] = c.depth > 1 && (column || row)
		}
	}
	return outside
}

// neighbor returns a neighbour, wrapping around the map.
func (c cell) neighbor(dx, dy int) cell {
	mask := uint32(1)<<c.depth - 1
	if dx != 0 {
		c.x = (c.x + uint32(dx)) & mask
	}
	if dy != 0 {
		c.y = (c.y + uint32(dy)) & mask
	}
	return c
}

// depth returns the depth of cells about as large as the area.
func (a *Area) depth() int {
	const halfEquator = 20037726.37
	if a.maxDistance == 0 {
		return fullDepth
	}
	depth := -1
	for maxDistance := a.maxDistance; maxDistance < halfEquator; maxDistance *= 2 {
		depth++
	}
	// Cells narrow towards the poles.
	for _, latitude := range [...]float64{66, 80} {
		if math.Abs(a.centre.Latitude) > latitude {
			depth--
		}
	}
	return min(max(depth, 1), fullDepth)
}

// boundingBox returns the south-west and north-east corners of a box around the area.
func (a *Area) boundingBox() (low, high Point) {
	c := a.centre
	height := a.halfHeight / earthRadius / degree
	poleward := c.Latitude + height
	if c.Latitude < 0 {
		poleward = c.Latitude - height
	}
	width := a.halfWidth / earthRadius / cos(radians(poleward)) / degree
	return Point{c.Longitude - width, c.Latitude - height}, Point{c.Longitude + width, c.Latitude + height}
}
