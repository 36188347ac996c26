package luatest

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// prelude gives generated programs a log of what they compute. Nothing in the log
// depends on an address, and step ends any recursion.
const prelude = `local log, steps = {}, 0
local function show(v, depth)
  if type(v) == 'string' then return '"' .. v .. '"' end
  if type(v) == 'function' or type(v) == 'thread' then return type(v) end
  if type(v) ~= 'table' then return tostring(v) end
  if depth > 2 then return '{...}' end
  local parts = {'#' .. #v}
  for k in pairs(v) do if type(k) == 'table' then return '{in the order of addresses}' end end
  for k, item in pairs(v) do parts[#parts + 1] = show(k, 3) .. '=' .. show(item, depth + 1) end
  return '{' .. table.concat(parts, ' ') .. '}'
end
local function note(...)
  for i = 1, select('#', ...) do log[#log + 1] = show((select(i, ...)), 0) end
  log[#log + 1] = ';'
  return ...
end
local function try(f, ...) note(pcall(f, ...)) end
local function key(v) return (type(v) == 'table' or type(v) == 'function') and 'object' or v end
local function step() steps = steps + 1 if steps > 200 then error('enough', 0) end end
`

const epilogue = "\nreturn table.concat(log, ' ')"

// metaPrelude makes two objects whose every metamethod is logged.
const metaPrelude = `local meta = {}
for _, e in ipairs{'add', 'sub', 'mul', 'div', 'mod', 'pow', 'unm', 'concat', 'eq', 'lt', 'le', 'index', 'newindex', 'call'} do
  meta['__' .. e] = function(x, y) note(e, key(x), key(y)) return #log %% 3 > 0 and #log end
end
meta.__%s = nil
local m, n = setmetatable({}, meta), setmetatable({1}, meta)
local a, b, c, t, u = 1, 2.5, '3', {1, 2, 3, x = 4}, {}
local function f(...) step() return ... end
`

// Generator writes random programs that end quickly, and return a string that is
// the same in every exact implementation of Lua 5.1.
type Generator struct {
	*rand.Rand
	inLoop, vararg bool
}

// Program returns a program that exercises the language or one of the libraries.
func (g *Generator) Program() string {
	kinds := []func() string{
		g.language, g.language, g.language, g.syntax, g.tables, g.patterns, g.formats, g.calls, g.json, g.messagePack, g.structs,
	}
	return prelude + kinds[g.IntN(len(kinds))]() + epilogue
}

func (g *Generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// word picks from a list separated by spaces.
func (g *Generator) word(list string) string { return g.pick(strings.Fields(list)...) }

func (g *Generator) joinRandom(minimum, maximum int, separator string, item func() string) string {
	items := make([]string, minimum+g.IntN(maximum-minimum+1))
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, separator)
}

func (g *Generator) language() string {
	body := g.joinRandom(4, 10, "\n", func() string {
		g.inLoop, g.vararg = false, true
		return "try(function(...) " + g.block(3) + " end, 7, nil, 'v') note(a, b, c, t, u)"
	})
	// Line breaks at random positions test the lines that errors give.
	var broken strings.Builder
	for i := range len(body) {
		if body[i] == ' ' && body[i+1] != '(' && g.IntN(8) == 0 {
			broken.WriteByte('\n')
		}
		broken.WriteByte(body[i])
	}
	return fmt.Sprintf(metaPrelude, g.word("le eq index newindex none")) + broken.String()
}

// syntax compiles, and does not run, source with a few words changed.
func (g *Generator) syntax() string {
	return g.joinRandom(8, 8, "\n", func() string {
		g.inLoop, g.vararg = false, true
		words := strings.Fields(g.block(2))
		for range 1 + g.IntN(2) {
			words[g.IntN(len(words))] = g.pick("", "\n", "\r\n", "\x01", g.word(
				`end ( ) { } [ ] [[ ]] [=[ [= --[[ -- ' " '\300' '\x' ... .. . : = == ~ , ; 1x 0x1F 1e+ 1..2 .5 break return until local function in @`))
		}
		return "note(loadstring(" + quote(strings.Join(words, " ")) + g.pick("", ", '=name'", ", '@file'") + "))"
	})
}

// quote formats any bytes as a Lua string.
func quote(text string) string {
	var b strings.Builder
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '\\' || c == '\'' {
			fmt.Fprintf(&b, `\%03d`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return "'" + b.String() + "'"
}

func (g *Generator) block(depth int) string {
	text := g.joinRandom(1, 3, "; ", func() string { return g.statement(depth) })
	switch n := g.IntN(10); {
	case n == 0 && g.inLoop:
		return text + " break"
	case n == 1:
		return text + " return " + g.list(0, 2)
	}
	return text
}

func (g *Generator) loop(depth int) string {
	defer func(was bool) { g.inLoop = was }(g.inLoop)
	g.inLoop = true
	return "step() " + g.block(depth-1)
}

func (g *Generator) function(depth int) string {
	defer func(inLoop, vararg bool) { g.inLoop, g.vararg = inLoop, vararg }(g.inLoop, g.vararg)
	parameters := g.pick("", "a", "b, c", "...", "a, ...")
	g.inLoop, g.vararg = false, strings.HasSuffix(parameters, "...")
	return "function(" + parameters + ") step() " + g.block(depth-1) + " end"
}

func (g *Generator) name() string { return g.word("a a b b c") }

func (g *Generator) statement(depth int) string {
	if depth > 0 && g.IntN(2) == 0 {
		return g.compound(depth)
	}
	switch g.IntN(5) {
	case 0:
		return "local " + g.joinRandom(1, 3, ", ", g.name) + g.pick("", " = "+g.list(1, 2), " = "+g.list(3, 2))
	case 1, 2:
		return g.joinRandom(1, 3, ", ", g.variable) + " = " + g.list(1, 2) + g.pick("", ", 4, 5")
	}
	return "note(" + g.list(1, 3) + ")"
}

func (g *Generator) compound(depth int) string {
	switch g.IntN(9) {
	case 0, 1:
		branch := func() string { return g.expression(2) + " then " + g.block(depth-1) }
		return "if " + g.joinRandom(1, 3, " elseif ", branch) + g.pick("", " else "+g.block(depth-1)) + " end"
	case 2:
		return "for " + g.name() + " = " + g.pick("1, 3", "3, 1, -1", "'1', 2, 0.5", "1, 0", "a, b", "1, c, b") + " do " + g.loop(depth) + " end"
	case 3:
		over := g.pick("ipairs(t)", "pairs({1, 2, x = 3, y = 4})", "next, {5, z = 6}", "('ab'):gmatch('.')", "ipairs(a)")
		return "for " + g.joinRandom(1, 3, ", ", g.name) + " in " + over + " do " + g.loop(depth) + " end"
	case 4:
		return "local i = 0 while i < 2 and " + g.expression(1) + " do i = i + 1 " + g.loop(depth) + " end"
	case 5:
		return "local i = 0 repeat i = i + 1 local j = i u[j] = function() j = j + 1 return j end do " + g.loop(depth) +
			" end until j > 1 or " + g.expression(1) + " note(u[1]())"
	case 6:
		return "local co = coroutine.create(" + g.function(depth) + ") for i = 1, 3 do note(coroutine.resume(co, i, a)) note(coroutine.status(co)) end"
	case 7:
		return "u.g = " + g.function(depth) + " try(u.g, " + g.list(1, 1) + ")"
	}
	return "note(xpcall(" + g.function(depth) + ", note))"
}

func (g *Generator) variable() string {
	if g.IntN(3) > 0 {
		return g.name()
	}
	return g.word("t t t u m a") + g.pick(".x", ".y", "[1]", "[2]", "[#t + 1]", "[key("+g.name()+")]")
}

func (g *Generator) list(minimum, depth int) string {
	return g.joinRandom(minimum, 3, ", ", func() string { return g.expression(depth) })
}

func (g *Generator) expression(depth int) string {
	if depth == 0 || g.IntN(6) == 0 {
		if g.IntN(2) == 0 {
			return g.variable()
		}
		return g.word("0 1 1 2 3 7 0.5 1e15 '10' '0x10' 'x' nil true false m n m")
	}
	inner := func() string { return g.expression(depth - 1) }
	switch g.IntN(14) {
	case 0, 1, 2:
		return inner() + " " + g.word("+ - * / % + - *") + " " + inner()
	case 3, 4, 5:
		return inner() + " " + g.word("and or") + " " + inner()
	case 6:
		return inner() + " " + g.word("== ~= == ~= < <= > >=") + " " + inner()
	case 7:
		return g.word("not not - #") + " " + g.pick(inner(), "("+inner()+")")
	case 8:
		// One side is a literal, so that strings cannot double.
		return g.pick("(("+inner()+") .. 1 .. 'z')", "('<' .. ("+inner()+"))", "("+inner()+") ^ 2")
	case 9:
		return "{" + g.joinRandom(0, 4, ", ", func() string { return g.pick("", "", "x = ", "[2] = ", "[key(a)] = ") + inner() }) + "}"
	case 10:
		return g.word("f f f f m u.g t:x c:byte coroutine.yield") + "(" + g.list(0, depth-1) + ")"
	case 11:
		if g.vararg {
			return g.pick("...", "select('#', ...)", "arg")
		}
		return "error(" + g.word("'e' 1 t nil") + ", " + g.word("0 1 2") + ")"
	}
	return "(" + inner() + ")"
}
