package session

import "github.com/redstart-db/redstart/kit"

// A user's hash has a field for each session, which holds its expiration time, its idle
// timeout, the end of its lifetime, the user and the data. The key expires with its last
// session, and a login clears out those that have ended.
const luaSession = `
local key, field, time = KEYS[1], ARGV[1], now()
local function live()
	local stored = redis.call('HGET', key, field)
	local s = stored and cmsgpack.unpack(stored)
	return s and time < s.deadline and s
end
local function store(s)
	s.deadline = math.min(time + s.idle, s.ends)
	redis.call('HSET', key, field, cmsgpack.pack(s))
	if redis.call('PEXPIRETIME', key) < s.deadline then redis.call('PEXPIREAT', key, s.deadline) end
end
`

// Most requests only read, and so do not wait for the disk. A server that is out of memory
// accepts or rejects a script by its first write, so a no-op HDEL precedes the renewal, which
// needs no more memory.
var loadScript = kit.NewScript(luaSession + `
local s = live()
if not s then return false end
if math.min(time + s.idle, s.ends) - s.deadline > s.idle / 100 then
	redis.call('HDEL', key, '')
	store(s)
end
return {s.user, s.data}`)

var saveScript = kit.NewOnce(luaSession + `
local s = live()
if not s then return 0 end
s.data = ARGV[2]
store(s)
return 1`)

var loginScript = kit.NewOnce(luaSession + `
local all, others = redis.call('HGETALL', key), {}
for i = 1, #all, 2 do others[#others + 1] = {field = all[i], deadline = cmsgpack.unpack(all[i + 1]).deadline} end
table.sort(others, function(a, b) return a.deadline > b.deadline end)
for i, other in ipairs(others) do
	if other.deadline <= time or i >= tonumber(ARGV[6]) then redis.call('HDEL', key, other.field) end
end
store({user = ARGV[2], data = ARGV[3], idle = tonumber(ARGV[4]), ends = time + ARGV[5]})
return 1`)

// A retry must not end a login made since the first try.
var endAllScript = kit.NewOnce(`return redis.call('UNLINK', KEYS[1])`)
