package social_test

import (
	"testing"
	"time"

	"github.com/redstart-db/redstart/kit/social"
	"github.com/redstart-db/redstart/test/kittest"
)

var east = time.FixedZone("east", 8*60*60)

// day returns, in UTC, the first moment of a day in the east. 2120 is a leap year,
// and far enough off that none of its days has expired.
func day(year int, month time.Month, d int) time.Time {
	return time.Date(year, month, d, 0, 0, 0, 0, east).UTC()
}

func TestPointsCountInEachPeriodThatIncludesThem(t *testing.T) {
	c, ctx := kittest.New(t).Client(), t.Context()
	board := kittest.Must(social.NewLeaderboard(c, "game", social.LeaderboardOptions{Zone: east, Keep: time.Hour}))
	monday := day(2120, 2, 5)
	kittest.Equal(t, monday.In(east).Weekday(), time.Monday)
	for points, at := range map[int64]time.Time{
		1: monday, 10: day(2120, 2, 12).Add(-1), 100: monday.Add(-1), 1000: day(2120, 3, 1), 10000: day(2120, 1, 1).Add(-1),
	} {
		kittest.Check(t, board.Add(ctx, "ann", at, points))
	}
	for period, expected := range map[social.Period]int64{social.Day: 1, social.Week: 11, social.Month: 111, social.Year: 1111, social.AllTime: 11111} {
		kittest.Equal(t, kittest.Must(board.Standing(ctx, period, monday, "ann")), social.Standing{"ann", expected, 1})
	}
	expiry := c.Retry(ctx, c.B().Expiretime().Key(c.Key("board", "game", "month", "2120-02-01")).Build())
	kittest.Equal(t, kittest.Must(expiry.AsInt64()), day(2120, 3, 1).Add(time.Hour).Unix())
}

func TestEqualScoresShareARankOnAnyPage(t *testing.T) {
	ctx, now := t.Context(), time.Now()
	o := social.LeaderboardOptions{Periods: []social.Period{social.Week, social.Week}}
	board := kittest.Must(social.NewLeaderboard(kittest.New(t).Client(), "game", o))
	expected := []social.Standing{{"top", social.MaxScore, 1}, {"c", 5, 2}, {"b", 5, 2}, {"a", 5, 2}, {"last", -1, 5}}
	for _, s := range expected {
		kittest.Check(t, board.Add(ctx, s.Member, now, s.Score))
	}
	kittest.ErrorIs(t, board.Add(ctx, "top", now, 1), social.ErrScore)
	for skip, s := range expected {
		kittest.Equal(t, kittest.Must(board.Top(ctx, social.Week, now, skip, 9)), expected[skip:])
		kittest.Equal(t, kittest.Must(board.Standing(ctx, social.Week, now, s.Member)), s)
	}
	kittest.Equal(t, len(kittest.Must(board.Top(ctx, social.Week, now, 5, 9))), 0)
	kittest.Equal(t, kittest.Must(board.Standing(ctx, social.Week, now, "nobody")).Rank, 0)
}

func TestStreakCrossesYearsAndSurvivesUntilADayIsMissed(t *testing.T) {
	c, ctx := kittest.Must(social.NewCheckIns(kittest.New(t).Client(), "app", social.CheckInOptions{Zone: east})), t.Context()
	for _, d := range []int{27, 29, 30, 31, 32, 33} { // of December
		kittest.Equal(t, kittest.Must(c.CheckIn(ctx, "ann", day(2120, 12, d))), true)
		kittest.Equal(t, kittest.Must(c.CheckIn(ctx, "ann", day(2120, 12, d+1).Add(-1))), false)
	}
	for d, expected := range map[int]int{26: 0, 27: 1, 28: 1, 29: 1, 31: 3, 33: 5, 34: 5, 35: 0} {
		kittest.Equal(t, kittest.Must(c.Streak(ctx, "ann", day(2120, 12, d))), expected)
	}
	kittest.Equal(t, kittest.Must(c.Days(ctx, "ann", day(2120, 12, 28), day(2121, 1, 3))), []bool{false, true, true, true, true, true, false})
}

func TestActivesAndRetention(t *testing.T) {
	a, ctx := kittest.Must(social.NewActives(kittest.New(t).Client(), "app", social.ActivesOptions{Zone: east})), t.Context()
	may := func(d int) time.Time { return day(2120, 5, d) }
	for d, active := range map[int][]int64{1: {0, 7, 8, 100_000, 7}, 2: {7, 9}, 8: {0, 8, 9}} {
		for _, user := range active {
			kittest.Must(a.Mark(ctx, user, may(d)))
		}
	}
	kittest.Equal(t, kittest.Must(a.Count(ctx, may(1), may(1))), 4)
	kittest.Equal(t, kittest.Must(a.Count(ctx, may(1), may(3660))), 5)
	for d, expected := range map[int]int64{1: 4, 2: 1, 3: 0, 8: 2} {
		cohort, retained, err := a.Retention(ctx, may(1), may(d))
		kittest.Equal(t, []any{cohort, retained, err}, []any{int64(4), expected, nil})
	}
}
