// Package id makes unique 64-bit IDs, and a form of them that is safe to publish.
//
// A Clock's IDs encode their time and increase across all processes, at one call to the server
// each. Segments hands out IDs from memory, which increase within a process. Neither reads this
// machine's clock, nor needs a machine number.
package id

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/kit"
)

// An ID from a Clock is a zero bit, 41 bits of milliseconds since epoch, and 22
// bits of sequence. That lasts until the year 2094.
const (
	sequenceBits = 22
	timeBits     = 41
	epoch        = 1735689600000 // 2025-01-01 UTC

	// MaxBatch is the maximum number of IDs that Reserve takes at once.
	MaxBatch = 1 << sequenceBits
)

// ErrExhausted means that no ID is left.
var ErrExhausted = errors.New("id: the IDs have run out")

// The next free ID is kept in two halves, since Lua's numbers have 53 bits. The
// result is the highest of that, the clock, and what the caller has seen. A retry
// only skips IDs.
var reserveScript = kit.NewScript(`
local kept = redis.call('HMGET', KEYS[1], 'time', 'sequence')
local time, sequence = tonumber(kept[1]) or 0, tonumber(kept[2]) or 0
local function raise(t, s)
	if t > time or (t == time and s > sequence) then time, sequence = t, s end
end
raise(now() - ARGV[1], 0)
raise(tonumber(ARGV[2]), tonumber(ARGV[3]))
local after = sequence + ARGV[4]
redis.call('HSET', KEYS[1], 'time', time + math.floor(after / ARGV[5]), 'sequence', after % ARGV[5])
return {time, sequence}`)

// A Clock makes IDs of the server's time and a sequence. When that clock steps back, IDs
// continue from the last one. It is safe for concurrent use.
type Clock struct {
	client *kit.Client
	keys   []string
	floor  atomic.Int64 // above every ID that this Clock has returned
}

// NewClock returns the Clock of that name. IDs are unique within a name.
func NewClock(client *kit.Client, name string) (*Clock, error) {
	if client == nil || name == "" {
		return nil, errors.New("id: a Clock needs a client and a name")
	}
	return &Clock{client: client, keys: []string{client.Key("id", name, "clock")}}, nil
}

// Next returns an ID above all that any process got before the call.
func (c *Clock) Next(ctx context.Context) (int64, error) { return c.Reserve(ctx, 1) }

// Reserve takes n consecutive IDs, and returns the first.
func (c *Clock) Reserve(ctx context.Context, n int) (int64, error) {
	if n < 1 || n > MaxBatch {
		return 0, fmt.Errorf("id: cannot reserve %d IDs, only 1 to %d", n, MaxBatch)
	}
	floor := c.floor.Load()
	halves, err := c.client.Run(ctx, reserveScript, c.keys, kit.Int(int64(epoch)),
		kit.Int(floor>>sequenceBits), kit.Int(floor%MaxBatch), kit.Int(n), kit.Int(MaxBatch)).AsIntSlice()
	if err != nil {
		return 0, err
	}
	if halves[0] >= 1<<timeBits-2 {
		return 0, ErrExhausted
	}
	first := halves[0]<<sequenceBits | halves[1]
	for next := first + int64(n); floor < next && !c.floor.CompareAndSwap(floor, next); {
		floor = c.floor.Load()
	}
	return first, nil
}

// Time returns when a Clock made an ID.
func Time(id int64) time.Time { return time.UnixMilli(id>>sequenceBits + epoch) }
