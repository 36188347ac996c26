package conn

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/network/resp"
)

// In these, # is the number of a key, and % that of one of its ten members.
const (
	smallSetup = `SET s# 0123456789abcdef|HSET h# member:00000000% value:000000000%|RPUSH l# member:00000000%|SET w:member:00000000% %
		SADD e# member:00000000%|SADD f# member:00000001%|SADD f# member:00000000%|SADD i# 1%|ZADD z# % member:00000000%|ZADD y# % member:00000000%
		GEOADD g# 13.36% 38.11% member:00000000%|PFADD p# %|PFADD q# 1%|XADD x# 1%-1 field value:000000000%`
	smallCommands = `STRLEN s#|GETRANGE s# 2 9|TYPE s#|EXISTS s# s# s# s#|MGET s# s# s# s# s# s# s# s# s# s#|BITCOUNT s#|BITOP AND t# s# s#|LCS s# s#
		COPY s# t# REPLACE|OBJECT ENCODING s#|RANDOMKEY|SCAN 0 COUNT 100|EXPIRE t# 1000|MSET t# a t# b t# c t# d|DUMP s#|DUMP h#|DUMP z#|DUMP l#
		HLEN h#|HGET h# member:00000000%|HMGET h# member:00000000% member:00000000% member:00000000%|HGETALL h#|HRANDFIELD h#|HRANDFIELD h# 5 WITHVALUES|HSCAN h# 0
		LLEN l#|LRANGE l# 0 -1|LPOS l# member:00000000%|SORT l# ALPHA|SORT l# BY w:* GET w:*|SORT l# ALPHA STORE t#|SORT i#|COPY l# t# REPLACE
		SCARD e#|SISMEMBER e# member:00000000%|SMEMBERS e#|SRANDMEMBER e#|SRANDMEMBER e# 5|SSCAN e# 0|SINTER e# f#|SINTER i# i#|SINTERCARD 2 e# f#|SUNION e# f#|SDIFF f# e#|SUNIONSTORE t# e# f#
		ZSCORE z# member:00000000%|ZRANK z# member:00000000%|ZRANGE z# 0 -1 WITHSCORES|ZRANGEBYSCORE z# 2 7|ZCOUNT z# 2 7|ZRANDMEMBER z#|ZSCAN z# 0|ZRANGESTORE t# z# 0 -1
		ZINTER 2 z# y#|ZUNION 2 z# y#|ZDIFF 2 z# y#|ZINTERCARD 2 z# y#|ZUNIONSTORE t# 2 z# y#
		GEOPOS g# member:00000000%|GEODIST g# member:00000000% member:00000000%|GEOSEARCH g# FROMLONLAT 13.364 38.114 BYRADIUS 600 m ASC|GEOSEARCHSTORE t# g# FROMLONLAT 13.364 38.114 BYRADIUS 600 m
		PFCOUNT p#|PFCOUNT p# q#|PFMERGE q# p#|XLEN x#|XRANGE x# - +|XREAD COUNT 10 STREAMS x# 0|XINFO STREAM x#`
)

// BenchmarkPipelineOnSmallValues is BenchmarkPipeline for many commands, on 30,000
// keys of each type with ten members.
func BenchmarkPipelineOnSmallValues(b *testing.B) {
	const clients, depth, keys = 50, 16, 30_000
	w, random := newTestDriver(b, clients), rand.New(rand.NewPCG(1, 1))
	render := func(to []byte, line string, key, member func() int) []byte {
		args := strings.Fields(line)
		for i, arg := range args {
			args[i] = strings.ReplaceAll(strings.ReplaceAll(arg, "#", fmt.Sprintf(":%013d", key())), "%", fmt.Sprint(member()))
		}
		return resp.AppendCommand(to, args...)
	}
	lines := func(text string) []string {
		return strings.FieldsFunc(text, func(r rune) bool { return r == '|' || r == '\n' || r == '\t' })
	}
	for key := range keys {
		var input []byte
		for _, line := range lines(smallSetup) {
			for member := range 1 + 9*min(strings.Count(line, "%"), 1) {
				input = render(input, line, func() int { return key }, func() int { return member })
			}
		}
		w.runRound([][]byte{input}, func([]byte) {})
	}
	for _, line := range lines(smallCommands) {
		var rounds [][][]byte
		b.Run(line, func(b *testing.B) {
			for len(rounds) < keys/(clients*depth) {
				inputs := make([][]byte, clients)
				for i := range clients * depth {
					inputs[i/depth] = render(inputs[i/depth], line, func() int { return random.IntN(keys) }, func() int { return random.IntN(10) })
				}
				rounds = append(rounds, inputs)
			}
			b.ReportAllocs()
			b.ResetTimer()
			for i := range b.N/(clients*depth) + 1 {
				w.runRound(rounds[i%len(rounds)], func(out []byte) {
					if out[0] == '-' {
						b.Fatalf("%.80s", out)
					}
				})
			}
		})
	}
}
