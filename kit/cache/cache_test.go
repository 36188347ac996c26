package cache_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/cache"
	"github.com/redstart-db/redstart/test/kittest"
)

func TestMain(m *testing.M) { kittest.Main(m, kittest.Children{"stampede": stampede}) }

type (
	options = cache.Options[string, string]
	texts   = cache.Cache[string, string]
)

var errBroken = errors.New("the database is down")

// A database counts its reads, and can fail or delay them.
type database struct {
	rows   sync.Map
	loads  atomic.Int64
	broken atomic.Bool
	gate   atomic.Pointer[chan struct{}]
}

func (d *database) load(_ context.Context, key string) (string, error) {
	row, found := d.rows.Load(key)
	d.loads.Add(1)
	if gate := d.gate.Swap(nil); gate != nil {
		*gate <- struct{}{}
		<-*gate
	}
	switch {
	case d.broken.Load():
		return "", errBroken
	case !found:
		return "", fmt.Errorf("no row: %w", cache.ErrNotFound)
	}
	return row.(string), nil
}

// holdNext stops the next load after its read: receive once to learn that it has
// got there, and close the channel to let it return.
func (d *database) holdNext() chan struct{} {
	gate := make(chan struct{})
	d.gate.Store(&gate)
	return gate
}

func (d *database) open(c *kit.Client, o options) *texts {
	if o.TTL == 0 {
		o.TTL, o.NotFoundTTL = time.Hour, max(o.NotFoundTTL, time.Hour)
	}
	o.Load, o.LoadTimeout = d.load, time.Hour
	return kittest.Must(cache.New(c, "rows", o))
}

func expect(t *testing.T, c *texts, key, expected string, expectedErr error) {
	t.Helper()
	if got, err := c.Get(t.Context(), key); got != expected || !errors.Is(err, expectedErr) {
		t.Errorf("Get(%q) = %q, %v; expected %q, %v", key, got, err, expected, expectedErr)
	}
}

func (d *database) expectLoads(t *testing.T, expected int64) {
	t.Helper()
	if got := d.loads.Load(); got != expected {
		t.Errorf("%d loads, expected %d", got, expected)
	}
}

func awaitValue(t *testing.T, c *texts, key, expected string) {
	t.Helper()
	kittest.WaitUntil(t, key+" is "+expected, func() bool { got, _ := c.Get(t.Context(), key); return got == expected })
}

// ageEntry makes a stored value older, on a server whose clock cannot be moved.
func ageEntry(t *testing.T, c *kit.Client, key string, by time.Duration) {
	cmd := c.B().Hincrby().Key(c.Key("cache:rows", key)).Field("fresh").Increment(-by.Milliseconds()).Build()
	kittest.Check(t, c.Do(t.Context(), cmd).Error())
}

func TestAbsenceIsCachedApartFromAnEmptyValue(t *testing.T) {
	var db database
	db.rows.Store("empty", "")
	c, network := kittest.New(t).FaultyClient()
	rows := db.open(c, options{Codec: kit.Raw[string]{}})
	for range 3 {
		network.LoseReply("EVAL")
		expect(t, rows, "empty", "", nil)
		expect(t, rows, "none", "", cache.ErrNotFound)
	}
	db.expectLoads(t, 2)
}

func TestEntriesExpire(t *testing.T) {
	var db database
	db.rows.Store("a", "old")
	env := kittest.New(t)
	rows := db.open(env.Client(), options{TTL: 100 * time.Millisecond})
	expect(t, rows, "a", "old", nil)
	expect(t, rows, "b", "", cache.ErrNotFound)
	db.rows.Store("a", "new")
	db.rows.Store("b", "new")
	env.Advance(101 * time.Millisecond)
	expect(t, rows, "a", "new", nil)
	expect(t, rows, "b", "new", nil)
}

func stampede(ctx context.Context, child kittest.Child) error {
	c := child.Client
	rows := kittest.Must(cache.New(c, "rows", options{TTL: time.Hour, LoadTimeout: kittest.Must(time.ParseDuration(child.Args[1])),
		Load: func(ctx context.Context, _ string) (string, error) {
			n := kittest.Must(c.Do(ctx, c.B().Incr().Key(c.Key("n", "loads")).Build()).AsInt64())
			<-child.Lines
			return "load " + kit.Int(n), nil
		}}))
	var started, all sync.WaitGroup
	results := make([]string, kittest.Must(strconv.Atoi(child.Args[0])))
	for i := range results {
		started.Add(1)
		all.Go(func() {
			started.Done()
			results[i], _ = rows.Get(ctx, "hot")
		})
	}
	started.Wait()
	fmt.Println("started")
	all.Wait()
	fmt.Println(slices.Compact(results))
	<-child.Lines
	return nil
}

func TestTenThousandMissesInFourProcessesLoadOnce(t *testing.T) {
	env := kittest.NewRealTime(t)
	var children []*kittest.Process
	for range 4 {
		children = append(children, env.Start("stampede", "2500", "1h"))
	}
	for _, child := range children {
		child.ReadLine()
	}
	for _, child := range children {
		child.Send("finish loading")
	}
	for _, child := range children {
		if got := child.ReadLine(); got != "[load 1]" {
			t.Errorf("a process got %s", got)
		}
	}
}

func TestLoadOfAKilledProcessIsTakenOver(t *testing.T) {
	t.Parallel()
	var db database
	db.rows.Store("hot", "mine")
	env := kittest.New(t)
	c := env.Client()
	victim := env.Start("stampede", "1", "1h")
	lease := c.Key("cache-load:rows", "hot")
	kittest.WaitUntil(t, "it loads", func() bool {
		return kittest.Must(c.Retry(t.Context(), c.B().Pttl().Key(lease).Build()).AsInt64()) > 0
	})
	victim.Kill()
	rows := db.open(c, options{})
	if _, err := rows.Get(kittest.ShortContext(t), "hot"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v while the lease lasted", err)
	}
	kittest.Check(t, c.Retry(t.Context(), c.B().Pexpire().Key(lease).Milliseconds(1).Build()).Error())
	env.Advance(2 * time.Millisecond)
	expect(t, rows, "hot", "mine", nil)
	db.expectLoads(t, 1)
}

func TestSlowLoadCannotOutliveAChange(t *testing.T) {
	changes := map[string]func(*texts) error{
		"invalidate": func(rows *texts) error { return rows.Invalidate(t.Context(), "a") },
		"update": func(rows *texts) error {
			return rows.Update(t.Context(), "a", func(context.Context) (string, error) { return "new", nil })
		},
	}
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			var db database
			db.rows.Store("a", "old")
			env := kittest.New(t)
			slow, other := db.open(env.Client(), options{}), db.open(env.Client(), options{})
			gate := db.holdNext()
			var all sync.WaitGroup
			all.Go(func() { expect(t, slow, "a", "old", nil) })
			<-gate
			db.rows.Store("a", "new")
			kittest.Check(t, change(other))
			all.Go(func() { expect(t, slow, "a", "new", nil) }) // joins the load that is in progress
			expect(t, other, "a", "new", nil)
			close(gate)
			all.Wait()
			expect(t, other, "a", "new", nil)
		})
	}
}

func TestUpdateStoresOnlyWithoutAConcurrentChange(t *testing.T) {
	var db database
	rows, ctx := db.open(kittest.New(t).Client(), options{}), t.Context()
	update := func(commit func() (string, error)) error {
		return rows.Update(ctx, "a", func(context.Context) (string, error) { return commit() })
	}
	kittest.Check(t, update(func() (string, error) { return "1", nil }))
	expect(t, rows, "a", "1", nil)
	kittest.Check(t, update(func() (string, error) { return "", cache.ErrNotFound }))
	expect(t, rows, "a", "", cache.ErrNotFound)
	db.expectLoads(t, 0)

	kittest.Check(t, update(func() (string, error) {
		return "earlier", update(func() (string, error) { db.rows.Store("a", "later"); return "later", nil })
	}))
	expect(t, rows, "a", "later", nil)
	if err := update(func() (string, error) { db.rows.Store("a", "unsure"); return "", errBroken }); !errors.Is(err, errBroken) {
		t.Errorf("got %v", err)
	}
	expect(t, rows, "a", "unsure", nil)
}

func TestReadsAreNeverOlderThanACompletedChange(t *testing.T) {
	var db database
	var committed atomic.Int64
	db.rows.Store("a", "0")
	env, last := kittest.New(t), int64(kittest.Size(150, 5000))
	var all sync.WaitGroup
	for range 2 {
		rows := db.open(env.Client(), options{})
		for range 3 {
			all.Go(func() {
				for floor := int64(0); floor < last; {
					floor = committed.Load()
					if got := kittest.Must(strconv.ParseInt(kittest.Must(rows.Get(t.Context(), "a")), 10, 64)); got < floor {
						t.Errorf("read %d after %d was committed", got, floor)
					}
				}
			})
		}
	}
	writer := db.open(env.Client(), options{LocalSize: 10})
	for n := int64(1); n <= last; n++ {
		db.rows.Store("a", kit.Int(n))
		kittest.Check(t, writer.Invalidate(t.Context(), "a"))
		committed.Store(n)
		expect(t, writer, "a", kit.Int(n), nil)
	}
	all.Wait()
}

func TestOldValueIsServedDuringOneRebuild(t *testing.T) {
	for name, o := range map[string]options{"stale": {Stale: time.Hour, ServeStale: true}, "ahead": {RefreshAhead: 30 * time.Minute}} {
		t.Run(name, func(t *testing.T) {
			var db database
			db.rows.Store("a", "old")
			env := kittest.New(t)
			c := env.Client()
			one, two := db.open(c, o), db.open(env.Client(), o)
			expect(t, one, "a", "old", nil)
			db.rows.Store("a", "new")
			ageEntry(t, c, "a", 40*time.Minute+o.Stale)
			gate := db.holdNext()
			expect(t, one, "a", "old", nil)
			<-gate
			expect(t, one, "a", "old", nil)
			expect(t, two, "a", "old", nil)
			close(gate)
			awaitValue(t, two, "a", "new")
			db.expectLoads(t, 2)
		})
	}
}

func TestBreakerSkipsTheLoaderAndServesStale(t *testing.T) {
	var db database
	var reports atomic.Int64
	db.rows.Store("a", "old")
	c := kittest.New(t).Client()
	rows := db.open(c, options{Stale: time.Hour, BreakAfter: 2, BreakFor: time.Hour, OnError: func(error) { reports.Add(1) }})
	expect(t, rows, "a", "old", nil)
	ageEntry(t, c, "a", time.Hour)
	db.broken.Store(true)
	expect(t, rows, "b", "", errBroken)
	for range 5 {
		expect(t, rows, "a", "old", nil)
	}
	expect(t, rows, "b", "", cache.ErrBreakerOpen)
	db.expectLoads(t, 3)
	if reports.Load() != 5 {
		t.Errorf("%d failures were reported", reports.Load())
	}

	recovering := db.open(c, options{Stale: time.Hour, BreakAfter: 1, BreakFor: 10 * time.Millisecond})
	expect(t, recovering, "a", "old", nil)
	db.rows.Store("a", "new")
	db.broken.Store(false)
	awaitValue(t, recovering, "a", "new")
}

func upTo(n int) []int {
	keys := make([]int, n)
	for i := range keys {
		keys[i] = i
	}
	return keys
}

func TestBatchesLoadOnlyWhatIsMissingWithJitter(t *testing.T) {
	c, ctx := kittest.New(t).Client(), t.Context()
	var sizes []int
	evens := kittest.Must(cache.New(c, "evens", cache.Options[int, int]{TTL: 100 * time.Hour, NotFoundTTL: time.Hour, LoadTimeout: time.Hour,
		LoadMany: func(_ context.Context, keys []int) (map[int]int, error) {
			sizes = append(sizes, len(keys))
			values := map[int]int{}
			for _, key := range keys {
				values[key-key%2] = -(key - key%2)
			}
			return values, nil
		}}))
	kittest.Check(t, evens.Warm(ctx, slices.Values(upTo(300))))
	got := kittest.Must(evens.GetMany(ctx, []int{2, 3, 400, 400, 401}))
	if !maps.Equal(got, map[int]int{2: -2, 400: -400}) || !slices.Equal(sizes, []int{256, 44, 2}) {
		t.Errorf("got %v from loads of %v", got, sizes)
	}
	var hours []int64
	for key := 0; key < 300; key += 2 {
		hours = append(hours, kittest.Must(c.Retry(ctx, c.B().Ttl().Key(c.Key("cache:evens", kit.Int(key))).Build()).AsInt64())/3600)
	}
	if low, high := slices.Min(hours), slices.Max(hours); low < 89 || high > 100 || high-low < 5 {
		t.Errorf("TTLs run from %d to %d hours", low, high)
	}
}

func TestFilterStopsOnlyKeysThatWereNeverAdded(t *testing.T) {
	c, ctx := kittest.New(t).Client(), t.Context()
	filter := kittest.Must(cache.NewFilter[int](c, "ids", 1000, 0.01))
	var loads atomic.Int64
	ids := kittest.Must(cache.New(c, "ids", cache.Options[int, int]{TTL: time.Hour, LoadTimeout: time.Hour, Filter: filter,
		Load: func(_ context.Context, key int) (int, error) { loads.Add(1); return key, nil }}))
	kittest.Must(ids.Get(ctx, -1)) // nothing is stopped before Fill
	kittest.Check(t, filter.Fill(ctx, slices.Values(upTo(1000))))
	got := kittest.Must(ids.GetMany(ctx, upTo(2000)[900:]))
	if len(got) > 130 || loads.Load() != int64(len(got)+1) || slices.Contains(kittest.Must(filter.MayContain(ctx, upTo(1000)...)), false) {
		t.Errorf("%d keys passed and %d were loaded, of 100 that exist", len(got), loads.Load())
	}
	if _, err := ids.Get(ctx, 5000); !errors.Is(err, cache.ErrNotFound) {
		t.Errorf("got %v", err)
	}
	kittest.Check(t, ids.Invalidate(ctx, 5000))
	kittest.Must(ids.Get(ctx, 5000))

	kittest.Check(t, c.Do(ctx, c.B().Del().Key(c.Key("filter", "ids", "9586", "7")).Build()).Error())
	kittest.Check(t, filter.Add(ctx, 1))
	kittest.Must(ids.Get(ctx, 6000)) // nor after an eviction
}

// awaitLocal waits until a Get needs no server, which a cancelled context shows.
func awaitLocal[K cache.Key, V any](t testing.TB, c *cache.Cache[K, V], key K, expected bool) {
	t.Helper()
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	kittest.WaitUntil(t, fmt.Sprintf("%v is local: %v", key, expected), func() bool {
		if expected {
			_, _ = c.Get(t.Context(), key)
		}
		_, err := c.Get(canceled, key)
		return errors.Is(err, context.Canceled) != expected
	})
}

func TestLocalCacheIsInvalidatedAndDroppedOnDisconnect(t *testing.T) {
	t.Parallel()
	var db database
	env := kittest.New(t)
	c, network := env.FaultyClient()
	cached, other := db.open(c, options{LocalSize: 100}), db.open(env.Client(), options{})
	change := func(key, value string) {
		db.rows.Store(key, value)
		kittest.Check(t, other.Invalidate(t.Context(), key))
	}
	for _, key := range []string{"a", "", "{%7B}:%"} {
		for _, value := range []string{"1", "2"} {
			awaitLocal(t, cached, key, true)
			change(key, value)
			awaitValue(t, cached, key, value)
		}
	}
	awaitLocal(t, cached, "a", true)
	network.Down()
	change("a", "3")
	awaitLocal(t, cached, "a", false)
	network.Up()
	awaitLocal(t, cached, "a", true)
	expect(t, cached, "a", "3", nil)
}

func TestLocalCacheIsDroppedWhenTheServerStopsResponding(t *testing.T) {
	t.Parallel()
	var db database
	env := kittest.New(t)
	expect(t, db.open(env.Client(), options{}), "a", "", cache.ErrNotFound)
	c, network := env.FaultyClientWithTimeout(300 * time.Millisecond)
	cached := db.open(c, options{LocalSize: 100})
	awaitLocal(t, cached, "a", true)
	network.Blackhole()
	awaitLocal(t, cached, "a", false)
}

func TestFaultsOfLoadersAndCodecsAreContained(t *testing.T) {
	c, ctx := kittest.New(t).Client(), t.Context()
	stuck := make(chan struct{})
	defer close(stuck)
	o := cache.Options[string, any]{TTL: time.Hour, LoadTimeout: time.Hour, Load: func(_ context.Context, key string) (any, error) {
		switch key {
		case "panicked":
			panic("boom")
		case "did not return":
			<-stuck
		case "encoding":
			return stuck, nil
		}
		return 7, nil
	}}
	rows := kittest.Must(cache.New(c, "rows", o))
	o.LoadTimeout = 10 * time.Millisecond
	shortTimeout := kittest.Must(cache.New(c, "rows", o))
	for key, rows := range map[string]*cache.Cache[string, any]{"panicked": rows, "encoding": rows, "did not return": shortTimeout} {
		if _, err := rows.Get(ctx, key); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: got %v", key, err)
		}
	}
	kittest.Must(rows.Get(ctx, "a"))
	var db database
	db.rows.Store("a", "now a string")
	expect(t, db.open(c, options{}), "a", "now a string", nil)
}

func TestCallsTimeOutWhenTheServerIsUnreachable(t *testing.T) {
	var db database
	c, network := kittest.New(t).FaultyClient()
	rows := db.open(c, options{})
	network.Blackhole()
	_, err := rows.Get(kittest.ShortContext(t), "a")
	for _, err := range []error{err, rows.Invalidate(kittest.ShortContext(t), "a"), rows.Update(kittest.ShortContext(t), "a", nil)} {
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	}
	db.expectLoads(t, 0)
}

func TestBadOptionsAreRefused(t *testing.T) {
	var db database
	c := kittest.New(t).Client()
	for i, corrupt := range []func(*options){
		func(o *options) { o.Load = nil },
		func(o *options) { o.TTL = 0 },
		func(o *options) { o.TTL = 60 },
		func(o *options) { o.Jitter = time.Hour },
		func(o *options) { o.RefreshAhead = 59 * time.Minute },
		func(o *options) { o.ServeStale = true },
		func(o *options) { o.Stale = -1 },
		func(o *options) { o.LocalSize = -1 },
	} {
		o := options{TTL: time.Hour, Load: db.load}
		corrupt(&o)
		if _, err := cache.New(c, "a", o); err == nil {
			t.Errorf("case %d was accepted", i)
		}
	}
	if _, err := cache.New(c, "a:b", options{TTL: time.Hour, Load: db.load}); err == nil {
		t.Error("a name with a colon was accepted")
	}
	for capacity, rate := range map[int]float64{0: 0.1, 1: 0, 2: 1, 1e9: 1e-6} {
		if _, err := cache.NewFilter[int](c, "a", capacity, rate); err == nil {
			t.Errorf("a filter of %d at %v was accepted", capacity, rate)
		}
	}
}

func BenchmarkLocalHit(b *testing.B) {
	rows := kittest.Must(cache.New(kittest.New(b).Client(), "rows", options{TTL: time.Hour, LocalSize: 10_000,
		Load: func(_ context.Context, key string) (string, error) { return key, nil }}))
	keys := make([]string, 1024)
	for i := range keys {
		keys[i] = "product:" + kit.Int(i)
		awaitLocal(b, rows, keys[i], true)
	}
	ctx := b.Context()
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if _, err := rows.Get(ctx, keys[i%1024]); err != nil {
			b.Fatal(err)
		}
	}
}
