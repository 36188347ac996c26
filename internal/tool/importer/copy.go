package importer

// Whole keys go to the target by RESTORE REPLACE, which is idempotent.

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/server"
	"github.com/redstart-db/redstart/internal/storage/rdb"
)

// load copies the keys of a snapshot.
func (f *shardSync) load(ctx context.Context, in io.Reader, size int64) error {
	types, err := server.NewModules().NewTypes()
	if err != nil {
		return err
	}
	d, err := rdb.NewDumper(in, size)
	b := batch{shardSync: f}
	for err == nil {
		var r *rdb.Record
		switch r, err = d.Next(); {
		case err != nil || r.Kind != rdb.Key:
		case r.DB != f.im.db() && f.im.DB == nil:
			return otherDatabase(r.DB)
		case r.DB != f.im.db():
		case !f.slots.Has(slot.Of(r.Key)):
			return errResharded
		default:
			if _, err = types.OfRecord(d.Reader); err != nil {
				break
			}
			var payload []byte
			if payload, err = d.Dump(); err == nil {
				f.im.copied.Add(1)
				err = b.restore(ctx, r.Key, payload, r.ExpireAt)
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return b.flush(ctx)
	} else if errors.As(err, new(*rdb.Error)) && !errors.Is(err, rdb.ErrTruncated) {
		return permanentError{err}
	}
	return err
}

// batch gathers whole keys for the target.
type batch struct {
	*shardSync
	jobs []*job
	size int
}

// restore queues a RESTORE of key, or an UNLINK if payload is nil.
func (b *batch) restore(ctx context.Context, key, payload []byte, expireAt int64) error {
	j := &job{slot: slot.Of(key), keys: []string{string(key)}}
	if payload == nil {
		j.add([]byte("UNLINK"), key)
	} else {
		ttlArg := "0"
		if expireAt != rdb.None {
			ttlArg = strconv.FormatInt(max(expireAt, 1), 10)
		}
		j.add([]byte("RESTORE"), key, []byte(ttlArg), payload, []byte("REPLACE"), []byte("ABSTTL"))
	}
	b.hasFieldTTLs = b.hasFieldTTLs || rdb.HasFieldTTLs(payload)
	if b.jobs, b.size = append(b.jobs, j), b.size+len(j.request); b.size < maxBatchBytes {
		return nil
	}
	return b.flush(ctx)
}

func (b *batch) flush(ctx context.Context) error {
	err := b.target.sendUntilSuccess(ctx, b.jobs)
	b.jobs, b.size = nil, 0
	return err
}

// copyStale copies the stale keys again.
func (f *shardSync) copyStale(ctx context.Context) error {
	var sourceTime time.Duration
	for keys := range slices.Chunk(slices.Collect(maps.Keys(f.stale)), copyBatchSize) {
		elapsed, err := f.copy(ctx, keys)
		if err != nil {
			return err
		}
		sourceTime += elapsed
	}
	f.staleSize, f.nextCopy = 0, time.Now().Add(min(copyPauseFactor*sourceTime, 5*time.Second))
	if f.aheadSize > maxAheadBytes {
		f.forgottenOffset = f.maxCopyOffset
		f.forgetAhead()
	}
	return nil
}

// copy reads each key in one transaction with the source's offset, and writes it to
// the target. It returns about how long the source took.
func (f *shardSync) copy(ctx context.Context, keys []string) (elapsed time.Duration, err error) {
	const perKey = 5
	requests, before := resp.AppendCommand(nil, "INFO", "replication"), 1
	if db := f.im.db(); db != 0 {
		requests, before = resp.AppendCommand(requests, "SELECT", strconv.Itoa(db)), 2
	}
	ttlCommand := "PEXPIRETIME"
	if f.im.source.preV7 {
		ttlCommand = "PTTL"
	}
	for _, key := range keys {
		for _, command := range [perKey][]string{{"MULTI"}, {"ROLE"}, {"DUMP", key}, {ttlCommand, key}, {"EXEC"}} {
			requests = resp.AppendCommand(requests, command...)
		}
	}
	b, offsets, start, got := batch{shardSync: f}, make([]int64, 0, len(keys)), time.Now(), -before
	err = f.copier.Pipeline(ctx, requests, before+perKey*len(keys), func(reply resp.Value) error {
		elapsed, got = elapsed+time.Since(start), got+1
		defer func() { start = time.Now() }()
		if i := slices.IndexFunc(append(reply.Elems, reply), resp.Value.IsError); i >= 0 {
			return respclient.ReplyError(append(reply.Elems, reply)[i].Text)
		}
		if got == 1-before && respclient.ParseFields(reply.Text)["master_replid"] != f.at.History {
			return errNotPrimary
		} else if got <= 0 || got%perKey != 0 {
			return nil
		}
		if len(reply.Elems) != 3 || len(reply.Elems[0].Elems) < 2 || string(reply.Elems[0].Elems[0].Text) != "master" {
			return errNotPrimary
		}
		offsets = append(offsets, reply.Elems[0].Elems[1].Int)
		return b.restore(ctx, []byte(keys[len(offsets)-1]), reply.Elems[1].Text, f.expireAt(reply.Elems[2].Int))
	})
	if err == nil {
		err = b.flush(ctx)
	}
	if err != nil {
		return 0, err
	}
	for i, key := range keys {
		delete(f.stale, key)
		f.ahead[key], f.maxCopyOffset, f.aheadSize = offsets[i], max(f.maxCopyOffset, offsets[i]), f.aheadSize+len(key)+keyOverhead
	}
	f.im.recopied.Add(int64(len(keys)))
	return elapsed, nil
}

var errNotPrimary = errors.New("it is no longer the primary")

// expireAt reads the reply to PEXPIRETIME, or before Redis 7 to PTTL.
func (f *shardSync) expireAt(reply int64) int64 {
	if reply < 0 {
		return rdb.None
	} else if f.im.source.preV7 {
		return time.Now().UnixMilli() + reply
	}
	return reply
}
