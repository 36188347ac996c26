// Package geo is the geometry of the GEO commands: positions as sorted-set
// scores, distances on a sphere, and the ranges of scores that cover an area.
//
// Results are the same bits on every processor. Go may fuse a product with a
// sum unless a conversion rounds it first, so such products are wrapped in
// float64(), and the trigonometry is the package's own.
package geo

import "math"

const (
	// The limits of the Web Mercator projection, in degrees.
	maxLongitude = 180.0
	maxLatitude  = 85.05112878

	earthRadius = 6372797.560856 // in metres
	degree      = float64(math.Pi) / 180

	// fullDepth is how many bits of each coordinate a score holds.
	fullDepth = 26
)

// Point is a position, in degrees.
type Point struct{ Longitude, Latitude float64 }

// Valid reports whether p can be stored.
func (p Point) Valid() bool {
	return math.Abs(p.Longitude) <= maxLongitude && math.Abs(p.Latitude) <= maxLatitude
}

// cell is one of the 2^depth by 2^depth parts of the map. A point on the map's
// eastern or northern edge is in a cell just beyond it.
type cell struct {
	x, y  uint32
	depth int
}

func indexOf(degrees, limit float64, depth int) uint32 {
	return uint32((degrees + limit) / (2 * limit) * float64(uint64(1)<<depth))
}

// edgeOf returns where the cells with an index begin.
func edgeOf(index uint32, limit float64, depth int) float64 {
	return float64(float64(index)/float64(uint64(1)<<depth)*(2*limit)) - limit
}

func cellOf(p Point, depth int) cell {
	return cell{indexOf(p.Longitude, maxLongitude, depth), indexOf(p.Latitude, maxLatitude, depth), depth}
}

func (c cell) southWest() Point {
	return Point{edgeOf(c.x, maxLongitude, c.depth), edgeOf(c.y, maxLatitude, c.depth)}
}

func (c cell) northEast() Point { return cell{c.x + 1, c.y + 1, c.depth}.southWest() }

// code interleaves the bits of the indexes.
func (c cell) code() uint64 { return interleave(c.x)<<1 | interleave(c.y) }

// interleave moves bit i to bit 2i.
func interleave(index uint32) uint64 {
	b := uint64(index)
	b = (b | b<<16) & 0x0000ffff0000ffff
	b = (b | b<<8) & 0x00ff00ff00ff00ff
	b = (b | b<<4) & 0x0f0f0f0f0f0f0f0f
	b = (b | b<<2) & 0x3333333333333333
	return (b | b<<1) & 0x5555555555555555
}

// deinterleave moves bit 2i to bit i.
func deinterleave(b uint64) uint32 {
	b &= 0x5555555555555555
	b = (b | b>>1) & 0x3333333333333333
	b = (b | b>>2) & 0x0f0f0f0f0f0f0f0f
	b = (b | b>>4) & 0x00ff00ff00ff00ff
	b = (b | b>>8) & 0x0000ffff0000ffff
	return uint32(b | b>>16)
}

// Score returns the score that encodes a valid point.
func (p Point) Score() float64 { return float64(cellOf(p, fullDepth).code()) }

// codeOf truncates any score to an integer. Go leaves the result to the
// processor when it is out of range; this is what Redis gets on x86-64.
func codeOf(score float64) uint64 {
	switch {
	case score >= 1<<64:
		return 0
	case score >= 0:
		return uint64(score)
	}
	return uint64(int64(max(score, math.MinInt64)))
}

// FromScore returns the centre of the cell that a score encodes.
func FromScore(score float64) Point {
	code := codeOf(score)
	c := cell{deinterleave(code >> 1), deinterleave(code), fullDepth}
	low, high := c.southWest(), c.northEast()
	return Point{
		min((low.Longitude+high.Longitude)/2, maxLongitude),
		min((low.Latitude+high.Latitude)/2, maxLatitude),
	}
}

// Geohash returns the standard geohash of a valid point, whose latitudes reach
// the poles. A score has only the bits for ten characters; the last is 0.
func (p Point) Geohash() (text [11]byte) {
	const alphabet = "0123456789bcdefghjkmnpqrstuvwxyz"
	code := cell{x: indexOf(p.Longitude, maxLongitude, fullDepth), y: indexOf(p.Latitude, 90, fullDepth)}.code()
	for i := range 10 {
		text[i] = alphabet[code>>(2*fullDepth-5*(i+1))%32]
	}
	text[10] = '0'
	return text
}

func radians(degrees float64) float64 { return float64(degrees * degree) }

// Distance returns the metres between two points, by the haversine formula.
func Distance(a, b Point) float64 { return distance(a, cos(radians(a.Latitude)), b) }

// distance is Distance given the cosine of a's latitude.
func distance(a Point, cosine float64, b Point) float64 {
	across := sin((radians(b.Longitude) - radians(a.Longitude)) / 2)
	if across == 0 {
		return meridianDistance(a, b)
	}
	along := sin((radians(b.Latitude) - radians(a.Latitude)) / 2)
	haversine := float64(along*along) + float64(cosine*cos(radians(b.Latitude))*across*across)
	return 2 * earthRadius * asin(math.Sqrt(min(haversine, 1)))
}

// meridianDistance returns the metres between the latitudes of two points.
func meridianDistance(a, b Point) float64 {
	return earthRadius * math.Abs(radians(b.Latitude)-radians(a.Latitude))
}
