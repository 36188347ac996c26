//go:build linux

package main

import (
	"crypto/sha1"
	"fmt"

	"github.com/redstart-db/redstart/bench/load"
)

const (
	// addJobScript has the shape of a job queue's producer, such as BullMQ's:
	// MessagePack arguments, helper functions, undeclared keys and ten commands.
	addJobScript = `local waiting, paused, meta, counter, events, marker = unpack(KEYS)
local call = redis.call
local args, options = cmsgpack.unpack(ARGV[1]), cmsgpack.unpack(ARGV[3])
local prefix, customId, name, createdAt = args[1], args[2], args[3], args[4]

local function eventLimit()
  local limit = call('HGET', meta, 'maxEvents')
  if not limit then
    limit = 10000
    call('HSET', meta, 'maxEvents', limit)
  end
  return limit
end

local function announce(limit, event, id, ...)
  call('XADD', events, 'MAXLEN', '~', limit, '*', 'event', event, 'jobId', id, ...)
end

local function store(key, id, limit)
  call('HSET', key, 'name', name, 'data', ARGV[2], 'opts', cjson.encode(options), 'timestamp', createdAt,
    'delay', options['delay'] or 0, 'priority', options['priority'] or 0)
  announce(limit, 'added', id, 'name', name)
end

local function target()
  local state = call('HMGET', meta, 'paused', 'concurrency')
  if state[1] then return paused, true end
  return waiting, false
end

local id, limit = call('INCR', counter), eventLimit()
if customId ~= '' then id = customId end
if call('EXISTS', prefix .. id) == 1 then
  announce(limit, 'duplicated', id)
  return id .. ''
end
store(prefix .. id, id, limit)
local list, isPaused = target()
call(options['lifo'] and 'RPUSH' or 'LPUSH', list, id)
if not isPaused then call('ZADD', marker, 0, '0') end
announce(limit, 'waiting', id)
return id .. ''`

	// In MessagePack: ["bull:mail:", "", "welcome", 1790000000123], and
	// {attempts: 3, backoff: {type: "exponential", delay: 1000}, removeOnComplete: true}.
	jobArguments = "\x94\xaabull:mail:\xa0\xa7welcome\xcf\x00\x00\x01\xa0\xc4\x50\x6c\x7b"
	jobOptions   = "\x83\xa8attempts\x03\xa7backoff\x82\xa4type\xabexponential\xa5delay\xcd\x03\xe8\xb0removeOnComplete\xc3"

	tokenBucketBody = `local capacity, rate = tonumber(ARGV[1]), tonumber(ARGV[2])
local time = redis.call('time')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local state = redis.call('hmget', KEYS[1], 'tokens', 'at')
local tokens = math.min(capacity, (tonumber(state[1]) or capacity) + (now - (tonumber(state[2]) or now)) * rate)
local allowed = tokens >= 1 and 1 or 0
redis.call('hset', KEYS[1], 'tokens', tokens - allowed, 'at', now)
redis.call('pexpire', KEYS[1], 3600000)
return allowed`

	objectsScript = `local Point = {}
Point.__index = Point
local function point(x, y) return setmetatable({x = x, y = y}, Point) end
function Point:plus(other) return point(self.x + other.x, self.y + other.y) end
local p, step = point(0, 0), point(1, 2)
for _ = 1, 5000 do p = p:plus(step) end
return p.x + p.y`

	textScript = `local parts, sum = {}, 0
for i = 1, 500 do table.insert(parts, string.format('%s=%d', string.rep('k', i % 5 + 1), i)) end
local text = table.concat(parts, '; ')
for name, value in text:gmatch('(%a+)=(%d+)') do sum = sum + #name + tonumber(value) end
return sum + #text:gsub('%s+', ''):upper() + #cjson.decode(cjson.encode(parts))`
)

func init() {
	const buckets, jobs = 100_000, 50_000
	loaded := func(script string) []fill { return []fill{{1, load.Command("SCRIPT", "LOAD", script)}} }
	sha := func(script string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(script))) }
	bucket := func(command, name string) speed {
		return speed{request: load.Command(command, name, "1", key(load.Uniform(buckets)), "100", "1"), pipeline: 16, floor: replyInt}
	}
	computing := func(name, script string) row {
		return row{name: name, workload: speed{request: load.Command("EVAL", script, "0"), connections: 1, pipeline: 16}}
	}
	library := "#!lua name=limits\nredis.register_function('take', function(KEYS, ARGV) " + tokenBucketBody + " end)"
	register(group{
		name: "script-workloads",
		description: "50 connections, pipeline 16. add-job enqueues 50,000 jobs in ten calls each, with MessagePack and JSON. " +
			"token-bucket limits 100,000 keys in four calls. objects and text only compute, on one connection.",
		rows: []row{
			{name: "add-job", data: loaded(addJobScript), workload: speed{pipeline: 16, count: jobs, request: load.Command(
				"EVALSHA", sha(addJobScript), "6", "bull:mail:wait", "bull:mail:paused", "bull:mail:meta", "bull:mail:id",
				"bull:mail:events", "bull:mail:marker", jobArguments, load.Value(60), jobOptions)}},
			{name: "token-bucket/evalsha", data: loaded(tokenBucketBody), workload: bucket("EVALSHA", sha(tokenBucketBody))},
			{name: "token-bucket/fcall", data: []fill{{1, load.Command("FUNCTION", "LOAD", library)}}, workload: bucket("FCALL", "take")},
			computing("objects", objectsScript),
			computing("text", textScript),
		},
	})
}
