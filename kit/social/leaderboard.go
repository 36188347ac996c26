package social

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/internal/calendar"
)

// MaxScore is the largest score, of either sign, that a sorted set holds exactly.
const MaxScore = 1<<53 - 1

// ErrScore means that a score would pass MaxScore. Nothing has been added.
var ErrScore = errors.New("social: the score would be too large to hold exactly")

// A Period is the interval that one board covers.
type Period string

// The periods. A week begins on Monday.
const (
	Day     Period = "day"
	Week    Period = "week"
	Month   Period = "month"
	Year    Period = "year"
	AllTime Period = "all"
)

var periods = []Period{Day, Week, Month, Year, AllTime}

// bounds returns the first and last days of the period around a day.
func (p Period) bounds(day calendar.Day) (first, last calendar.Day) {
	date := day.Date()
	switch p {
	case Week:
		first = day - calendar.Day(date.Weekday()+6)%7
		return first, first + 6
	case Month:
		first = day - calendar.Day(date.Day()-1)
		return first, calendar.Of(first.Date().AddDate(0, 1, -1))
	case Year:
		first = day - calendar.Day(date.YearDay()-1)
		return first, calendar.Of(first.Date().AddDate(1, 0, -1))
	}
	return day, day
}

// LeaderboardOptions configure a Leaderboard. The zero value is ready to use.
type LeaderboardOptions struct {
	// Periods are those that have boards. The default is all five.
	Periods []Period
	// Zone decides when a day begins. The default is UTC, not the machine's zone.
	Zone *time.Location
	// Keep is how long a board outlives its period: 400 days by default.
	Keep time.Duration
}

// A Leaderboard ranks members by their points in each period.
type Leaderboard struct {
	c        *kit.Client
	name     string
	periods  []Period
	calendar calendar.Calendar
}

// NewLeaderboard returns the leaderboard of that name. It does not call the server.
func NewLeaderboard(c *kit.Client, name string, o LeaderboardOptions) (*Leaderboard, error) {
	if err := checkName(c, name); err != nil {
		return nil, err
	}
	for _, p := range o.Periods {
		if !slices.Contains(periods, p) {
			return nil, fmt.Errorf("social: period %q is not one of %q", p, periods)
		}
	}
	if len(o.Periods) == 0 {
		o.Periods = periods
	}
	days, err := calendar.New(o.Zone, o.Keep)
	if err != nil {
		return nil, fmt.Errorf("social: %w", err)
	}
	return &Leaderboard{c, name, slices.Compact(slices.Sorted(slices.Values(o.Periods))), days}, nil
}

// board returns a board's key, and when it expires, or "" for never.
func (l *Leaderboard) board(p Period, at time.Time) (key, expiry string) {
	if p == AllTime {
		return l.c.Key("board", l.name, string(p)), ""
	}
	first, last := p.bounds(l.calendar.Day(at))
	return l.c.Key("board", l.name, string(p), first.String()), kit.Int(l.calendar.Expiry(last))
}

var (
	scoreScript = kit.NewOnce(`
local member, points = ARGV[1], ARGV[2]
for _, board in ipairs(KEYS) do
	if math.abs((redis.call('ZSCORE', board, member) or 0) + points) >= 2^53 then return 0 end
end
for i, board in ipairs(KEYS) do
	redis.call('ZINCRBY', board, points, member)
	if ARGV[i + 2] ~= '' then redis.call('PEXPIREAT', board, ARGV[i + 2]) end
end
return 1`)

	// Both return the number of members that beat the first, then members and scores.
	topScript = kit.NewScript(`
local found = redis.call('ZRANGE', KEYS[1], ARGV[1], ARGV[2], 'REV', 'WITHSCORES')
return {found[2] and redis.call('ZCOUNT', KEYS[1], '(' .. found[2], '+inf') or 0, found}`)
	standingScript = kit.NewScript(`
local score = redis.call('ZSCORE', KEYS[1], ARGV[1])
return score and {redis.call('ZCOUNT', KEYS[1], '(' .. score, '+inf'), {ARGV[1], score}} or {0, {}}`)
)

// Add gives a member points, which may be negative, on the board of every period
// that includes at.
func (l *Leaderboard) Add(ctx context.Context, member string, at time.Time, points int64) error {
	if points > MaxScore || points < -MaxScore {
		return ErrScore
	}
	var keys []string
	args := []string{member, kit.Int(points)}
	for _, p := range l.periods {
		key, expiry := l.board(p, at)
		keys, args = append(keys, key), append(args, expiry)
	}
	added, err := l.c.Run(ctx, scoreScript, keys, args...).AsBool()
	if err == nil && !added {
		return ErrScore
	}
	return err
}

// A Standing is a member's position on a board.
type Standing struct {
	Member string
	Score  int64
	// Rank counts from 1. Equal scores share one, as in 1, 2, 2, 4.
	Rank int64
}

// Top returns up to n standings, best first, after skipping some, from the board
// of the period that includes at.
func (l *Leaderboard) Top(ctx context.Context, p Period, at time.Time, skip, n int) ([]Standing, error) {
	if err := checkPage(n); err != nil {
		return nil, err
	}
	last := skip + n - 1
	if skip < 0 || last < 0 {
		return nil, fmt.Errorf("social: cannot skip %d standings", skip)
	}
	return l.fetchStandings(ctx, topScript, p, at, skip, kit.Int(skip), kit.Int(last))
}

// Standing returns a member's position on the board of the period that includes at. Its Rank is
// 0 if the member is not there.
func (l *Leaderboard) Standing(ctx context.Context, p Period, at time.Time, member string) (Standing, error) {
	found, err := l.fetchStandings(ctx, standingScript, p, at, 0, member)
	if len(found) == 0 {
		return Standing{Member: member}, err
	}
	return found[0], nil
}

func (l *Leaderboard) fetchStandings(ctx context.Context, script *kit.Script, p Period, at time.Time, skipped int, args ...string) ([]Standing, error) {
	if !slices.Contains(l.periods, p) {
		return nil, fmt.Errorf("social: period %q is not among the leaderboard's %q", p, l.periods)
	}
	key, _ := l.board(p, at)
	reply, err := l.c.Run(ctx, script, []string{key}, args...).ToArray()
	if err != nil {
		return nil, err
	}
	better, err := reply[0].AsInt64()
	if err != nil {
		return nil, err
	}
	scores, err := reply[1].AsZScores()
	return assignRanks(scores, better, skipped), err
}

func assignRanks(scores []rueidis.ZScore, better int64, skipped int) []Standing {
	standings := make([]Standing, len(scores))
	for i, s := range scores {
		if i > 0 && s.Score != scores[i-1].Score {
			better = int64(skipped + i)
		}
		standings[i] = Standing{Member: s.Member, Score: int64(s.Score), Rank: better + 1}
	}
	return standings
}
