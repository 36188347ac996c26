//go:build linux

package main

import (
	"crypto/sha1"
	"fmt"
	"slices"

	"github.com/redstart-db/redstart/bench/load"
)

const (
	renewScript = `if redis.call('get', KEYS[1]) == ARGV[1] then
  return redis.call('pexpire', KEYS[1], ARGV[2])
end
return 0`

	reentrantLockScript = `if redis.call('exists', KEYS[1]) == 0 or redis.call('hexists', KEYS[1], ARGV[1]) == 1 then
  local depth = redis.call('hincrby', KEYS[1], ARGV[1], 1)
  redis.call('pexpire', KEYS[1], ARGV[2])
  return depth
end
return -redis.call('pttl', KEYS[1])`

	computeScript = `local words, seen = {}, {}
for i = 1, 200 do
  local word = string.sub(ARGV[1], i % 7 + 1, i % 7 + 4) .. (i * 7919 % 101)
  seen[word] = (seen[word] or 0) + 1
  words[#words + 1] = word
end
table.sort(words)
local sum = 0
for _, word in ipairs(words) do sum = sum + seen[word] * string.byte(word, -1) end
return sum + #table.concat(words, ',')`
)

func init() {
	const locks, owner = 100_000, "3f2a9c1e-owner:1"
	// both runs a script by its text and by its hash.
	both := func(name, script string, data []fill, args ...any) []row {
		data = append(data, fill{1, load.Command("SCRIPT", "LOAD", script)})
		call := func(command, script string) speed {
			return speed{request: append(load.Command(command, script), load.Command(args...)...), pipeline: 16, floor: replyInt}
		}
		return []row{
			{name: name + "/eval", data: data, workload: call("EVAL", script)},
			{name: name + "/evalsha", data: data, workload: call("EVALSHA", fmt.Sprintf("%x", sha1.Sum([]byte(script))))},
		}
	}
	held := []fill{{locks, load.Command("SET", key(load.InOrder), owner)}}
	lock := []any{"1", key(load.Uniform(locks)), owner, "3600000"}
	compute := row{name: "compute", workload: speed{
		request: load.Command("EVAL", computeScript, "0", owner), connections: 4, pipeline: 16,
	}}
	register(group{
		name: "scripts",
		description: "50 connections, pipeline 16, 100,000 locks. renew compares and extends a lock in two calls; " +
			"reentrant-lock takes one in four. compute builds, counts and sorts 200 strings, on 4 connections.",
		rows: slices.Concat(
			both("renew", renewScript, held, lock...),
			both("reentrant-lock", reentrantLockScript, nil, lock...),
			[]row{compute},
		),
	})
}
