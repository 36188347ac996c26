// Package calendar numbers the days of a time zone, so that stepping through them is plain
// arithmetic despite daylight saving time.
package calendar

import (
	"cmp"
	"fmt"
	"time"
)

const (
	secondsPerDay = 24 * 60 * 60
	// MaxSpan is the most days that one call reads.
	MaxSpan = 3660
)

// A Day is a date, counted from 1 January 1970.
type Day int

// Of returns the date that t has in its own location.
func Of(t time.Time) Day {
	y, m, d := t.Date()
	return Day(time.Date(y, m, d, 0, 0, 0, 0, time.UTC).Unix() / secondsPerDay)
}

// Date returns the day's midnight in UTC, from which to read its year or weekday.
func (d Day) Date() time.Time { return time.Unix(int64(d)*secondsPerDay, 0).UTC() }

func (d Day) String() string { return d.Date().Format(time.DateOnly) }

// A Calendar is a time zone, and how long the data of its days is kept.
type Calendar struct {
	zone *time.Location
	keep time.Duration
}

// New returns a calendar. A nil zone is UTC, and a keep of zero is 400 days.
func New(zone *time.Location, keep time.Duration) (Calendar, error) {
	if keep < 0 {
		return Calendar{}, fmt.Errorf("Keep %v is negative", keep)
	}
	return Calendar{cmp.Or(zone, time.UTC), cmp.Or(keep, 400*24*time.Hour)}, nil
}

// Day returns the date of a moment.
func (c Calendar) Day(at time.Time) Day { return Of(at.In(c.zone)) }

// Days returns the dates from one moment's to another's, both included.
func (c Calendar) Days(from, to time.Time) ([]Day, error) {
	first, last := c.Day(from), c.Day(to)
	if last < first || last-first >= MaxSpan {
		return nil, fmt.Errorf("%v to %v is not a span of 1 to %d days", first, last, MaxSpan)
	}
	days := make([]Day, last-first+1)
	for i := range days {
		days[i] = first + Day(i)
	}
	return days, nil
}

// Expiry returns when the data of a period that ends with the day expires, in Unix milliseconds.
func (c Calendar) Expiry(last Day) int64 {
	y, m, d := last.Date().Date()
	// Not the next midnight, which some zones skip when their clocks change.
	return time.Date(y, m, d, 23, 59, 59, 0, c.zone).Add(time.Second).Add(c.keep).UnixMilli()
}
