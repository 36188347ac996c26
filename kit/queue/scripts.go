package queue

// Each priority has a stream. The invariants:
//
//   - An entry is deleted only when every group has read it and none has it pending.
//   - An entry that a group has pending is in that group's due set, scored by when
//     it may be delivered again: the end of its lease, or of its backoff. Recovery
//     from a dead worker and a retry are therefore the same thing.
//   - The group's count of an entry's deliveries is its attempt, and names its
//     holder: a worker with an older count can neither renew nor fail it. Consumer
//     names are unused, so all workers share one and none is left to clean up.
//   - Whatever makes a job due sooner than idle workers expect adds to the wake
//     stream, on which they block along with the job streams.

import "github.com/redstart-db/redstart/kit"

// Positions in Queue.keys.
const (
	watchedKeys = 4 // the job streams and the wake stream come first
	deadKey     = 8
)

// KEYS[level] is a stream, and KEYS[level + 4] its due set.
const luaKeys = `
local wakeKey, delayed, dead = KEYS[4], KEYS[8], KEYS[9]
local function wake() redis.call('XADD', wakeKey, 'MAXLEN', 1, '*', 'wake', 1) end
local function total(command, first)
	return redis.call(command, KEYS[first]) + redis.call(command, KEYS[first + 1]) + redis.call(command, KEYS[first + 2])
end
local function unfinished() return total('XLEN', 1) + redis.call('ZCARD', delayed) end
local function named(list)
	local t = {}
	for i = 1, #list, 2 do t[list[i]] = list[i + 1] end
	return t
end
`

// luaGroup is for the scripts of workers, whose first argument is the group.
//
// Workers must continue when the server is out of memory, since they free it. A script is
// rejected for that only at its first write, and only if that write can allocate, so these
// begin with a no-op ZREM.
const luaGroup = luaKeys + `
redis.call('ZREM', delayed, '')
local group = ARGV[1]
local function before(a, b)
	local ams, aseq = string.match(a, '(%d+)-(%d+)')
	local bms, bseq = string.match(b, '(%d+)-(%d+)')
	if ams ~= bms then return tonumber(ams) < tonumber(bms) end
	return tonumber(aseq) < tonumber(bseq)
end
local function deliveries(level, by, entry)
	local found = redis.pcall('XPENDING', KEYS[level], by, entry, entry, 1)[1]
	return found and found[4]
end
local function finish(level, entry)
	redis.call('ZREM', KEYS[level + 4], entry)
	if redis.call('XACK', KEYS[level], group, entry) == 0 then return end
	for _, info in ipairs(redis.call('XINFO', 'GROUPS', KEYS[level])) do
		local g = named(info)
		if g.name ~= group and (before(g['last-delivered-id'], entry) or deliveries(level, g.name, entry)) then return end
	end
	redis.call('XDEL', KEYS[level], entry)
end
local function bury(level, entry, attempts, reason)
	local found = redis.call('XRANGE', KEYS[level], entry, entry)[1]
	if found then
		local job = named(found[2])
		redis.call('XADD', dead, '*', 'id', job.id or entry, 'data', job.data or '',
			'level', level, 'attempts', attempts, 'reason', reason)
	end
	finish(level, entry)
end
`

var addScript = kit.NewOnce(luaKeys + `
local level, id, data, delay, limit = tonumber(ARGV[1]), ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
if limit > 0 and unfinished() >= limit then return 0 end
if delay > 0 then
	redis.call('ZADD', delayed, now() + delay, level .. id .. ' ' .. data)
	wake()
else
	redis.call('XADD', KEYS[level], '*', 'id', id, 'data', data)
end
return 1`)

var statsScript = kit.NewScript(luaKeys + `
return {unfinished(), redis.call('ZCARD', delayed), total('ZCARD', 5), redis.call('XLEN', dead)}`)

// fetchScript leases jobs. It returns them as {level, entry, attempt, id, data},
// then how long the worker may sleep, then the last entry of each watched stream.
var fetchScript = kit.NewOnce(luaGroup + `
local want, lease, maxAttempts, sleep, first = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6] == '1'
local time, jobs = now(), {}

local function createGroups(level)
	for i = 7, #ARGV do redis.pcall('XGROUP', 'CREATE', KEYS[level], ARGV[i], '0', 'MKSTREAM') end
end
local function deliver(level, found, attempt)
	local entry, job = found[1], named(found[2])
	if job.only and job.only ~= group then
		sleep = 0
		return finish(level, entry)
	end
	redis.call('ZADD', KEYS[level + 4], time + lease, entry)
	jobs[#jobs + 1] = {level, entry, attempt, job.id or entry, job.data or ''}
end
local function redeliver(level)
	for _, entry in ipairs(redis.call('ZRANGE', KEYS[level + 4], '-inf', time, 'BYSCORE', 'LIMIT', 0, want - #jobs)) do
		local attempts = deliveries(level, group, entry)
		if attempts and attempts >= maxAttempts then
			bury(level, entry, attempts, 'the worker stopped renewing its lease')
		else
			local found = attempts and redis.call('XCLAIM', KEYS[level], group, 'kit', 0, entry)[1]
			if found then deliver(level, found, attempts + 1) else finish(level, entry) end
		end
	end
end
local function read(level)
	local command = {'XREADGROUP', 'GROUP', group, 'kit', 'COUNT', want - #jobs, 'STREAMS', KEYS[level], '>'}
	local reply = redis.pcall(unpack(command))
	if reply and reply.err then -- the stream was deleted, or else this fails again
		createGroups(level)
		reply = redis.call(unpack(command))
	end
	for _, found in ipairs(reply and reply[1][2] or {}) do deliver(level, found, 1) end
end
-- Drops what finish had to keep for a group since destroyed, or run by other code.
local function trim(level)
	local floor
	for _, info in ipairs(redis.call('XINFO', 'GROUPS', KEYS[level])) do
		local g = named(info)
		local ms, seq = string.match(g['last-delivered-id'], '(%d+)-(%d+)')
		local needed = g.pending > 0 and redis.call('XPENDING', KEYS[level], g.name)[2] or ms .. '-' .. seq + 1
		if not floor or before(needed, floor) then floor = needed end
	end
	redis.call('XTRIM', KEYS[level], 'MINID', floor)
end

local released = redis.call('ZRANGE', delayed, '-inf', time, 'BYSCORE', 'LIMIT', 0, 256)
for _, job in ipairs(released) do
	local space = string.find(job, ' ', 1, true)
	redis.call('XADD', KEYS[tonumber(job:sub(1, 1))], '*', 'id', job:sub(2, space - 1), 'data', job:sub(space + 1))
end
if #released > 0 then redis.call('ZREMRANGEBYRANK', delayed, 0, #released - 1) end

for level = 1, 3 do
	if first then createGroups(level) end
	if #jobs < want then redeliver(level) end
	if #jobs < want then read(level) end
end
if #jobs == want then return {jobs, 0, {}} end

for i = 5, 8 do
	local due = redis.call('ZRANGE', KEYS[i], 0, 0, 'WITHSCORES')[2]
	if due then sleep = math.min(sleep, due - time) end
end
local last = {}
for i = 1, 4 do
	local found = redis.call('XREVRANGE', KEYS[i], '+', '-', 'COUNT', 1)[1]
	last[i] = found and found[1] or '0'
	if found and i < 4 and #jobs == 0 then trim(i) end
end
return {jobs, sleep, last}`)

// ackScript acknowledges a job even if its lease was lost.
var ackScript = kit.NewScript(luaGroup + `
finish(tonumber(ARGV[2]), ARGV[3])
return 1`)

// holderScript does what only the holder of a job may: renew, retry or dead-letter ("bury") it.
var holderScript = kit.NewScript(luaGroup + `
local level, entry, attempt, action, detail = tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4]), ARGV[5], ARGV[6]
if deliveries(level, group, entry) ~= attempt then return 0 end
if action == 'bury' then
	bury(level, entry, attempt, detail)
else
	redis.call('ZADD', KEYS[level + 4], now() + detail, entry)
	if action == 'retry' then wake() end
end
return 1`)

// The other groups have had a revived job already, so it is marked for this one.
var reviveScript = kit.NewOnce(luaKeys + `
local found = redis.call('XRANGE', dead, ARGV[2], ARGV[2])[1]
if not found then return 0 end
local job = named(found[2])
redis.call('XADD', KEYS[tonumber(job.level)], '*', 'id', job.id, 'data', job.data, 'only', ARGV[1])
return redis.call('XDEL', dead, ARGV[2])`)
