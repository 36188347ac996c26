package script

import (
	"strings"

	"github.com/redstart-db/redstart/internal/lua"
	"github.com/redstart-db/redstart/internal/lua/number"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// maxReplyDepth is the depth at which a reply is truncated, which also ends a cycle.
const maxReplyDepth = 7995

// toLua converts the first reply in b, which a command has just written, and
// returns the rest.
func toLua(s *lua.State, b []byte) (lua.Value, []byte) {
	if b[0] == ':' && b[2] == '\r' { // one digit, the most common reply
		return lua.Int(int(b[1] - '0')), b[len(":0\r\n"):]
	}
	v, rest, err := resp.Next(b)
	switch {
	case err != nil:
		panic(err)
	case v.Kind == '_':
		return lua.Nil(), rest
	case v.Null:
		return lua.Bool(false), rest
	}
	switch v.Kind {
	case '$':
		return s.NewBytes(v.Text), rest
	case ':':
		return lua.Number(float64(v.Int)), rest
	case '+':
		return wrap(s, nameOK, s.NewBytes(v.Text)), rest
	case '#':
		return lua.Bool(v.Text[0] == 't'), rest
	case ',':
		f, _ := number.Parse(string(v.Text))
		return wrap(s, nameDouble, lua.Number(f)), rest
	case '(':
		return wrap(s, nameBigNumber, s.NewBytes(v.Text)), rest
	case '=':
		parts := wrap(s, nameString, s.NewBytes(v.Text[len("txt:"):]))
		s.SetField(parts.Table(), nameFormat, s.NewBytes(v.Text[:len("txt")]))
		return wrap(s, nameVerbatim, parts), rest
	case '*', '>':
		return listToLua(s, int(v.Int), rest)
	case '%':
		return keyedToLua(s, nameMap, int(v.Int), rest)
	case '~':
		return keyedToLua(s, nameSet, int(v.Int), rest)
	}
	errorValue := wrap(s, nameErr, s.NewBytes(v.Text))
	s.SetField(errorValue.Table(), nameCounted, lua.Bool(true))
	return errorValue, rest
}

func listToLua(s *lua.State, n int, b []byte) (lua.Value, []byte) {
	t, items := s.NewList(n)
	s.Push(t.Value())
	for i := range items {
		items[i], b = toLua(s, b)
	}
	return s.Pop(), b
}

// keyedToLua converts a map, or a set, whose members become keys.
func keyedToLua(s *lua.State, wrapper lua.Name, n int, b []byte) (lua.Value, []byte) {
	t, isMap := s.NewTable(0, 0), lua.RawEqual(wrapper.Value(), nameMap.Value())
	s.Push(t.Value())
	for range n {
		var key lua.Value
		value := lua.Bool(true)
		key, b = toLua(s, b)
		if isMap {
			value, b = toLua(s, b)
		}
		s.Set(t, key, value)
	}
	return wrap(s, wrapper, s.Pop()), b
}

// replyValue writes what a script returned. It uses no metamethods.
func (r *run) replyValue(v lua.Value, depth int) {
	w := r.call.Reply
	switch t := v.Type(); {
	case depth >= maxReplyDepth:
		r.replyError("ERR reached lua stack limit", lua.Nil())
	case t == lua.TypeString:
		w.String(v.Str())
	case t == lua.TypeNumber:
		w.Int64(number.Int64(v.Float()))
	case t == lua.TypeTable:
		r.replyTable(v.Table(), depth+1)
	case t == lua.TypeBoolean && r.reply.RESP3:
		w.Bool(v.Truthy())
	case t == lua.TypeBoolean && v.Truthy():
		w.Int(1)
	default:
		w.Null()
	}
}

// replyElement is replyValue within a table. Tables can share subtables, so a
// small one can encode an unbounded reply.
func (r *run) replyElement(v lua.Value, depth int) {
	m := r.vm
	r.replyValue(v, depth)
	m.Work(4)
	if err := r.call.CheckReplyAhead(r.measureResult); err != nil {
		m.Abort(lua.String(strings.TrimPrefix(err.Error(), "ERR ")))
	}
}

func (r *run) replyTable(t *lua.Table, depth int) {
	if t.Slots() > len(t.Items()) && r.replyTagged(t, depth) {
		return
	}
	n := 0
	for !t.At(n + 1).IsNil() {
		n++
	}
	r.call.Reply.Array(n)
	for i := range n {
		r.replyElement(t.At(i+1), depth)
	}
}

var blankLineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

// replyTagged writes a table that encodes a type other than an array, or
// reports false.
func (r *run) replyTagged(t *lua.Table, depth int) bool {
	s, w, verbatim := r.vm.State, r.call.Reply, t.Field(nameVerbatim).Table()
	switch {
	case t.Field(nameErr).IsString():
		r.replyError(cText(s, t.Field(nameErr)), t.Value())
	case t.Field(nameOK).IsString():
		w.Status(cText(s, t.Field(nameOK)))
	case t.Field(nameDouble).IsNumber():
		w.Float(t.Field(nameDouble).Float())
	case t.Field(nameBigNumber).IsString():
		w.BigNumber(blankLineBreaks.Replace(t.Field(nameBigNumber).Str()))
	case verbatim.Field(nameFormat).IsString() && verbatim.Field(nameString).IsString():
		w.Verbatim(cText(s, verbatim.Field(nameFormat)), verbatim.Field(nameString).Str())
	case t.Field(nameMap).Table() != nil:
		pairs := t.Field(nameMap).Table()
		w.Map(r.count(pairs))
		for key, value := range pairs.All {
			r.replyElement(key, depth)
			r.replyElement(value, depth)
		}
	case t.Field(nameSet).Table() != nil:
		members := t.Field(nameSet).Table()
		w.Set(r.count(members))
		for member := range members.All {
			r.replyElement(member, depth)
		}
	default:
		return false
	}
	return true
}

func (r *run) count(t *lua.Table) (n int) {
	r.vm.Work(t.Slots())
	for range t.All {
		n++
	}
	return n
}
