// Package queue runs jobs from streams, at least once each.
//
// A job stays stored until every consumer group has acknowledged it or put it
// among its dead letters. One whose worker dies is run again by another, so a
// handler must tolerate a repeat: Job.ID is the same each time.
package queue

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/redstart-db/redstart/kit"
)

// ErrFull means that the queue holds Options.MaxJobs jobs.
var ErrFull = errors.New("queue: full")

// Options configure a Queue. The zero value is ready to use.
type Options[T any] struct {
	// Groups names the consumer groups, each of which gets every job. The default
	// is one, "workers". New returns the first group's view; see Queue.Group.
	Groups []string
	// Concurrency is how many jobs one call of Work runs at a time: 10 by default.
	Concurrency int
	// Lease is how long after a worker's last renewal its jobs are redelivered: 30 seconds by
	// default. A worker renews it every third of that time.
	Lease time.Duration
	// Timeout is the deadline of a handler's context: 30 minutes by default.
	Timeout time.Duration
	// MaxAttempts is how often a job is tried before it becomes a dead letter: 10
	// by default. An attempt whose worker died counts.
	MaxAttempts int
	// Backoff is the longest wait before the second attempt: 1 second by default.
	// It doubles with each attempt up to MaxBackoff, by default an hour. The real
	// wait is random, and at least half as long.
	Backoff, MaxBackoff time.Duration
	// Grace is how long running handlers have to finish once Work is told to stop,
	// before their contexts are cancelled: 30 seconds by default.
	Grace time.Duration
	// MaxJobs is the number of unfinished jobs at which Add refuses more. By
	// default only the server's memory limits it.
	MaxJobs int
	// Codec stores values. The default is JSON.
	Codec kit.Codec[T]
	// Logger receives the errors that do not stop Work. The default is slog.Default.
	Logger *slog.Logger
}

func (o *Options[T]) applyDefaults() error {
	for name, n := range map[string]int64{
		"Concurrency": int64(o.Concurrency), "Lease": int64(o.Lease), "Timeout": int64(o.Timeout),
		"MaxAttempts": int64(o.MaxAttempts), "Backoff": int64(o.Backoff), "MaxBackoff": int64(o.MaxBackoff),
		"Grace": int64(o.Grace), "MaxJobs": int64(o.MaxJobs),
	} {
		if n < 0 {
			return fmt.Errorf("queue: %s is negative", name)
		}
	}
	if o.Groups = slices.Clone(o.Groups); len(o.Groups) == 0 {
		o.Groups = []string{"workers"}
	}
	o.Concurrency = cmp.Or(o.Concurrency, 10)
	o.Lease = cmp.Or(o.Lease, 30*time.Second)
	o.Timeout = cmp.Or(o.Timeout, 30*time.Minute)
	o.MaxAttempts = cmp.Or(o.MaxAttempts, 10)
	o.MaxBackoff = cmp.Or(o.MaxBackoff, max(o.Backoff, time.Hour))
	o.Backoff = cmp.Or(o.Backoff, min(o.MaxBackoff, time.Second))
	o.Grace = cmp.Or(o.Grace, 30*time.Second)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.Codec == nil {
		o.Codec = kit.JSON[T]{}
	}
	switch {
	case o.Lease < 30*time.Millisecond:
		return fmt.Errorf("queue: Lease %v is too short to renew; use 30ms or more", o.Lease)
	case o.Backoff > o.MaxBackoff:
		return fmt.Errorf("queue: Backoff %v exceeds MaxBackoff %v", o.Backoff, o.MaxBackoff)
	case slices.Contains(o.Groups, ""):
		return errors.New("queue: a group's name is empty")
	}
	return nil
}

// A Priority orders jobs: a waiting job of a higher one always starts first.
type Priority int

// The priorities.
const (
	Low Priority = iota - 1
	Normal
	High
)

// level numbers a priority's stream as the scripts do, from 1 for the highest.
func (p Priority) level() int { return int(High-p) + 1 }

// A Queue holds jobs of type T, as one consumer group sees them. It is safe for
// concurrent use.
type Queue[T any] struct {
	c           *kit.Client
	name, group string
	o           Options[T]
	keys        []string // in the order of luaKeys
}

// New returns the queue of that name. It does not call the server.
func New[T any](c *kit.Client, name string, o Options[T]) (*Queue[T], error) {
	if c == nil || name == "" {
		return nil, errors.New("queue: a client and a name are required")
	}
	if err := o.applyDefaults(); err != nil {
		return nil, err
	}
	return (&Queue[T]{c: c, name: name, o: o}).Group(o.Groups[0])
}

// Group returns the queue as another of Options.Groups sees it.
func (q *Queue[T]) Group(group string) (*Queue[T], error) {
	if !slices.Contains(q.o.Groups, group) {
		return nil, fmt.Errorf("queue: group %q is not among Options.Groups %q", group, q.o.Groups)
	}
	key := func(parts ...string) string { return q.c.Key("queue", q.name, parts...) }
	return &Queue[T]{c: q.c, name: q.name, group: group, o: q.o, keys: []string{
		key("high"), key("normal"), key("low"), key("wake"),
		key("due", group, "high"), key("due", group, "normal"), key("due", group, "low"),
		key("delayed"), key("dead", group),
	}}, nil
}

// Stream returns the key that holds jobs of Normal priority, so that a script can
// add one as part of its own step: XADD key * id <unique ID> data <encoded value>.
// Its other keys must come from kit.Client.Key with the queue's name.
func (q *Queue[T]) Stream() string { return q.keys[Normal.level()-1] }

// A Schedule says when a job runs.
type Schedule struct {
	// Delay postpones the job, by the server's clock.
	Delay time.Duration
	// Priority applies once the delay has passed.
	Priority Priority
}

// Add stores a job to run as soon as a worker is free, and returns its ID.
func (q *Queue[T]) Add(ctx context.Context, value T) (string, error) {
	return q.Schedule(ctx, value, Schedule{})
}

// Schedule is Add with a delay or a priority.
func (q *Queue[T]) Schedule(ctx context.Context, value T, s Schedule) (string, error) {
	if s.Priority < Low || s.Priority > High {
		return "", fmt.Errorf("queue: priority %d is not Low, Normal or High", s.Priority)
	}
	data, err := q.o.Codec.Encode(value)
	if err != nil {
		return "", fmt.Errorf("queue: encoding a job: %w", err)
	}
	id := rand.Text()
	added, err := q.c.Run(ctx, addScript, q.keys,
		kit.Int(s.Priority.level()), id, string(data), kit.Millis(s.Delay), kit.Int(q.o.MaxJobs)).AsBool()
	if err != nil {
		return "", err
	}
	if !added {
		return "", ErrFull
	}
	return id, nil
}

// Stats count a queue's jobs.
type Stats struct {
	// Unfinished jobs are those that some group has still to finish, including
	// the Delayed and the Started.
	Unfinished int64
	// Delayed jobs have not been released to the groups.
	Delayed int64
	// Started jobs are running in this group, or waiting for its next attempt.
	Started int64
	// Dead counts this group's dead letters.
	Dead int64
}

// Stats counts the jobs at one moment.
func (q *Queue[T]) Stats(ctx context.Context) (Stats, error) {
	n, err := q.c.Run(ctx, statsScript, q.keys).AsIntSlice()
	if err != nil {
		return Stats{}, err
	}
	return Stats{Unfinished: n[0], Delayed: n[1], Started: n[2], Dead: n[3]}, nil
}
