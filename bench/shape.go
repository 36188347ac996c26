//go:build linux

package main

import (
	"math"
	"math/rand/v2"
	"strconv"
	"sync"

	"github.com/redstart-db/redstart/bench/load"
)

// A shape is the size of a data set: its keys, the members of each, and the bytes of a value.
//
// Requests visit every key once, in a scattered order, and then start another lap. On each lap a
// key gives another of its members. So within keys × members consecutive requests no member of a
// key comes twice, and a delete always finds what it names.
type shape struct {
	name                 string
	keys, members, value int
}

// letters is the buffer that values are sliced from.
var letters = sync.OnceValue(func() []byte { return load.Value(2<<20)(nil, 0, rand.New(rand.NewPCG(dataSeed, 0))) })

// scatter maps any n consecutive numbers onto [0, n), each far from the one before.
func scatter(i, n int) int { return load.Scattered(n)(i, nil) }

// mix is a number that looks random, below 2^31.
func mix(i int) int {
	x := uint64(i+1) * 0x9e3779b97f4a7c15
	return int((x ^ x>>32) * 0xd6e8feb86659fd93 >> 33)
}

// serial numbers all the repeats of all the requests.
func serial(at load.Position) int { return at.Request*at.Repeats + at.Repeat }

func (s shape) key(at load.Position) int { return scatter(serial(at), s.keys) }

// lap counts the members that the request's key has given before.
func (s shape) lap(at load.Position) int { return at.Request/s.keys*at.Repeats + at.Repeat }

func (s shape) member(at load.Position) int {
	return scatter(s.lap(at)+mix(at.Request%s.keys), s.members)
}

// span is how many members a range holds.
func (s shape) span() int { return min(s.members, 100) }

func (s shape) from(at load.Position) int { return s.member(at) % (s.members - s.span() + 1) }

// variables are what the templates of a data set may use.
func (s shape) variables() map[string]load.Variable {
	type index = func(load.Position) int
	number := func(n index) load.Variable {
		return func(dst []byte, at load.Position) []byte { return strconv.AppendInt(dst, int64(n(at)), 10) }
	}
	constant := func(n int) load.Variable { return number(func(load.Position) int { return n }) }
	name := func(prefix string, n index) load.Variable {
		return func(dst []byte, at load.Position) []byte {
			return load.AppendPadded(append(dst, prefix...), n(at), 16-len(prefix))
		}
	}
	plus := func(n index, more int) index { return func(at load.Position) int { return n(at) + more } }
	below := func(n int) index { return func(at load.Position) int { return mix(serial(at)) % n } }
	text := func(size int, n index) load.Variable {
		return func(dst []byte, at load.Position) []byte {
			return append(dst, letters()[mix(n(at))%(1<<20):][:size]...)
		}
	}
	// Geo members lie on a square grid, 111 m apart.
	side := int(math.Ceil(math.Sqrt(float64(s.members))))
	degrees := func(n index) load.Variable {
		return func(dst []byte, at load.Position) []byte { return load.AppendPadded(append(dst, "1."...), n(at), 3) }
	}
	return map[string]load.Variable{
		"key":    name("key:", s.key),
		"other":  name("oth:", s.key), // a second key of the data set
		"target": name("dst:", s.key), // a key that is not in it
		"unique": name("tmp:", serial),
		"nth":    name("mem:", serial),

		"member": name("mem:", s.member),
		"half":   name("mem:", plus(s.member, s.members/2)), // of which half are members
		"new":    name("new:", s.member),
		"item":   text(s.value, s.member), // a member as large as a value
		"index":  number(s.member),
		"id":     number(plus(s.member, 1)),
		"lap":    number(plus(s.lap, 1)),
		"fresh":  number(plus(serial, s.members+1)), // above every id so far
		"lon":    degrees(func(at load.Position) int { return s.member(at) % side }),
		"lat":    degrees(func(at load.Position) int { return s.member(at) / side }),

		"from":       number(s.from),
		"to":         number(plus(s.from, s.span()-1)),
		"frommember": name("mem:", s.from),
		"tomember":   name("mem:", plus(s.from, s.span()-1)),
		"span":       constant(s.span()),
		"members":    constant(s.members),
		"last":       constant(s.members - 1),

		"value":   text(s.value, serial),
		"own":     text(s.value, s.key), // a value that follows from the key
		"word":    text(16, serial),
		"score":   number(below(s.members)),
		"byte":    number(below(max(s.value-15, 1))),
		"bit":     number(below(max(s.value*8-63, 1))),
		"lastbit": constant(s.value*8 - 1),
		"cursor":  number(func(at load.Position) int { return mix(serial(at))<<1 | serial(at)&1 }),
		"future":  number(plus(below(million), 4_000_000_000)), // a Unix time in seconds
	}
}
