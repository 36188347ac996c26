package counter

// An addition goes to the incoming hash. A flush renames that to draining, so that
// it ends however fast additions come, and moves a batch at a time from there to
// the batch hash under a new random ID. The invariants:
//
//   - An addition is in exactly one of the three hashes until the database has it.
//   - A batch never changes, and is deleted only by a flusher that passes its ID after the
//     store has accepted it. Until then every flusher is given that same batch.
//
// So nothing is lost, and the store sees a repeat only under an ID that it has
// recorded. IDs are random, as a sequence would start again after a loss of keys.

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redstart-db/redstart/kit"
)

// A Delta is what has been added to an object's count.
type Delta struct {
	Object string
	N      int64
}

// A Store adds a batch to the database. In the same transaction it must record the
// ID under a unique key, and for an ID that is there already it must change nothing
// and return nil. SQL makes such a Store. Deltas are sorted by object.
type Store func(ctx context.Context, id string, deltas []Delta) error

// WriteBehindOptions configure a WriteBehind. The zero value is ready to use.
type WriteBehindOptions struct {
	// Every is the pause between Run's flushes: 1 second by default.
	Every time.Duration
	// Batch is the maximum number of objects in one transaction, at most 10,000: 500 by default.
	Batch int
	// Logger receives the errors that do not stop Run. The default is slog.Default.
	Logger *slog.Logger
}

// A WriteBehind accumulates additions and passes their sums to a database, each exactly once.
// Any number of processes may add and flush at the same time.
type WriteBehind struct {
	keyFamily
	store Store
	o     WriteBehindOptions
	keys  []string
}

// NewWriteBehind returns the buffer of that name. It does not call the server.
func NewWriteBehind(c *kit.Client, name string, store Store, o WriteBehindOptions) (*WriteBehind, error) {
	f, err := newFamily(c, "behind", name)
	switch {
	case err != nil:
		return nil, err
	case store == nil:
		return nil, errors.New("counter: the store is nil")
	case o.Every < 0:
		return nil, fmt.Errorf("counter: Every %v is negative", o.Every)
	case o.Batch < 0 || o.Batch > 10_000:
		return nil, fmt.Errorf("counter: Batch is %d; give 1 to 10000", o.Batch)
	}
	o.Every, o.Batch, o.Logger = cmp.Or(o.Every, time.Second), cmp.Or(o.Batch, 500), cmp.Or(o.Logger, slog.Default())
	keys := []string{c.Key(f.kind, name, "incoming"), c.Key(f.kind, name, "draining"), c.Key(f.kind, name, "batch")}
	return &WriteBehind{f, store, o, keys}, nil
}

// nextScript deletes the batch ARGV[1], which is stored, and returns the next. If
// ARGV[4] allows, it starts to drain what has come in. Its reply begins with '1'
// if it did so or nothing had come in. The batch's ID is in the field with no name.
//
// A server that is out of memory accepts or rejects a script by its first write. Flushing frees
// memory, so the script begins with a no-op HDEL.
var nextScript = kit.NewOnce(`
local incoming, draining, batch, turned = KEYS[1], KEYS[2], KEYS[3], '0'
redis.call('HDEL', draining, '')
if redis.call('HGET', batch, '') == ARGV[1] then redis.call('DEL', batch) end
if redis.call('EXISTS', batch) == 0 then
	if ARGV[4] == 'true' and redis.call('EXISTS', draining) == 0 then
		turned = '1'
		if redis.call('EXISTS', incoming) == 1 then redis.call('RENAME', incoming, draining) end
	end
	local taken = redis.call('HRANDFIELD', draining, ARGV[3], 'WITHVALUES')
	for i = 1, #taken, 2 do
		redis.call('HSET', batch, taken[i], taken[i + 1])
		redis.call('HDEL', draining, taken[i])
	end
	if #taken > 0 then redis.call('HSET', batch, '', ARGV[2]) end
end
local reply = redis.call('HGETALL', batch)
table.insert(reply, 1, turned)
return reply`)

var pendingScript = kit.NewScript(`
local parts = {}
for i, key in ipairs(KEYS) do parts[i] = redis.call('HGET', key, ARGV[1]) or '0' end
return parts`)

// Add adds n, which may be negative, to the object's pending delta.
func (w *WriteBehind) Add(ctx context.Context, object string, n int64) error {
	if object == "" {
		return errors.New("counter: the object is empty")
	}
	return w.c.Run(ctx, addScript, w.keys[:1], object, kit.Int(n)).Error()
}

// Pending returns the object's unflushed delta, to add to the database's value. A batch counts
// as pending until its flusher has confirmed it, so for that time the two may overlap.
func (w *WriteBehind) Pending(ctx context.Context, object string) (pending int64, err error) {
	if object == "" {
		return 0, errors.New("counter: the object is empty")
	}
	parts, err := w.c.Run(ctx, pendingScript, w.keys, object).AsIntSlice()
	for _, n := range parts {
		pending += n
	}
	return pending, err
}

// Flush stores all that was added before the call. After an error, the next flush in any
// process resumes where this one stopped.
func (w *WriteBehind) Flush(ctx context.Context) error {
	for stored, rotated := "", false; ; {
		reply, err := w.c.Run(ctx, nextScript, w.keys, stored, rand.Text(), kit.Int(w.o.Batch), strconv.FormatBool(!rotated)).AsStrSlice()
		if err != nil || len(reply) == 1 {
			return err
		}
		rotated = rotated || reply[0] == "1"
		id, deltas, err := parseBatch(reply[1:])
		if err != nil {
			return err
		}
		if err := w.store(ctx, id, deltas); err != nil {
			return fmt.Errorf("counter: storing batch %s: %w", id, err)
		}
		stored = id
	}
}

func parseBatch(fields []string) (id string, deltas []Delta, err error) {
	for pair := range slices.Chunk(fields, 2) {
		if pair[0] == "" {
			id = pair[1]
			continue
		}
		n, err := strconv.ParseInt(pair[1], 10, 64)
		if err != nil {
			return "", nil, fmt.Errorf("counter: the count of %q: %w", pair[0], err)
		}
		deltas = append(deltas, Delta{pair[0], n})
	}
	// Transactions that lock rows in one order cannot deadlock.
	slices.SortFunc(deltas, func(a, b Delta) int { return strings.Compare(a.Object, b.Object) })
	return id, deltas, nil
}

// Run flushes at intervals, and logs the failures. It returns nil when the context
// ends, or kit.ErrClosed. What is left then waits on the server for the next flush.
func (w *WriteBehind) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(w.c.Context(), stop)()
	for kit.Sleep(ctx, w.o.Every) == nil {
		if err := w.Flush(ctx); err != nil && ctx.Err() == nil && !errors.Is(err, kit.ErrClosed) {
			w.o.Logger.Warn("counter: cannot flush", "counter", w.name, "error", err)
		}
	}
	if w.c.Context().Err() != nil {
		return kit.ErrClosed
	}
	return nil
}
