package binlog

import (
	"context"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/redstart-db/redstart/internal/wake"
)

// maxBatchBytes is the queued size at which the reader blocks.
const maxBatchBytes = 1 << 20

// A batch is all that was read while the writer was busy with the last one.
type batch struct {
	effects []effect
	size    int
	// reached is the end of the last whole transaction, and asOf its time.
	reached position
	asOf    time.Time
	// Where the last transaction with effects began, and on MySQL the GTIDs of all.
	lastBegin  mysql.Position
	batchGTIDs *mysql.MysqlGTIDSet
}

// A queue passes batches from the reader to the writer.
type queue struct {
	mu             sync.Mutex
	next           batch
	gtids          mysql.GTIDSet // of next.reached, or nil
	ready, notFull chan struct{}
}

func newQueue(from position) (*queue, error) {
	gtids, err := from.gtidSet()
	return &queue{
		next: batch{reached: from, batchGTIDs: new(mysql.NewMysqlGTIDSet())}, gtids: gtids,
		ready: make(chan struct{}, 1), notFull: make(chan struct{}, 1),
	}, err
}

// put changes the next batch, and waits while that is full.
func (q *queue) put(ctx context.Context, change func(*batch)) error {
	q.mu.Lock()
	change(&q.next)
	full := q.next.size >= maxBatchBytes
	if full {
		select {
		case <-q.notFull: // discard a stale signal
		default:
		}
	}
	q.mu.Unlock()
	wake.Raise(q.ready)
	if !full {
		return nil
	}
	select {
	case <-q.notFull:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// take returns the next batch. The batch after it reuses spare's memory.
func (q *queue) take(spare []effect) *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := q.next
	if q.gtids != nil {
		b.reached.GTIDs = q.gtids.String()
	}
	clear(spare)
	q.next.effects, q.next.size, q.next.batchGTIDs = spare[:0], 0, new(mysql.NewMysqlGTIDSet())
	wake.Raise(q.notFull)
	return &b
}
