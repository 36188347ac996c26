package id

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart/kit"
)

// ErrRewound means that the server's counter went back, as it does when it is evicted or lost
// in a failover. Continuing would repeat IDs. Set the counter above every ID in use, and make a
// new Segments.
var ErrRewound = errors.New("id: the server's counter has gone back")

const (
	maxPrefetch = 256     // segments in one pipeline
	maxCount    = 1 << 61 // leaves room for Start, and for callers that overshoot a segment
)

// SegmentOptions configure Segments.
type SegmentOptions struct {
	// Size is how many IDs one INCRBY takes. The default is 1,000.
	Size int
	// Start is added to every ID, to continue above those of an earlier system. It may rise
	// only once every process with the old value has stopped, and may never fall.
	Start int64
}

// Segments hands out IDs from ranges that it takes with INCRBY. It prefetches them, and more at
// once while demand exceeds supply. Those that a process leaves unused are skipped. It is safe
// for concurrent use.
type Segments struct {
	client  *kit.Client
	key     string
	size    int64
	start   int64
	current atomic.Pointer[segment]

	mu            sync.Mutex
	ready         []int64 // the last count of each segment in reserve
	highest       int64
	prefetchCount int       // how many segments a fetch takes
	starved       bool      // a caller has had to wait since the last fetch began
	fetchStart    time.Time // of the last fetch
	pending       *fetch
	permanentErr  error
}

type segment struct {
	taken atomic.Int64
	last  int64
}

type fetch struct {
	done chan struct{}
	err  error
}

// NewSegments returns the sequence of that name, whose first ID is Start+1.
func NewSegments(client *kit.Client, name string, o SegmentOptions) (*Segments, error) {
	switch {
	case client == nil || name == "":
		return nil, errors.New("id: Segments needs a client and a name")
	case o.Size < 0 || o.Size > 1e9:
		return nil, fmt.Errorf("id: Size %d is not between 1 and 1,000,000,000", o.Size)
	case o.Start < 0 || o.Start > 2*maxCount:
		return nil, fmt.Errorf("id: Start %d is not between 0 and 2^62", o.Start)
	}
	s := &Segments{client: client, key: client.Key("id", name, "count"), size: int64(cmp.Or(o.Size, 1000)), start: o.Start, prefetchCount: 1}
	s.current.Store(&segment{})
	return s, nil
}

// Next returns an ID above all that this Segments returned before the call. It
// waits for the server only when its reserve is empty.
func (s *Segments) Next(ctx context.Context) (int64, error) {
	for {
		current := s.current.Load()
		if n := current.taken.Add(1); n <= current.last {
			return s.start + n, nil
		}
		f, err := s.advance(current)
		if err != nil {
			return 0, err
		}
		if f == nil {
			continue
		}
		select {
		case <-f.done:
			if f.err != nil {
				return 0, f.err
			}
		case <-ctx.Done():
			return 0, fmt.Errorf("%w: %w", kit.ErrUnavailable, ctx.Err())
		}
	}
}

// advance replaces an exhausted segment, or returns the fetch to wait for.
func (s *Segments) advance(exhausted *segment) (*fetch, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.permanentErr != nil || s.current.Load() != exhausted {
		return nil, s.permanentErr
	}
	if len(s.ready) == 0 {
		s.starved = s.highest > 0
		return s.refill()
	}
	next := &segment{last: s.ready[0]}
	next.taken.Store(next.last - s.size)
	s.ready = s.ready[1:]
	s.current.Store(next)
	if len(s.ready) < s.prefetchCount {
		_, _ = s.refill() // a failure is reported once the reserve has run out
	}
	return nil, nil
}

// refill starts a fetch unless one is running. With one at a time, segments come in increasing order.
func (s *Segments) refill() (*fetch, error) {
	if s.pending != nil {
		return s.pending, nil
	}
	if time.Since(s.fetchStart) > time.Second {
		s.prefetchCount = max(s.prefetchCount/2, 1)
	} else if s.starved {
		s.prefetchCount = min(s.prefetchCount*2, maxPrefetch)
	}
	s.starved, s.fetchStart = false, time.Now()
	cmds := make([]rueidis.Completed, s.prefetchCount)
	for i := range cmds {
		cmds[i] = s.client.B().Incrby().Key(s.key).Increment(s.size).Build()
	}
	f := &fetch{done: make(chan struct{})}
	if !s.client.Go(func(ctx context.Context) {
		results := s.client.RetryAll(ctx, cmds...) // a retry only skips IDs
		s.mu.Lock()
		defer s.mu.Unlock()
		s.pending, f.err = nil, s.accept(results)
		close(f.done)
	}) {
		return nil, kit.ErrClosed
	}
	s.pending = f
	return f, nil
}

func (s *Segments) accept(results []rueidis.RedisResult) error {
	for _, result := range results {
		last, err := result.AsInt64()
		switch {
		case err != nil:
			return err
		case last > maxCount:
			s.permanentErr = ErrExhausted
		case last < s.highest+s.size:
			s.permanentErr = fmt.Errorf("%w: %s is at %d, after %d", ErrRewound, s.key, last, s.highest)
		}
		if s.permanentErr != nil {
			s.current.Store(&segment{})
			return s.permanentErr
		}
		s.ready, s.highest = append(s.ready, last), last
	}
	return nil
}
