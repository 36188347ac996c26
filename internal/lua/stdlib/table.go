package stdlib

import "github.com/redstart-db/redstart/internal/lua"

func openTable(s *lua.State) {
	s.NewLibrary("table", lua.Exports{
		"concat": concat, "foreach": foreach, "foreachi": foreachi, "getn": getn, "insert": insert,
		"maxn": maxn, "remove": remove, "setn": setn, "sort": sort,
	})
}

func concat(s *lua.State, args lua.Args) lua.Value {
	separator, t := s.OptString(args, 2, ""), s.CheckTable(args, 1)
	first, last := s.OptInt32(args, 3, 1), s.OptInt32(args, 4, t.Len())
	b := s.Buffer()
	for i := first; i <= last; i++ {
		v := t.At(i)
		if !v.IsText() {
			s.Errorf("invalid value (%s) at index %d in table for 'concat'", v.Type(), i)
		}
		b = v.AppendText(s.Grow(b, len(v.Str())+len(separator)+lua.MaxNumberText))
		if i < last {
			b = append(b, separator...)
		}
		s.Work(1)
	}
	return s.Finish(b)
}

func foreach(s *lua.State, args lua.Args) lua.Value {
	t, fn := s.CheckTable(args, 1), s.CheckFunction(args, 2)
	for key, value := s.Next(t, lua.Nil()); !key.IsNil(); key, value = s.Next(t, key) {
		if result := s.Call(fn, key, value); !result.IsNil() {
			return result
		}
	}
	return lua.None()
}

func foreachi(s *lua.State, args lua.Args) lua.Value {
	t, fn := s.CheckTable(args, 1), s.CheckFunction(args, 2)
	for i := range t.Len() {
		if result := s.Call(fn, lua.Int(i+1), t.At(i+1)); !result.IsNil() {
			return result
		}
	}
	return lua.None()
}

func getn(s *lua.State, args lua.Args) lua.Value { return lua.Int(s.CheckTable(args, 1).Len()) }

func setn(s *lua.State, args lua.Args) lua.Value {
	s.CheckTable(args, 1)
	return s.Errorf("'setn' is obsolete")
}

func maxn(s *lua.State, args lua.Args) lua.Value {
	t, maximum := s.CheckTable(args, 1), 0.0
	s.Work(t.Slots())
	for key := range t.All {
		if key.Float() > maximum {
			maximum = key.Float()
		}
	}
	return lua.Number(maximum)
}

func insert(s *lua.State, args lua.Args) lua.Value {
	t := s.CheckTable(args, 1)
	position := t.Len() + 1
	switch len(args) {
	case 2:
	case 3:
		end := position
		position = s.CheckInt32(args, 2)
		for i := end; i > position; i-- {
			if items := t.Items(); position >= 1 && i <= len(items) {
				move(s, t, items[position:i], items[position-1:])
				break
			}
			s.SetAt(t, i, t.At(i-1))
			s.Work(4)
		}
	default:
		s.Errorf("wrong number of arguments to 'insert'")
	}
	s.SetAt(t, position, args[len(args)-1])
	return lua.None()
}

func remove(s *lua.State, args lua.Args) lua.Value {
	t := s.CheckTable(args, 1)
	last := t.Len()
	position := s.OptInt32(args, 2, last)
	if position < 1 || position > last {
		return lua.None()
	}
	removed := t.At(position)
	for i := position; i < last; i++ {
		if items := t.Items(); last <= len(items) {
			move(s, t, items[i-1:], items[i:last])
			break
		}
		s.SetAt(t, i, t.At(i+1))
		s.Work(4)
	}
	s.SetAt(t, last, lua.Nil())
	return removed
}

// move shifts items within the array part of t.
func move(s *lua.State, t *lua.Table, to, from []lua.Value) {
	s.CheckWritable(t)
	s.Work(copy(to, from) >> 3)
}

// sorter is Lua 5.1's quicksort. It is not stable, so programs see its choice of
// pivots in the order of equal items, and it must make the same comparisons.
type sorter struct {
	s     *lua.State
	t     *lua.Table
	order lua.Value
}

func sort(s *lua.State, args lua.Args) lua.Value {
	q := sorter{s, s.CheckTable(args, 1), args.At(2)}
	if !q.order.IsNil() {
		s.CheckFunction(args, 2)
	}
	q.sort(1, q.t.Len())
	return lua.None()
}

func (q *sorter) less(a, b lua.Value) bool {
	if !q.order.IsNil() {
		return q.s.Call(q.order, a, b).Truthy()
	}
	if x, y := a.Float(), b.Float(); x < y || x >= y {
		return x < y
	}
	return q.s.Less(a, b)
}

func (q *sorter) swap(i, j int) {
	a, b := q.t.At(i), q.t.At(j)
	q.s.SetAt(q.t, i, b)
	q.s.SetAt(q.t, j, a)
}

// orderPair puts two items in order and reports whether they were not.
func (q *sorter) orderPair(i, j int) bool {
	reversed := q.less(q.t.At(j), q.t.At(i))
	if reversed {
		q.swap(i, j)
	}
	return reversed
}

// sort recurses into the smaller part only, so its depth is logarithmic.
func (q *sorter) sort(low, high int) {
	for low < high {
		q.s.Work(high - low)
		q.orderPair(low, high)
		if high-low == 1 {
			return
		}
		middle := (low + high) / 2
		if !q.orderPair(low, middle) {
			q.orderPair(middle, high)
		}
		if high-low == 2 {
			return
		}
		if i := q.partition(low, middle, high); i-low < high-i {
			q.sort(low, i-1)
			low = i + 1
		} else {
			q.sort(i+1, high)
			high = i - 1
		}
	}
}

// partition returns the final index of the pivot.
func (q *sorter) partition(low, middle, high int) int {
	pivot := q.t.At(middle)
	q.swap(middle, high-1)
	i, j := low, high-1
	for {
		for i++; q.less(q.t.At(i), pivot); i++ {
			if i > high {
				q.s.Errorf("invalid order function for sorting")
			}
		}
		for j--; q.less(pivot, q.t.At(j)); j-- {
			if j < low {
				q.s.Errorf("invalid order function for sorting")
			}
		}
		if j < i {
			q.swap(high-1, i)
			return i
		}
		q.swap(i, j)
	}
}
