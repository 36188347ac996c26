package queue

import (
	"context"
	"fmt"
	"strconv"
)

// A DeadLetter is a job that failed permanently in a group. It is kept until it is revived or discarded.
type DeadLetter[T any] struct {
	// Job is the last attempt. Its Value is zero if Data cannot be decoded.
	Job[T]
	// Entry names the letter to Dead, Revive and Discard.
	Entry string
	// Data is the value as it was stored.
	Data []byte
	// Reason is the text of the last error.
	Reason string
}

// Dead returns up to n of the group's dead letters, oldest first, that follow the
// given Entry. An empty one starts from the beginning.
func (q *Queue[T]) Dead(ctx context.Context, after string, n int) ([]DeadLetter[T], error) {
	if n < 1 {
		return nil, fmt.Errorf("queue: asked for %d dead letters; ask for 1 or more", n)
	}
	start := "-"
	if after != "" {
		start = "(" + after
	}
	entries, err := q.c.Retry(ctx, q.c.B().Xrange().Key(q.keys[deadKey]).Start(start).End("+").Count(int64(n)).Build()).AsXRange()
	if err != nil {
		return nil, err
	}
	letters := make([]DeadLetter[T], len(entries))
	for i, e := range entries {
		l := DeadLetter[T]{Entry: e.ID, Data: []byte(e.FieldValues["data"]), Reason: e.FieldValues["reason"]}
		l.ID = e.FieldValues["id"]
		if l.Attempt, err = strconv.Atoi(e.FieldValues["attempts"]); err != nil {
			return nil, fmt.Errorf("queue: dead letter %s: %w", e.ID, err)
		}
		if value, err := q.o.Codec.Decode(l.Data); err == nil {
			l.Value = value
		}
		letters[i] = l
	}
	return letters, nil
}

// Revive requeues a dead letter for its group, with its ID and priority and a fresh count of
// attempts. It reports whether the letter was there.
func (q *Queue[T]) Revive(ctx context.Context, entry string) (bool, error) {
	return q.c.Run(ctx, reviveScript, q.keys, q.group, entry).AsBool()
}

// Discard deletes a dead letter, if it is there.
func (q *Queue[T]) Discard(ctx context.Context, entry string) error {
	return q.c.Retry(ctx, q.c.B().Xdel().Key(q.keys[deadKey]).Id(entry).Build()).Error()
}
