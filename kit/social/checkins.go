package social

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/internal/calendar"
)

// CheckInOptions configure CheckIns. The zero value is ready to use.
type CheckInOptions struct {
	// Zone decides when a day begins. The default is UTC, not the machine's zone.
	Zone *time.Location
}

// CheckIns records the days on which each user checked in, in a bitmap of at most
// 46 bytes for each year.
type CheckIns struct {
	c        *kit.Client
	name     string
	calendar calendar.Calendar
}

// NewCheckIns returns the check-ins of that name. It does not call the server.
func NewCheckIns(c *kit.Client, name string, o CheckInOptions) (*CheckIns, error) {
	if err := checkName(c, name); err != nil {
		return nil, err
	}
	days, err := calendar.New(o.Zone, 0)
	return &CheckIns{c, name, days}, err
}

func (c *CheckIns) bit(user string, day calendar.Day) (key string, offset int) {
	date := day.Date()
	return c.c.Key("checkins", user, c.name, strconv.Itoa(date.Year())), date.YearDay() - 1
}

// markScript sets a bit, and perhaps the key's expiry. It reports whether that is new.
var markScript = kit.NewOnce(`
local was = redis.call('SETBIT', KEYS[1], ARGV[1], 1)
if ARGV[2] then redis.call('PEXPIREAT', KEYS[1], ARGV[2]) end
return 1 - was`)

// CheckIn marks the day of at. It reports true to only one call for a user and day,
// which can therefore give a reward.
func (c *CheckIns) CheckIn(ctx context.Context, user string, at time.Time) (bool, error) {
	key, offset := c.bit(user, c.calendar.Day(at))
	return c.c.Run(ctx, markScript, []string{key}, kit.Int(offset)).AsBool()
}

// Streak returns the number of days in a row, up to the day of at, on which the
// user checked in. A streak that reached the day before is still alive.
func (c *CheckIns) Streak(ctx context.Context, user string, at time.Time) (streak int, err error) {
	checkedIn, today := c.newDayReader(ctx, user), c.calendar.Day(at)
	for day := today; ; day-- {
		switch yes, err := checkedIn(day); {
		case err != nil:
			return 0, err
		case yes:
			streak++
		case day != today:
			return streak, nil
		}
	}
}

// Days says for each day from that of from to that of to, both included, whether
// the user checked in: at most 3,660.
func (c *CheckIns) Days(ctx context.Context, user string, from, to time.Time) ([]bool, error) {
	days, err := c.calendar.Days(from, to)
	if err != nil {
		return nil, fmt.Errorf("social: %w", err)
	}
	checkedIn, marks := c.newDayReader(ctx, user), make([]bool, len(days))
	for i, day := range days {
		if marks[i], err = checkedIn(day); err != nil {
			return nil, err
		}
	}
	return marks, nil
}

// newDayReader looks up neighbouring days, and fetches each year's bitmap on first use.
func (c *CheckIns) newDayReader(ctx context.Context, user string) func(calendar.Day) (bool, error) {
	var fetched, bitmap string
	return func(day calendar.Day) (yes bool, err error) {
		key, offset := c.bit(user, day)
		if key != fetched {
			if bitmap, err = c.c.Retry(ctx, c.c.B().Get().Key(key).Build()).ToString(); err != nil && !rueidis.IsRedisNil(err) {
				return false, err
			}
			fetched = key
		}
		return offset/8 < len(bitmap) && bitmap[offset/8]&(0x80>>(offset%8)) != 0, nil
	}
}
