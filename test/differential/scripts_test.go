package differential

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/lua/luatest"
	"github.com/redstart-db/redstart/internal/testutil/conformance"
)

// A generated program is dozens of statements, so each is followed by short
// scripts, which keep a run of this family as quick as that of any other.
const scriptsPerProgram = 20

func TestScripts(t *testing.T) {
	conformance.Random(t, conformance.Family{Events: true, Next: func(g *conformance.Gen) {
		programs := luatest.Generator{Rand: g.Rand}
		g.Do("EVAL", programs.Program(), 0)
		for range scriptsPerProgram {
			scriptGen{g}.run()
		}
	}})
}

type scriptGen struct{ *conformance.Gen }

// run sends a script that calls commands and returns a value of any shape.
func (g scriptGen) run() {
	body := g.Pick("", "redis.setresp(3) ")
	for range g.IntN(3) {
		body += g.call() + " "
	}
	body += "return " + g.value(2)
	rest := []any{2, g.Key(), g.Key(), g.Value(), g.Integer(9)}
	if g.OneIn(5) {
		flags := g.Pick("", `, flags = {'no-writes'}`)
		g.Do("FUNCTION", "LOAD", "REPLACE", fmt.Sprintf(
			"#!lua name=lib\nredis.register_function{function_name = 'f', callback = function(KEYS, ARGV) %s end%s}", body, flags))
		g.Do(g.Pick("FCALL", "FCALL", "FCALL_RO"), "f", rest)
		return
	}
	g.Do(g.Pick("EVAL", "EVAL", "EVAL", "EVAL_RO"), g.Pick("", "", "", "#!lua\n", "#!lua flags=no-writes\n")+body, rest)
}

func (g scriptGen) call() string {
	command := g.Pick(
		"'set', K, V", "'get', K", "'incrby', K, N", "'del', K", "'mget', K, K", "'append', K, 'x'", "'type', K", "'exists', K",
		"'rpush', K, V, N", "'lpop', K", "'lpop', K, 2", "'lrange', K, 0, N", "'blpop', K, 0",
		"'hset', K, 'f', V", "'hgetall', K", "'hincrby', K, 'f', N", "'sadd', K, 'm'", "'smembers', K",
		"'zadd', K, N, 'm'", "'zscore', K, 'm'", "'zrange', K, 0, -1, 'withscores'", "'zpopmin', K",
		"'publish', K, V", "'echo', N", "'get'", "'nosuch', K", "'watch', K", "'echo', {}")
	return "redis." + g.Pick("call", "pcall", "pcall") + "(" + strings.NewReplacer(
		"K", g.Pick("KEYS[1]", "KEYS[2]", "'k0'"), "V", g.Pick("ARGV[1]", "0.1", "1e21"),
		"N", g.Pick("ARGV[2]", "3", "-1", "2^53", "1/3", "1e15"),
	).Replace(command) + ")"
}

func (g scriptGen) value(depth int) string {
	if depth == 0 || g.OneIn(3) {
		return g.Pick(g.call(), g.call(), g.call(), "nil", "true", "false", "-2.7", "2^63", "ARGV[1]", "KEYS", "cjson.null")
	}
	inner := g.value(depth - 1)
	return g.Pick(
		"{"+inner+", "+g.value(depth-1)+"}", "{"+inner+", 1}", "{map = {k = "+inner+"}}", "{set = {a = 1, b = 2}}",
		"{ok = "+inner+"}", "{double = "+inner+"}", "{big_number = '12'}", "{verbatim_string = {format = 'txt', string = "+inner+"}}",
		"redis.error_reply('MY reason')", "redis.status_reply("+inner+")", "type("+inner+" or nil)", "{pcall(function() return "+inner+" end)}")
}
