package id_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redstart-db/redstart"
	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/id"
	"github.com/redstart-db/redstart/test/kittest"
)

func TestMain(m *testing.M) { kittest.Main(m, nil) }

type source interface {
	Next(context.Context) (int64, error)
}

var sources = map[string]func(*kit.Client) source{
	"clock": func(c *kit.Client) source { return kittest.Must(id.NewClock(c, "a")) },
	"segments": func(c *kit.Client) source {
		return kittest.Must(id.NewSegments(c, "a", id.SegmentOptions{Size: 7, Start: 100}))
	},
}

func TestIDsAreUniqueAndRiseDespiteLostReplies(t *testing.T) {
	for name, open := range sources {
		t.Run(name, func(t *testing.T) {
			env := kittest.New(t)
			lists := make([][]int64, 6)
			var all sync.WaitGroup
			for process := range 2 {
				c, network := env.FaultyClient()
				s := open(c)
				for worker := range 3 {
					all.Go(func() {
						for i := range 300 {
							if i%100 == 0 {
								network.LoseReply(env.Prefix)
							}
							lists[3*process+worker] = append(lists[3*process+worker], kittest.Must(s.Next(t.Context())))
						}
					})
				}
			}
			all.Wait()
			for _, list := range lists {
				if !slices.IsSorted(list) {
					t.Error("IDs decreased")
				}
			}
			ids := slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
			if len(ids) != 1800 || ids[0] <= 100 {
				t.Errorf("%d distinct IDs of 1800, from %d", len(ids), ids[0])
			}
		})
	}
}

func TestIDsRiseAcrossARestart(t *testing.T) {
	for name, open := range sources {
		dir, last := t.TempDir(), int64(0)
		for range 2 {
			server := kittest.Must(redstart.Open(redstart.Options{Dir: dir}))
			c := kittest.Must(kit.Embed(t.Context(), server, kit.Options{Timeout: kittest.Timeout}))
			next := kittest.Must(open(c).Next(t.Context()))
			if next <= last {
				t.Errorf("%s: %d follows %d", name, next, last)
			}
			last = next
			c.Close()
			kittest.Check(t, server.Close())
		}
	}
}

func TestClockContinuesFromAnIDInTheFuture(t *testing.T) {
	c, ctx := kittest.New(t).Client(), t.Context()
	clock, key := kittest.Must(id.NewClock(c, "a")), c.Key("id", "a", "clock")
	first := kittest.Must(clock.Next(ctx))
	if age := time.Since(id.Time(first)); age.Abs() > time.Hour {
		t.Errorf("a new ID is %v old", age)
	}
	// This is the state after the server's clock has stepped back an hour.
	kittest.Check(t, c.Do(ctx, c.B().Hincrby().Key(key).Field("time").Increment(3600_000).Build()).Error())
	batch := kittest.Must(clock.Reserve(ctx, id.MaxBatch))
	after := kittest.Must(kittest.Must(id.NewClock(c, "a")).Next(ctx))
	if id.Time(batch).Sub(id.Time(first)) != time.Hour || after != batch+id.MaxBatch {
		t.Errorf("%d, then a batch at %d, then %d", first, batch, after)
	}
	kittest.Check(t, c.Do(ctx, c.B().Del().Key(key).Build()).Error())
	if next := kittest.Must(clock.Next(ctx)); next < batch+id.MaxBatch {
		t.Errorf("after the key was lost, %d follows the batch at %d", next, batch)
	}
}

func TestSegmentsStopWhenTheCounterGoesBack(t *testing.T) {
	c := kittest.New(t).Client()
	s := sources["segments"](c)
	last := kittest.Must(s.Next(t.Context()))
	kittest.Check(t, c.Do(t.Context(), c.B().Del().Key(c.Key("id", "a", "count")).Build()).Error())
	for failures := 0; failures < 100; {
		next, err := s.Next(t.Context())
		if errors.Is(err, id.ErrRewound) {
			failures++
		} else if failures > 0 || next <= last || next > 1000 {
			t.Fatalf("%d, %v follows %d and %d failures", next, err, last, failures)
		}
		last = next
	}
}

func TestIDsWaitOnlyUntilTheDeadline(t *testing.T) {
	for name, open := range sources {
		c, network := kittest.New(t).FaultyClient()
		s := open(c)
		network.Down()
		if _, err := s.Next(kittest.ShortContext(t)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: got %v", name, err)
		}
		network.Up()
		kittest.Must(s.Next(t.Context()))
	}
}

func TestPublicFormIsReversibleOnlyWithItsKey(t *testing.T) {
	secret := []byte("0123456789abcdef")
	orders, users := kittest.Must(id.NewPublic(secret, "order")), kittest.Must(id.NewPublic(secret, "user"))
	var texts []string
	for _, n := range []int64{math.MinInt64, -1, 0, 1, 2, 3, 4, 5, math.MaxInt64} {
		text := orders.Encode(n)
		texts = append(texts, text)
		if got := kittest.Must(orders.Decode(text)); got != n {
			t.Errorf("%d came back as %d", n, got)
		}
		sameBytes := text[:21] + string(text[21]+1)
		for _, bad := range []string{users.Encode(n), "", text + "\n", text[:20] + "\r\n", sameBytes, strings.Repeat("!", 22)} {
			if _, err := orders.Decode(bad); !errors.Is(err, id.ErrInvalid) {
				t.Errorf("%q: got %v", bad, err)
			}
		}
	}
	if slices.IsSorted(texts) {
		t.Error("the public forms are in order")
	}
}

func BenchmarkSegments(b *testing.B) {
	server := kittest.Must(redstart.Open(redstart.Options{Dir: b.TempDir(), Addr: "127.0.0.1:0"}))
	defer server.Close()
	ctx := b.Context()
	c := kittest.Must(kit.Open(ctx, "redis://"+server.Addr(), kit.Options{}))
	defer c.Close()
	s := kittest.Must(id.NewSegments(c, "a", id.SegmentOptions{Size: 1000}))
	for b.Loop() {
		if _, err := s.Next(ctx); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "IDs/s")
}

func TestBadInputIsRefused(t *testing.T) {
	c := kittest.New(t).Client()
	clock := kittest.Must(id.NewClock(c, "a"))
	failure := func(_ any, err error) error { return err }
	for i, err := range []error{
		failure(id.NewClock(c, "")),
		failure(id.NewSegments(nil, "a", id.SegmentOptions{})),
		failure(id.NewSegments(c, "a", id.SegmentOptions{Size: -1})),
		failure(id.NewSegments(c, "a", id.SegmentOptions{Start: math.MaxInt64})),
		failure(id.NewPublic([]byte("short"), "a")),
		failure(clock.Reserve(t.Context(), 0)),
		failure(clock.Reserve(t.Context(), id.MaxBatch+1)),
	} {
		if err == nil {
			t.Errorf("case %d was accepted", i)
		}
	}
}
