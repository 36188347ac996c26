package counter

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/internal/calendar"
)

// DailyOptions configure a Daily. The zero value is ready to use.
type DailyOptions struct {
	// Zone decides when a day begins. The default is UTC, not the machine's zone.
	Zone *time.Location
	// Keep is how long a count outlives its day: 400 days by default.
	Keep time.Duration
}

// A Daily keeps a count for each object and day.
type Daily struct {
	keyFamily
	calendar calendar.Calendar
}

// NewDaily returns the daily counters of that name. It does not call the server.
func NewDaily(c *kit.Client, name string, o DailyOptions) (*Daily, error) {
	f, err := newFamily(c, "daily", name)
	if err != nil {
		return nil, err
	}
	days, err := calendar.New(o.Zone, o.Keep)
	if err != nil {
		return nil, fmt.Errorf("counter: %w", err)
	}
	return &Daily{f, days}, nil
}

var dailyScript = kit.NewOnce(`
redis.call('INCRBY', KEYS[1], ARGV[1])
local count = redis.call('GET', KEYS[1])
redis.call('PEXPIREAT', KEYS[1], ARGV[2])
return count`)

// Add adds n to the object's count for the day of at, and returns that count. A
// day that is past DailyOptions.Keep stays empty.
func (d *Daily) Add(ctx context.Context, object string, at time.Time, n int64) (int64, error) {
	day := d.calendar.Day(at)
	return d.c.Run(ctx, dailyScript, []string{d.key(object, day.String())}, kit.Int(n), kit.Int(d.calendar.Expiry(day))).AsInt64()
}

// Get returns the object's count for the day of at.
func (d *Daily) Get(ctx context.Context, object string, at time.Time) (int64, error) {
	counts, err := d.Range(ctx, object, at, at)
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}

// Range returns a count for each day from that of from to that of to, both
// included: at most 3,660.
func (d *Daily) Range(ctx context.Context, object string, from, to time.Time) ([]int64, error) {
	days, err := d.calendar.Days(from, to)
	if err != nil {
		return nil, fmt.Errorf("counter: %w", err)
	}
	keys := make([]string, len(days))
	for i, day := range days {
		keys[i] = d.key(object, day.String())
	}
	values, err := d.c.Retry(ctx, d.c.B().Mget().Key(keys...).Build()).ToArray()
	if err != nil {
		return nil, err
	}
	counts := make([]int64, len(values))
	for i, value := range values {
		if counts[i], err = value.AsInt64(); err != nil && !rueidis.IsRedisNil(err) {
			return nil, err
		}
	}
	return counts, nil
}
