package luatest

import (
	"fmt"
	"strconv"
)

// protectedStatements returns a run of protected statements.
func (g *Generator) protectedStatements(statement func() string) string {
	return g.joinRandom(12, 12, "\n", func() string { return "try(function() " + statement() + " end)" })
}

// joinWords joins a few words of a list.
func (g *Generator) joinWords(maximum int, list string) string {
	return g.joinRandom(0, maximum, "", func() string { return g.word(list) })
}

func (g *Generator) number() string {
	if g.IntN(3) == 0 {
		return strconv.FormatFloat(g.NormFloat64()*float64(int64(1)<<g.IntN(62))/1e6, 'g', 1+g.IntN(17), 64)
	}
	return g.word(`0 1 -1 2 3 -3 5 0.5 -2.5 31 -32 -33 127 128 -128 -129 255 256 65535 65536 -32769 2^31 -2^31 2^32 -2^31-1
		2^53 2^63 -2^63 2^64 1e14 1e15 1e100 1e-5 1/3 1/0 -1/0 0/0 -(0/0) 1790000000123`)
}

func (g *Generator) text() string {
	return "'" + g.joinWords(8, `a a b b c A 1 2 0 . - _ ( ) \032 \032 % ] \n \000 \200 \" \\ /`) + "'"
}

func (g *Generator) scalar() string {
	return g.pick(g.number(), g.number(), g.text(), g.text(), g.word(`true false nil cjson.null ('x'):rep(40) ('y'):rep(300)`))
}

func (g *Generator) value(depth int) string {
	if depth == 0 || g.IntN(3) == 0 {
		return g.scalar()
	}
	keys := g.pick("_", "_", "name= id= a= b= delay= data= ['']=", "_ _ x= [3]= [7]= [12]= [-1]= [1.5]= [true]=")
	return "{" + g.joinRandom(0, 2+g.IntN(2)*g.IntN(18/depth), ", ", func() string {
		if key := g.word(keys); key != "_" {
			return key + g.value(depth-1)
		}
		return g.value(depth - 1)
	}) + "}"
}

// tables logs borders and the order of keys as a table changes.
func (g *Generator) tables() string {
	small := func() string { return strconv.Itoa(g.IntN(14) - 1) }
	start := g.joinRandom(0, 20, ", ", func() string { return g.pick("nil", small(), small(), g.word("x y z w")+" = 1") })
	return "local t = {" + start + "}\n" + g.joinRandom(30, 30, "\n", func() string {
		return "try(function() " + g.pick(
			"t["+small()+"] = nil", "t["+small()+"] = "+small(), "t[#t + 1] = "+small(), "t["+g.text()+"] = 1", "t["+g.number()+"] = 2",
			"for i = "+small()+", "+small()+" do t[i] = i end", "t[next(t)] = nil",
			"table.insert(t, "+small()+")", "table.insert(t, "+small()+", 9)", "note(table.remove(t))", "note(table.remove(t, "+small()+"))",
			"note(table.maxn(t), table.getn(t), unpack(t))", "note(table.concat(t, ',', "+small()+"))",
			"table.sort(t)", "table.sort(t, function(a, b) return a % 3 "+g.word("< < > <=")+" b % 3 end)",
		) + " end) note(t)"
	})
}

func (g *Generator) patterns() string {
	return g.protectedStatements(func() string {
		pattern := g.joinWords(6, `a b . . %a %d %s %w %W %p %l %u %x %c %z %. %% [ab] [^a] [a-c] [%d_] []] [a-] * * + + - ? ? () (a*) (.-) (%w+) (.)
			%b() %f[%w] %1 ^ $ `+g.word(`a a a ( ) [ % %b %f %2 \0`))
		args := "(" + g.text() + " .. " + g.text() + ", '" + pattern + "'"
		from := g.pick("", "", ", 2", ", -3", ", 0", ", 40")
		replacement := g.pick(`'x'`, `''`, `'<%0>'`, `'%1%1'`, `'%2'`, `'%%%'`, `7`, `{a = 1, b = false, c = {}}`, `note`, `string.upper`, `nil`)
		return g.pick(
			"return string.find"+args+g.pick(from, ", 1, true")+")", "return string.match"+args+from+")",
			"return string.gsub"+args+", "+replacement+from+")", "for a, b in string.gmatch"+args+") do note(a, b) end")
	})
}

func (g *Generator) formats() string {
	return g.protectedStatements(func() string {
		verb, arg := g.word("d i u o x X e E f g g G c s q"), g.number()
		if verb == "s" || verb == "q" || g.IntN(20) == 0 {
			verb, arg = g.word(verb+" s q z %"), g.scalar()
		}
		return fmt.Sprintf("return string.format('<%%%s%s%s%s>', %s)",
			g.joinWords(2, `- + \032 # 0`), g.pick("", "", "3", "12", "30"), g.pick("", "", ".", ".0", ".2", ".14", ".20"), verb, arg)
	})
}

// calls passes valid and invalid arguments to the simple functions.
func (g *Generator) calls() string {
	return g.protectedStatements(func() string {
		small := func() string { return g.word("0 1 2 3 -1 -2 -9 9 1.7 '2' nil 16 36") }
		switch g.IntN(5) {
		case 0:
			return "return tonumber('" + g.joinWords(5, `0 1 7 12 . e E - + x 0x f p \032 \n \000 inf nan z 99999999999`) + "'" + g.pick("", "", ", "+small()) + ")"
		case 1:
			return "return string." + g.word("sub byte rep len upper lower reverse") + "(" + g.scalar() + ", " + g.joinRandom(1, 2, ", ", small) + ")"
		case 2:
			return "return " + g.word(`select unpack string.char assert type rawget rawequal next ipairs setmetatable table.concat
				table.insert table.foreach table.foreachi coroutine.status pcall`) + "(" + g.joinRandom(0, 3, ", ", func() string { return g.pick(small(), "{4, 5}", "'s'") }) + ")"
		}
		return "return " + g.word(`tostring math.floor math.ceil math.abs math.sqrt math.fmod math.modf math.frexp math.ldexp math.max math.min math.deg math.rad
			bit.tobit bit.tohex bit.bnot bit.band bit.bor bit.bxor bit.lshift bit.rshift bit.arshift bit.rol bit.ror bit.bswap`) +
			"(" + g.joinRandom(1, 2, ", ", func() string { return g.pick(g.number(), g.number(), g.number(), g.scalar()) }) + ")"
	})
}

// corruptString returns code that changes the string s at one position, or leaves it.
func (g *Generator) corruptString(insert string) string {
	return g.pick("", fmt.Sprintf("local i = %d %% (#s + 1) s = s:sub(1, i) .. %s .. s:sub(i + %s) ", g.IntN(500), quote(insert), g.word("1 2 999")))
}

func (g *Generator) json() string {
	return "local cjson = cjson.new()\n" + g.protectedStatements(func() string {
		switch g.IntN(8) {
		case 0:
			return "return cjson." + g.word(`encode_sparse_array encode_invalid_numbers decode_invalid_numbers encode_number_precision
				encode_max_depth decode_max_depth encode_keep_buffer decode_array_with_array_mt`) + "(" + g.pick("", "true", "false", "'null'", "'on'", "2", "0", "true, 1, 3") + ")"
		case 1:
			return "return cjson.decode(" + quote(`["`+g.joinWords(4, `a \n \/ \u0041 \u00e9 \ud83d \ude00 \u0000 \ufffd \u12 \x`)+`",`+g.joinWords(3, `1 0 - + . e 5 x nan Inf null`)+"]") + ")"
		}
		return "local s = note(cjson.encode(" + g.value(3) + ")) " + g.corruptString(g.word(`" , : [ ] { } \ - 0 t`)) + "return cjson.encode(note(cjson.decode(s)))"
	})
}

func (g *Generator) messagePack() string {
	return g.protectedStatements(func() string {
		return "local s = note(cmsgpack.pack(" + g.joinRandom(1, 2, ", ", func() string { return g.value(3) }) + ")) " +
			g.corruptString(string([]byte{byte(0x80 + g.IntN(0x60))})) +
			"return cmsgpack." + g.pick("unpack(s)", "unpack(s)", "unpack_one(s)", "unpack_one(s, 1)", "unpack_limit(s, 2, "+g.word("0 2 -1 99")+")", "unpack_limit(s, 0)")
	})
}

func (g *Generator) structs() string {
	return g.protectedStatements(func() string {
		format, args := g.joinWords(2, `< > ! !2 !4 \032`), ""
		for range 1 + g.IntN(4) {
			switch g.IntN(8) {
			case 0:
				format, args = format+g.word("s c c0 c3"), args+", "+g.text()
			case 1:
				format, args = format+g.word("B I L")+"c0", args+", "+g.word("3 3 2 9")+", 'abc'"
			case 2:
				format += g.word("x x x > !3 i33 z b")
			default:
				format, args = format+g.word("b B h H i I l L T f d i1 i3 I2 I7 i8"), args+", "+g.number()
			}
		}
		return fmt.Sprintf("local f = '%s' try(struct.size, f) local s = note(struct.pack(f%s)) %sreturn struct.unpack(f, s%s)",
			format, args, g.corruptString("\xff"), g.pick("", "", ", 2", ", 0"))
	})
}
