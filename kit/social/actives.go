package social

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/internal/calendar"
)

// ActivesOptions configure Actives. The zero value is ready to use.
type ActivesOptions struct {
	// Zone decides when a day begins. The default is UTC, not the machine's zone.
	Zone *time.Location
	// Keep is how long a day is remembered after its end: 400 days by default.
	Keep time.Duration
	// Users is the bound on users' numbers, at most 2^32. A day takes a bit for each
	// number up to the highest seen, so the default, 2^27, allows it 16 MB.
	Users int64
}

// Actives records exactly which users were active on each day. Users are numbered
// densely from 0, as by a database's counter.
type Actives struct {
	c        *kit.Client
	name     string
	users    int64
	calendar calendar.Calendar
}

// NewActives returns the record of that name. It does not call the server.
func NewActives(c *kit.Client, name string, o ActivesOptions) (*Actives, error) {
	if err := checkName(c, name); err != nil {
		return nil, err
	}
	if o.Users < 0 || o.Users > 1<<32 {
		return nil, fmt.Errorf("social: Users is %d; give 1 to 2^32", o.Users)
	}
	days, err := calendar.New(o.Zone, o.Keep)
	if err != nil {
		return nil, fmt.Errorf("social: %w", err)
	}
	return &Actives{c, name, cmp.Or(o.Users, 1<<27), days}, nil
}

func (a *Actives) key(day calendar.Day) string { return a.c.Key("actives", a.name, day.String()) }

// Mark records that the user was active on the day of at, and reports whether that
// is new.
func (a *Actives) Mark(ctx context.Context, user int64, at time.Time) (bool, error) {
	if user < 0 || user >= a.users {
		return false, fmt.Errorf("social: user %d is outside 0 to %d; see ActivesOptions.Users", user, a.users-1)
	}
	day := a.calendar.Day(at)
	return a.c.Run(ctx, markScript, []string{a.key(day)}, kit.Int(user), kit.Int(a.calendar.Expiry(day))).AsBool()
}

// combineScript counts the bits of KEYS[2] and those of all days combined in
// KEYS[1], which no other client ever sees.
var combineScript = kit.NewScript(`
local first = redis.call('BITCOUNT', KEYS[2])
if #KEYS == 2 then return {first, first} end
redis.call('BITOP', ARGV[1], unpack(KEYS))
local combined = redis.call('BITCOUNT', KEYS[1])
redis.call('DEL', KEYS[1])
return {first, combined}`)

func (a *Actives) combine(ctx context.Context, operator string, days ...calendar.Day) (first, combined int64, err error) {
	keys := []string{a.c.Key("actives", a.name, "scratch")}
	for _, day := range days {
		keys = append(keys, a.key(day))
	}
	n, err := a.c.Run(ctx, combineScript, keys, operator).AsIntSlice()
	if err != nil {
		return 0, 0, err
	}
	return n[0], n[1], nil
}

// Count returns how many users were active on any day from that of from to that of
// to, both included: at most 3,660 days. The server reads them all in one step.
func (a *Actives) Count(ctx context.Context, from, to time.Time) (int64, error) {
	days, err := a.calendar.Days(from, to)
	if err != nil {
		return 0, fmt.Errorf("social: %w", err)
	}
	_, n, err := a.combine(ctx, "OR", days...)
	return n, err
}

// Retention returns how many users were active on the day of first, and how many of
// those were active on the day of later as well.
func (a *Actives) Retention(ctx context.Context, first, later time.Time) (cohort, retained int64, err error) {
	return a.combine(ctx, "AND", a.calendar.Day(first), a.calendar.Day(later))
}
