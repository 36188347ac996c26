package cmsgpack

import (
	"math"

	"github.com/redstart-db/redstart/internal/lua"
)

func unpackAll(s *lua.State, args lua.Args) lua.Value { return unpack(s, args, 0, 0) }

func unpackOne(s *lua.State, args lua.Args) lua.Value {
	return unpack(s, args, 1, s.OptInt32(args, 2, 0))
}

func unpackLimit(s *lua.State, args lua.Args) lua.Value {
	return unpack(s, args, s.CheckInt32(args, 2), s.OptInt32(args, 3, 0))
}

// unpack returns up to limit values from an offset, preceded by the offset to resume from, or
// -1 at the end. With neither limit nor offset it returns just the values.
func unpack(s *lua.State, args lua.Args, limit, offset int) lua.Value {
	data := s.CheckString(args, 1)
	switch {
	case offset < 0 || limit < 0:
		s.Errorf("Invalid request to unpack with offset of %d and limit of %d.", offset, len(data))
	case offset > len(data):
		s.Errorf("Start offset %d greater than input length %d.", offset, len(data))
	}
	d := decoder{s, data[offset:]}
	everything, n := limit == 0 && offset == 0, 0
	for ; d.rest != "" && (everything || n < limit); n++ {
		s.Push(d.value())
	}
	if everything {
		return s.Pushed(n)
	}
	next := len(data) - len(d.rest)
	if d.rest == "" {
		next = -1
	}
	s.Push(lua.Int(next))
	results := s.Top(n + 1)
	copy(results[1:], results)
	results[0] = lua.Int(next)
	return s.Pushed(n + 1)
}

// decoder keeps unfinished tables on the Lua stack, whose size bounds its depth.
type decoder struct {
	s    *lua.State
	rest string
}

func (d *decoder) take(n int) string {
	if n > len(d.rest) {
		d.s.Errorf("Missing bytes in input.")
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) unsigned(size int) (n uint64) {
	field := d.take(size)
	for i := range len(field) {
		n = n<<8 | uint64(field[i])
	}
	return n
}

func (d *decoder) value() lua.Value {
	format := d.take(1)[0]
	d.s.CheckStack(1, "too many return values at once; use unpack_one or unpack_limit instead.")
	d.s.Work(2)
	switch {
	case format < fixMap || format >= negative:
		return lua.Int(int(int8(format)))
	case format < fixArray:
		return d.table(int(format - fixMap))
	case format < fixString:
		return d.array(int(format - fixArray))
	case format < null:
		return d.s.NewString(d.take(int(format - fixString)))
	case format == null:
		return lua.Nil()
	case format == boolFalse || format == boolTrue:
		return lua.Bool(format == boolTrue)
	case format == real32:
		return lua.Number(float64(math.Float32frombits(uint32(d.unsigned(4)))))
	case format == real64:
		return lua.Number(math.Float64frombits(d.unsigned(8)))
	case format-unsigned8 < 4:
		// The widest is read as signed, as the C library does.
		return lua.Number(float64(int64(d.unsigned(1 << (format - unsigned8)))))
	case format-signed8 < 4:
		size := 1 << (format - signed8)
		return lua.Number(float64(int64(d.unsigned(size)) << (64 - 8*size) >> (64 - 8*size)))
	case format-string8 < 3:
		return d.s.NewString(d.take(int(d.unsigned(1 << (format - string8)))))
	case format-array16 < 2:
		return d.array(int(d.unsigned(2 << (format - array16))))
	case format-map16 < 2:
		return d.table(int(d.unsigned(2 << (format - map16))))
	}
	return d.s.Errorf("Bad data format in input.")
}

// array stores its items in turn, nils too, which decides where '#' finds a border.
func (d *decoder) array(n int) lua.Value {
	t := d.s.NewTable(0, 0)
	d.s.Push(t.Value())
	d.s.CheckStack(1, "in function mp_decode_to_lua_array")
	for i := range n {
		d.s.Push(lua.Int(i + 1))
		d.s.SetAt(t, i+1, d.value())
		d.s.Pop()
	}
	return d.s.Pop()
}

func (d *decoder) table(n int) lua.Value {
	t := d.s.NewTable(0, 0)
	d.s.Push(t.Value())
	for range n {
		d.s.Push(d.value())
		value := d.value()
		d.s.Set(t, d.s.Pop(), value)
	}
	return d.s.Pop()
}
