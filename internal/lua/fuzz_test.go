package lua_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/lua/luatest"
)

// What programs compute is compared with Redis by the transcripts of internal/module/script.
// These targets look for crashes, hangs and broken round trips.

func newFuzzMachine() *luatest.Machine {
	m := luatest.New()
	m.Polls, m.MemoryLimit = 20, 2<<20
	return m
}

// checkProperty runs a program that asserts a property of its arguments.
func checkProperty(t *testing.T, m *luatest.Machine, program string, args ...string) {
	t.Helper()
	if got := m.Run(program, args...); got != "" && got != luatest.Interrupted && got != "error: not enough memory" {
		t.Errorf("%q: %s", args, got)
	}
}

func FuzzCompileAndRun(f *testing.F) {
	paths, _ := filepath.Glob("testdata/bench/*.lua")
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(source))
	}
	f.Add(`local a, b = ... repeat local c = a or not b and {...} a, b = function() return c end, [==[x]==] until a --[[ ]]`)
	f.Add(`local co = coroutine.wrap(function(...) while true do coroutine.yield(arg, '\65' .. 0x1p2) end end) return co(), co(1)`)
	m := newFuzzMachine()
	f.Fuzz(func(t *testing.T, source string) {
		m.Run(source)
		if got := m.Run(`return #{('x'):rep(2), 1}`); got != "2" {
			t.Errorf("afterwards the machine gives %q", got)
		}
	})
}

func FuzzPatterns(f *testing.F) {
	f.Add("key = (a(b)c) key", "^(%w+)%s*=%s*(%b())().-%1$")
	f.Add("THE (quick) fox", "%f[%a][^%s%]a-c]+%.?")
	m := newFuzzMachine()
	f.Fuzz(func(t *testing.T, subject, pattern string) {
		checkProperty(t, m, `
			local s, p = ...
			local ok, first, last = pcall(string.find, s, p)
			if ok and first then assert(first >= 1 and last >= first - 1 and last <= #s) end
			local ok, same = pcall(string.gsub, s, p, '%0')
			assert(not ok or same == s)
			pcall(function() for _ in s:gmatch(p) do end end)`, subject, pattern)
	})
}

func FuzzFormat(f *testing.F) {
	f.Add("%-+5d %#.3g %5.2s %q %c %%", "12.5")
	m := newFuzzMachine()
	f.Fuzz(func(t *testing.T, format, text string) {
		checkProperty(t, m, `
			local format, text = ...
			pcall(string.format, format, text, text, text, text, text)
			assert(loadstring(string.format('return %q', text))() == text)`, format, text)
	})
}

const sameFunction = `
	local function same(a, b)
		if type(a) ~= 'table' or type(b) ~= 'table' then return a == b or tostring(a) == tostring(b) end
		for k, v in pairs(a) do if not same(v, b[k]) then return false end end
		for k in pairs(b) do if a[k] == nil then return false end end
		return true
	end`

func FuzzJSON(f *testing.F) {
	f.Add(`{"a":[1,-2.5e3,true,null,{}],"\u00e9\ud83d\ude00\n":"\/"}`)
	f.Add(strings.Repeat("[", 20) + "0x10,nan")
	m := newFuzzMachine()
	f.Fuzz(func(t *testing.T, text string) {
		checkProperty(t, m, sameFunction+`
			assert(cjson.decode(cjson.encode((...))) == ...)
			local ok, v = pcall(cjson.decode, ...)
			if not ok then return end
			local ok, text = pcall(cjson.encode, v)
			assert(not ok or same(v, cjson.decode(text)))`, text)
	})
}

func FuzzMessagePack(f *testing.F) {
	f.Add("\x82\xa1a\x93\x01\xd1\xff\x00\xc0\xa1b\xcb\x3f\xf1\x99\x99\x99\x99\x99\x9a\xdc\x00\x01\xc3")
	f.Add(strings.Repeat("\x81", 20) + strings.Repeat("\x01", 21))
	m := newFuzzMachine()
	f.Fuzz(func(t *testing.T, data string) {
		checkProperty(t, m, `
			assert(cmsgpack.unpack(cmsgpack.pack((...))) == ...)
			pcall(cmsgpack.unpack_limit, ..., 2, 1)
			local ok, v = pcall(cmsgpack.unpack, ...)
			if not ok then return end
			local whole, again = pcall(cmsgpack.unpack, cmsgpack.pack(v))
			if not whole then assert(again:find('index is nil')) return end -- a key nested too deeply
			assert(type(again) == type(v) and (type(v) == 'table' or v ~= v or again == v))`, data)
	})
}

func FuzzStruct(f *testing.F) {
	f.Add(">!4Bc0i3sdx", "\x02ab\x00\xff\xff\xfehi\x00\x00\x00\x3f\xf0\x00\x00\x00\x00\x00\x00\x00")
	m := newFuzzMachine()
	f.Fuzz(func(t *testing.T, format, data string) {
		checkProperty(t, m, `
			local format, data = ...
			local values = {pcall(struct.unpack, format, data)}
			if not values[1] then return end
			local fixed, size = pcall(struct.size, format)
			local ok, packed = pcall(struct.pack, format, unpack(values, 2))
			assert(not fixed or ok and #packed == size and values[#values] == size + 1)`, format, data)
	})
}
