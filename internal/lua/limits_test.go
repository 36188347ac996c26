package lua_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/lua"
	"github.com/redstart-db/redstart/internal/lua/luatest"
)

// expect runs programs on one machine, which must stay usable after each.
func expect(t *testing.T, m *luatest.Machine, expected string, programs ...string) {
	t.Helper()
	for _, source := range programs {
		if got := m.Run(source); !strings.Contains(got, expected) {
			t.Errorf("%.200s\n got %.200q\nexpected %q", source, got, expected)
		}
		if got := m.Run(`local t = {} for i = 1, 3 do t[i] = 'x' .. i end return table.concat(t)`); got != "x1x2x3" {
			t.Fatalf("after %.200s the machine gives %q", source, got)
		}
	}
}

func TestInfiniteLoopsAreInterrupted(t *testing.T) {
	m := luatest.New()
	m.Polls = 50
	expect(t, m, luatest.Interrupted,
		`while true do end`,
		`repeat until false`,
		`for i = 1, math.huge do end`,
		`for _ in function() return 1 end do end`,
		`for _ in tostring, 1 do end`,
		`local function f() return f() end f()`,
		`local function f(n) if n > 0 then f(n - 1) f(n - 1) end end f(99)`,
		`while true do pcall(function() while true do end end) end`,
		`while true do xpcall(error, function() while true do end end) end`,
		`while true do coroutine.resume(coroutine.create(function() while true do end end)) end`,
		`load(function() return ' ' end)`,
		`string.find(string.rep('a', 5000), '.-.-.-.-.-b')`,
		`string.find(string.rep('(', 200000), '%b()')`,
		`string.gsub(string.rep('a', 200000), 'a*b', '')`,
		`local t = {} for i = 1, 200000 do t[i] = -i end table.sort(t)`,
		`table.insert({}, -2000000000, 1)`,
	)
}

func TestWorkOnLargeValuesIsPolledInProportion(t *testing.T) {
	m := luatest.New()
	m.Polls = 100
	const setup = `local a, b, t = string.rep(' ', 2^20), string.rep(' ', 2^20), {} for i = 1, 500 do `
	for _, body := range []string{
		`local _ = a == b`, `local _ = a < b`, `local _ = t[a] a = b .. i`, `tonumber(a)`, `a:find('x', 1, true)`,
		`a:find(b .. 'x')`, `rawequal(a, b)`, `loadstring(a)`, `pcall(cjson.decode, a)`,
		`a:upper()`, `struct.size(a)`, `pcall(struct.unpack, 's', a)`, `('x'):find(a)`,
	} {
		expect(t, m, luatest.Interrupted, setup+body+` end`)
	}
}

// The bound on polls is a bound on work: each body would exceed it 100 times if a
// step hashed its key or walked the heap.
func TestLongKeysAndMemoryCountsTakeLittleWork(t *testing.T) {
	m := luatest.New()
	m.Polls = 200
	const longKey = `local a, b = string.rep('k', 1e5), string.rep('k', 1e5) local t = {[a] = 1, x = 1} for i = 1, 2000 do `
	for _, body := range []string{
		`assert(t[a] == 1)`, `assert(t[b] == 1)`, `t[b] = i assert(t[a] == i)`, `assert(rawget(t, b) == 1)`,
		`rawset(t, b, i)`, `next(t, b)`, `assert(not string[a])`,
	} {
		expect(t, m, "ok", longKey+body+` end return 'ok'`)
	}
	const largeHeap = `local t = {} for i = 1, 2e4 do t[i] = {i} `
	expect(t, m, "ok", largeHeap+`collectgarbage('count') end return 'ok'`, largeHeap+`gcinfo() end return 'ok'`)
}

func TestLongKeysAtOneAddressStayDistinct(t *testing.T) {
	m := luatest.New()
	for _, letter := range []string{"a", "b"} { // each run reuses the memory of the last
		expect(t, m, "ok", `local k = string.rep('`+letter+`', 1000) local t = {[k] = 1, [k:sub(1, 999)] = 2}
			for key, n in pairs(t) do assert(key == k:sub(1, 1001 - n)) end
			assert(t[k] == 1 and t[k:sub(2)] == 2 and not t[k:upper()]) return 'ok'`)
	}
}

func TestLongKeysDoNotAccumulateAsGarbage(t *testing.T) {
	m := luatest.New()
	m.MemoryLimit = 1 << 30
	var stats runtime.MemStats
	m.Define(m.Globals, "measure", lua.Function(func(*lua.State, lua.Args) lua.Value {
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return lua.None()
	}))
	expect(t, m, "ok", `local t = {} for i = 1, 64 do local _ = t[string.rep('x', 2^20)] end measure() return 'ok'`)
	if stats.HeapAlloc > 32<<20 {
		t.Errorf("%d bytes are live", stats.HeapAlloc)
	}
}

func TestMemoryCountFollowsAllocationAndCollection(t *testing.T) {
	expect(t, luatest.New(), "true true true true", `
		local start = collectgarbage('count')
		local small = {}
		local grown = collectgarbage('count')
		local t = {string.rep('x', 2^20)}
		local large = collectgarbage('count')
		t[1] = nil
		collectgarbage()
		local collected = collectgarbage('count')
		for i = 1, 100 do string.rep('x', 1e5) collectgarbage('count') end
		return grown > start, large >= start + 1024, collected < start + 200, collectgarbage('count') < start + 1024`)
}

func TestMemoryIsLimited(t *testing.T) {
	m := luatest.New()
	m.MemoryLimit = 4 << 20
	expect(t, m, "error: not enough memory",
		`string.rep('x', 2^31 - 1)`,
		`pcall(string.rep, 'x', 2^30)`,
		`local s = 'x' while true do s = s .. s end`,
		`local t = {} while true do t[#t + 1] = 1 end`,
		`local t while true do t = {t} end`,
		`local t, i = {}, 0 while true do i = i + 1 t['k' .. i] = i end`,
		`local f while true do local g = f f = function() return g end end`,
		`local t = {} while true do t[#t + 1] = coroutine.wrap(function() end) end`,
		`local t = {} while true do t[#t + 1] = string.rep('x', 1e5):gmatch('.') end`,
		`local t = {} while true do t[#t + 1] = loadstring('return "' .. string.rep('x', 1e5) .. '"') end`,
		`local function f(...) return f(1, ...) end local function g(...) g(...) end g(unpack({}, 1, 7000))`,
		`local s = string.rep('x', 1e4) s:gsub('.', s)`,
		`local s = string.rep('x', 1e5) local function f() ('ab'):gsub('.', function(c) return c == 'a' and s or f() end) end f()`,
		`local t, s = {}, string.rep('x', 1e5) for i = 1, 1e3 do t[i] = s end table.concat(t)`,
		`local t = {} for i = 1, 40 do t = {t, t} end cjson.encode(t)`,
		`local t = {} for i = 1, 9 do t[i] = t end cmsgpack.pack(t)`,
		`cjson.decode('[' .. string.rep('[],', 5e5) .. '1]')`,
		`cmsgpack.unpack('\221\0\16\0\0' .. string.rep('\144', 2^20))`,
		`loadstring(string.rep('a=1 ', 5e5))`,
		// Each closure holds the whole stack of a coroutine that nothing else does.
		`local t = {} while true do t[#t + 1] = coroutine.wrap(function()
			local big, x = string.rep('x', 1e5), 1 coroutine.yield(function() return x end) end)() end`,
	)
}

func TestGarbageAndSparseTablesCostNoMemory(t *testing.T) {
	m := luatest.New()
	m.MemoryLimit = 4 << 20
	expect(t, m, "ok",
		`for i = 1, 100 do local s = string.rep('x', 1e6) end return 'ok'`,
		`for i = 1, 100 do local t = {string.rep('x', 1e6)} end return 'ok'`,
		`for i = 1, 2e5 do local t = {i, i} end return 'ok'`,
		`local t = {} t[50000000] = 1 t[2^31] = 1 t[2^53] = 1 return 'ok'`,
		`local t, s = {}, string.rep('x', 1e6) for i = 1, 1000 do t[i] = s end for i = 1, 9 do s:upper() end return 'ok'`,
	)
}

func TestNumbersDoNotKeepAliveWhatTheirRegisterHeld(t *testing.T) {
	m := luatest.New()
	var stats runtime.MemStats
	m.Define(m.Globals, "measure", lua.Function(func(*lua.State, lua.Args) lua.Value {
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return lua.None()
	}))
	expect(t, m, "200", `local t = {} for i = 1, 200 do local v = string.rep('x', 2^20) v = i + 1 t[i] = v end measure() return #t`)
	if stats.HeapAlloc > 64<<20 {
		t.Errorf("%d bytes are live", stats.HeapAlloc)
	}
}

func TestHeapWalkVisitsNothingFromEarlierRuns(t *testing.T) {
	m := luatest.New()
	var programs []lua.Value
	for _, source := range []string{
		`local function f() end local t = {f, f, f, f}`,
		`local function f() end string.rep('x', 2e5)`,
		`local t = {} t[1] = 1 collectgarbage('count')`,
	} {
		fn, _ := m.Compile(source, "=test")
		programs = append(programs, fn)
	}
	m.Interrupt = nil
	_, _ = m.PCall(programs[2]) // so that its frames exist
	for _, fn := range programs {
		m.Begin(true)
		if _, err := m.PCall(fn); err != nil {
			t.Error(err)
		}
		m.End()
	}
}

func TestRecursionIsLimited(t *testing.T) {
	m := luatest.New()
	expect(t, m, "stack overflow",
		`local function f() return 1 + f() end f()`,
		`local t = setmetatable({}, {__index = function(t, k) return t[k] + 1 end}) return t.x`,
		`local function f() return (('x'):gsub('x', f)) end f()`,
		`local function f() table.sort({1, 2}, f) end f()`,
		`local function f() coroutine.wrap(f)() end f()`,
		`cmsgpack.unpack(string.rep('\145', 1e6))`,
		`cmsgpack.unpack(string.rep('\129', 1e6))`,
	)
	expect(t, m, "error in error handling", `return xpcall(error, error)`)
	expect(t, m, "pattern too complex", `string.find(string.rep('a', 2e5), string.rep('a?', 2e5))`)
	expect(t, m, "nest",
		`local t = {} t[1] = t cjson.encode(t)`,
		`local t, json = {}, cjson.new() t[1] = t json.encode_max_depth(2^30) json.encode(t)`,
		`local json = cjson.new() json.decode_max_depth(2^30) json.decode(string.rep('[', 1e6))`,
	)
}

func TestNestingOfSourceIsLimited(t *testing.T) {
	m := luatest.New()
	for _, unit := range []string{"(", "{", "- ", "not ", "1 .. ", "2 ^ ", "f(", "t[", "function() return "} {
		expect(t, m, "chunk has too many syntax levels", "return "+strings.Repeat(unit, 100_000))
	}
	expect(t, m, "chunk has too many syntax levels", strings.Repeat("do ", 100_000), strings.Repeat("if x then ", 100_000))
	expect(t, m, "variables in assignment", strings.Repeat("a, ", 100_000))
	expect(t, m, "too complex", "return "+strings.Repeat("1, ", 100_000))
	expect(t, m, "more than 200 local variables", strings.Repeat("local a ", 201))
}

func TestLongFlatSourceCompiles(t *testing.T) {
	expect(t, luatest.New(), "50001",
		"local a = 1 return a"+strings.Repeat(" + a", 50_000),
		"local a = 50001 return a"+strings.Repeat(" and a", 50_000),
		"local a if a then"+strings.Repeat(" elseif a then", 50_000)+" else return 50001 end",
		"return #{"+strings.Repeat("1, ", 50_001)+"}",
	)
}

func TestAbandonedCoroutinesLeaveNoGoroutine(t *testing.T) {
	before := runtime.NumGoroutine()
	expect(t, luatest.New(), "ok", `for i = 1, 1000 do coroutine.wrap(function() coroutine.yield() end)() end return 'ok'`)
	if after := runtime.NumGoroutine(); after > before {
		t.Errorf("%d goroutines became %d", before, after)
	}
}

func TestShortTransientRunAllocatesNothing(t *testing.T) {
	m := luatest.New()
	fn, err := m.Compile(`
		local key, t = ..., {n = 1}
		local function add(x) t[#t + 1] = key .. ':' .. x end
		for i = 1, 5 do add(i) end
		for _, v in ipairs(t) do t.n = t.n + tonumber(v:match('%d+$')) end
		return string.format('%d %s', t.n, cjson.decode(cjson.encode(t))['1']), cmsgpack.unpack(cmsgpack.pack(t))`, "=test")
	if err != nil {
		t.Fatal(err)
	}
	allocations := testing.AllocsPerRun(10, func() {
		m.Begin(true)
		if results, err := m.PCall(fn, m.NewString("job")); err != nil || results[0].Str() != "16 job:1" {
			t.Fatal(results, err)
		}
		m.End()
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestAnalyzeReachableFindsMutableState(t *testing.T) {
	for source, expected := range map[string]bool{
		`return function() local t = {} t.x = 1 end`:                                        true,
		`local n, lib = 1, string return function() return lib.rep('x', n) end`:             true,
		`return function() local n = 0 local function f() n = n + 1 end f() end`:            true,
		`local function f(x) return x and f() end return function() return f(1) end`:        true,
		`local n = 0 return function() n = n + 1 end`:                                       false,
		`local n return function() return (function() n = {} end)() end`:                    false,
		`local n local function f(x) n = x end return function() f({}) end`:                 false,
		`local t = {} return function(x) t[1] = x end`:                                      false,
		`local f = coroutine.wrap(function() end) return function(x) f(x) end`:              false,
		`local co = coroutine.create(function() end) return function() return co and 1 end`: false,
	} {
		m := luatest.New()
		chunk, _ := m.Compile(source, "=test")
		results, err := m.PCall(chunk)
		if err != nil {
			t.Fatal(err)
		}
		if _, got := m.AnalyzeReachable(results[0]); got != expected {
			t.Errorf("%s: stateless is %v", source, got)
		}
	}
}
