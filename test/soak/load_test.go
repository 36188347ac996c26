//go:build soak && linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart/internal/testutil/harness"
)

const (
	batch   = 10
	ledgers = 16
)

// transientErrors are the errors that a fault explains.
var transientErrors = strings.Fields("READONLY MASTERDOWN LOADING CLUSTERDOWN TRYAGAIN MOVED ASK EXECABORT")

// load is a client library's steady work. Each batch also sets a bit of a ledger, which
// is never evicted, so that a lost write shows.
type load struct {
	*deployment
	random       *rand.Rand
	randomBytes  string
	batches      int
	acknowledged []int
	done, failed int
	causes       map[string]int
}

func newLoad(d *deployment) *load {
	randomBytes := make([]byte, 256<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(randomBytes)
	return &load{deployment: d, random: rand.New(rand.NewPCG(1, 2)), randomBytes: string(randomBytes), causes: map[string]int{}}
}

func ledgerBit(n int) (key string, bit int64) {
	return fmt.Sprint("ledger:", n%ledgers), int64(n / ledgers)
}

func (l *load) run(ctx context.Context) {
	runEvery(ctx, batch*time.Second/time.Duration(*rate), func() {
		p := l.client.Pipeline()
		key, bit := ledgerBit(l.batches)
		entry := p.SetBit(ctx, key, bit, 1)
		for p.Len() < batch {
			l.queue(ctx, p)
		}
		commands, _ := p.Exec(context.WithoutCancel(ctx))
		for _, c := range commands {
			l.count(c)
		}
		l.batches++
		if entry.Err() == nil {
			l.acknowledged = append(l.acknowledged, l.batches-1)
		}
	})
}

func (l *load) count(c redis.Cmder) {
	err := c.Err()
	if err == nil || errors.Is(err, redis.Nil) {
		l.done++
		return
	}
	code, _, _ := strings.Cut(err.Error(), " ")
	l.causes[code]++
	l.failed++
	if errors.As(err, new(redis.Error)) && !slices.Contains(transientErrors, code) {
		l.Errorf("%s: %v", c.Name(), err)
	}
}

// queue adds a command or two. Every collection is bounded, and most keys are evicted.
func (l *load) queue(ctx context.Context, p redis.Pipeliner) {
	r := l.random
	name := func(kind string, n int) string { return fmt.Sprint(kind, ":", r.IntN(n)) }
	text := func(maxLength int) string { return l.randomBytes[r.IntN(1000):][:r.IntN(maxLength)] }
	switch r.IntN(16) {
	case 0, 1, 2:
		p.Set(ctx, name("string", 100_000), text(16<<10), 0)
	case 3:
		p.Set(ctx, name("brief", 100_000), text(200), time.Duration(1+r.IntN(5000))*time.Millisecond)
	case 4, 5:
		p.Get(ctx, name("string", 100_000))
	case 6:
		key, field := name("hash", 5), name("field", 1000)
		p.HSet(ctx, key, field, text(100))
		p.HPExpire(ctx, key, time.Duration(1+r.IntN(60))*time.Second, field)
	case 7:
		key := name("list", 5)
		p.LPush(ctx, key, text(300))
		p.LTrim(ctx, key, 0, 200)
	case 8:
		p.SAdd(ctx, name("set", 3), name("member", 300))
		p.SPop(ctx, name("set", 20))
	case 9:
		p.ZIncrBy(ctx, name("zset", 3), r.Float64(), name("member", 300))
		p.ZRange(ctx, name("zset", 3), 0, 20)
	case 10:
		p.XAdd(ctx, &redis.XAddArgs{Stream: name("stream", 3), MaxLen: 200, Approx: true, Values: []string{"f", text(200)}})
	case 11:
		p.Eval(ctx, streamWorker, []string{name("stream", 3)}, name("consumer", 4))
	case 12: // a script that has not been seen, as from a program that puts values in its source
		p.Eval(ctx, fmt.Sprintf("return cjson.encode{redis.call('INCRBY', KEYS[1], %d)}", r.IntN(1e6)), []string{name("count", 50)})
	case 13:
		p.Publish(ctx, "news", text(16<<10))
	case 14:
		p.PFAdd(ctx, name("visitors", 3), r.Int())
	case 15:
		p.Del(ctx, name([]string{"hash", "list", "set", "zset", "stream"}[r.IntN(5)], 300))
	}
}

const streamWorker = `
redis.pcall('XGROUP', 'CREATE', KEYS[1], 'workers', 0, 'MKSTREAM')
local read = redis.call('XREADGROUP', 'GROUP', 'workers', ARGV[1], 'COUNT', 5, 'STREAMS', KEYS[1], '>')
for _, entry in ipairs(read and read[1][2] or {}) do redis.call('XACK', KEYS[1], 'workers', entry[1]) end`

func (l *load) check() {
	l.Logf("%d commands succeeded and %d failed: %v", l.done, l.failed, l.causes)
	if l.failed > l.done/5 || l.done == 0 {
		l.Error("too many failed")
	}
	bits := map[string]string{}
	for i := range ledgers {
		key, _ := ledgerBit(i)
		l.WaitUntil(key, func() (err error) {
			bits[key], err = l.client.Get(l.Context(), key).Result()
			return err
		})
	}
	for _, n := range l.acknowledged {
		if key, bit := ledgerBit(n); bit/8 >= int64(len(bits[key])) || bits[key][bit/8]&(0x80>>(bit%8)) == 0 {
			l.Fatalf("the acknowledged write of batch %d is lost", n)
		}
	}
	l.Logf("all %d acknowledged ledger writes are present", len(l.acknowledged))
}

// shortSessions are what clients send before they disconnect without reading.
var shortSessions = []struct {
	request  string
	duration time.Duration
}{
	{"PING\r\n", 0},
	{"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$100000\r\nhalf a request", time.Second},
	{"HELLO 3\r\nCLIENT TRACKING ON\r\nGET constant\r\nGET ledger:1\r\n", 3 * time.Second},
	{"HELLO 3\r\nCLIENT TRACKING ON BCAST PREFIX string:\r\n", time.Second},
	{"WATCH ledger:0\r\nMULTI\r\nGET ledger:0\r\n", time.Second},
	{"MULTI\r\nINCR visits\r\nPEXPIRE visits 9000\r\nEXEC\r\n", time.Second},
	{"BLPOP nothing 0\r\n", time.Second},
	{"XREAD BLOCK 0 STREAMS stream:0 $\r\n", time.Second},
	{"MONITOR\r\n", time.Second},
	{"PSUBSCRIBE * n* ne* new* news* *s *ws *ews\r\n", 10 * time.Second},
	{"EVAL \"return string.rep('x', 6e6)\" 0\r\n", 2 * time.Second},
}

// churn connects clients to random nodes. They never read, and then disconnect.
func (d *deployment) churn(ctx context.Context) {
	r := rand.New(rand.NewPCG(3, 4))
	runEvery(ctx, 50*time.Second/time.Duration(*rate), func() {
		v, c := shortSessions[r.IntN(len(shortSessions))], d.Dial(d.all[r.IntN(len(d.all))].addr, harness.Timeout)
		if c.Err == nil {
			_, _ = io.WriteString(c.Conn, v.request)
			time.AfterFunc(v.duration, c.Close)
		}
	})
}
