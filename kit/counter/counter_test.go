package counter_test

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/redstart-db/redstart/kit/counter"
	"github.com/redstart-db/redstart/test/kittest"
)

func TestMain(m *testing.M) { kittest.Main(m, nil) }

type counts = map[string]int64

func TestCountsAreExactAndIndependent(t *testing.T) {
	c, ctx := kittest.Must(counter.New(kittest.New(t).Client(), "posts")), t.Context()
	kittest.Equal(t, kittest.Must(c.Add(ctx, "1", "views", math.MaxInt64)), math.MaxInt64)
	if _, err := c.Add(ctx, "1", "views", 1); err == nil {
		t.Error("the count overflowed")
	}
	kittest.Must(c.Add(ctx, "1", "shares", 2))
	kittest.Equal(t, kittest.Must(c.Add(ctx, "1", "shares", -2)), 0)
	kittest.Must(c.Add(ctx, "2", "views", -3))
	kittest.Equal(t, kittest.Must(c.GetAll(ctx, "1", "none", "2")), []counts{{"views": math.MaxInt64}, {}, {"views": -3}})
	kittest.Equal(t, len(kittest.Must(c.GetAll(ctx))), 0)
	kittest.Check(t, c.Delete(ctx, "1"))
	kittest.Equal(t, kittest.Must(c.Get(ctx, "1")), counts{})
}

func TestDaysFollowTheZoneAcrossDaylightSavingChanges(t *testing.T) {
	zone, ctx := kittest.Must(time.LoadLocation("America/New_York")), t.Context()
	d := kittest.Must(counter.NewDaily(kittest.New(t).Client(), "orders", counter.DailyOptions{Zone: zone}))
	long := time.Date(2120, 11, 3, 0, 0, 0, 0, zone).UTC() // a day of 25 hours
	for _, after := range []time.Duration{-1, 0, 25*time.Hour - 1, 25 * time.Hour} {
		kittest.Must(d.Add(ctx, "shop", long.Add(after), 1))
	}
	kittest.Equal(t, kittest.Must(d.Range(ctx, "shop", long.Add(-25*time.Hour), long.Add(25*time.Hour))), []int64{0, 1, 2, 1})
	kittest.Equal(t, kittest.Must(d.Get(ctx, "shop", long)), 2)
}

func TestDailyCountExpiresAfterItsDay(t *testing.T) {
	c, ctx := kittest.New(t).Client(), t.Context()
	d := kittest.Must(counter.NewDaily(c, "orders", counter.DailyOptions{Keep: time.Hour}))
	at := time.Date(2120, 5, 1, 9, 0, 0, 0, time.UTC)
	kittest.Must(d.Add(ctx, "shop", at, 1))
	expiry := c.Retry(ctx, c.B().Expiretime().Key(c.Key("daily", "shop", "orders", "2120-05-01")).Build())
	kittest.Equal(t, kittest.Must(expiry.AsInt64()), at.Add(16*time.Hour).Unix())
}

func TestMarkingReadKeepsWhatArrivedMeanwhile(t *testing.T) {
	u, ctx := kittest.Must(counter.NewUnread(kittest.New(t).Client(), "chat")), t.Context()
	shown := kittest.Must(u.Add(ctx, "ann", "bob", 3))
	kittest.Must(u.Add(ctx, "ann", "bob", 1))
	kittest.Equal(t, kittest.Must(u.MarkRead(ctx, "ann", "bob", shown)), 1)
	kittest.Equal(t, kittest.Must(u.MarkRead(ctx, "ann", "cy", 9)), 0)
	kittest.Equal(t, kittest.Must(u.Add(ctx, "ann", "cy", 2)), 2)
	bySource, total, err := u.Get(ctx, "ann")
	kittest.Equal(t, []any{bySource, total, err}, []any{counts{"bob": 1, "cy": 2}, int64(3), nil})
}

func TestLostRepliesCountOnceAndOutagesAreErrors(t *testing.T) {
	c, network := kittest.New(t).FaultyClient()
	objects, unread := kittest.Must(counter.New(c, "n")), kittest.Must(counter.NewUnread(c, "n"))
	daily, now := kittest.Must(counter.NewDaily(c, "n", counter.DailyOptions{})), time.Now()
	adds := []func(context.Context) (int64, error){
		func(ctx context.Context) (int64, error) { return objects.Add(ctx, "a", "views", 5) },
		func(ctx context.Context) (int64, error) { return daily.Add(ctx, "a", now, 5) },
		func(ctx context.Context) (int64, error) { return unread.Add(ctx, "a", "b", 5) },
	}
	for i, add := range adds {
		network.LoseReply("EVAL")
		kittest.Equal(t, kittest.Must(add(t.Context())), 5)
		kittest.Equal(t, kittest.Must(add(t.Context())), 10)
		kittest.Equal(t, network.LostReplies(), i+1)
	}
	network.Down()
	for _, add := range adds {
		_, err := add(kittest.ShortContext(t))
		kittest.ErrorIs(t, err, context.DeadlineExceeded)
	}
}

func TestInvalidInputIsRefused(t *testing.T) {
	c, ctx, now := kittest.New(t).Client(), t.Context(), time.Now()
	daily, store := kittest.Must(counter.NewDaily(c, "n", counter.DailyOptions{})), newDatabase(t).store
	_, name := counter.New(c, "")
	_, keep := counter.NewDaily(c, "n", counter.DailyOptions{Keep: -1})
	_, backwards := daily.Range(ctx, "a", now, now.AddDate(0, 0, -2))
	_, ages := daily.Range(ctx, "a", time.Time{}, now)
	_, negative := kittest.Must(counter.NewUnread(c, "n")).MarkRead(ctx, "a", "b", -1)
	_, noStore := counter.NewWriteBehind(c, "n", counter.SQL(nil, "", ""), counter.WriteBehindOptions{})
	_, batch := counter.NewWriteBehind(c, "n", store, counter.WriteBehindOptions{Batch: -1})
	_, every := counter.NewWriteBehind(c, "n", store, counter.WriteBehindOptions{Every: -1})
	object := newWriteBehind(c, store).Add(ctx, "", 1)
	if i := slices.Index([]error{name, keep, backwards, ages, negative, noStore, batch, every, object}, nil); i >= 0 {
		t.Errorf("call %d was accepted", i)
	}
}
