package hash_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/module/moduletest"
)

var commonCommands = []string{
	"HSET h f value", "HGET h f", "HMGET h f g", "HINCRBY h n 1", "HINCRBYFLOAT h x 0.25", "HDEL h f", "HGETALL h",
	"HSETEX h EX 100 FIELDS 1 f value", "HEXPIRE h 100 FIELDS 1 f", "SADD s member", "SADD s 1 2", "SISMEMBER s member",
	"SREM s member", "SPOP s", "SMEMBERS s",
}

func TestCommonCommandsDoNotAllocate(t *testing.T) {
	for _, line := range commonCommands {
		if n := testing.AllocsPerRun(100, moduletest.Repeater(t, line)); n != 0 {
			t.Errorf("%s allocates %v times", line, n)
		}
	}
}

func TestCommandsExpireFieldsLazily(t *testing.T) {
	for _, c := range []struct{ command, reply, effects string }{
		{"HGET h a", "$-1", "HDEL h a"},
		{"HSCAN h 0 MATCH a", "0", ""},
		{"HVALS h", "VALUE", ""},
		{"HRANDFIELD h -3", "b b b", "HDEL h a"},
		{"HTTL h FIELDS 1 a", ":-2", ""},
		{"HDEL h a", ":0", "HDEL h a"},
		{"HPERSIST h FIELDS 1 a", ":-2", "HDEL h a"},
		{"HEXPIRE h 9 FIELDS 1 a", ":-2", "HDEL h a"},
		{"HGETEX h EX 9 FIELDS 1 a", "$-1", "HDEL h a"},
		{"HSETEX h FXX EX 9 FIELDS 1 a 2", ":0", "HDEL h a"},
		{"HSET h a 2", ":1", "HDEL h a hset h a 2"},
		{"HINCRBY h a 2", ":2", "HDEL h a hincrby h a 2"},
		{"HSETEX h KEEPTTL FIELDS 1 a 2", ":1", "HDEL h a hsetex h KEEPTTL FIELDS 1 a 2"},
		{"SORT l BY nosort GET *->a", "$-1", "HDEL h a"},
	} {
		for _, value := range []string{"small", strings.Repeat("large", 600)} {
			x := moduletest.NewIdleEngine(t)
			x.Do("RPUSH l h")
			x.Do("HSET h a 1 b " + value)
			x.Do("HPEXPIRE h 10 FIELDS 1 a")
			x.Clock.Advance(11 * time.Millisecond)
			if reply, effects := x.Do(c.command); reply != strings.Replace(c.reply, "VALUE", value, 1) || effects != c.effects {
				t.Errorf("%s on a %.5s hash: replied %q, journaled %q", c.command, value, reply, effects)
			}
		}
	}
}

func TestOversizedSampleIsRefusedWithoutAllocating(t *testing.T) {
	x := moduletest.NewIdleEngine(t)
	x.Do("SADD s a")
	reply, _ := x.Do("SRANDMEMBER s " + strconv.Itoa(-1<<62))
	if reply != "-"+string(command.ErrReplyTooBig) || cap(x.Client.Out.Buf) > 1<<10 {
		t.Errorf("replied %q in a buffer of %d bytes", reply, cap(x.Client.Out.Buf))
	}
}
