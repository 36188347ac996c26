package main

// The sync appends each change to the table of shops to a stream, and this file moves
// the shops on the map to match. Every process applies every change in order, so
// however they interleave, the last write for a shop is its latest position.

import (
	"context"
	"encoding/json"
	"time"

	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart/kit"
)

// maxPendingChanges is how many waiting changes mean that the stream may have been trimmed past
// this process. It is below the maxlen in sync.yaml.
const maxPendingChanges = 1000

func (a *app) changesKey() string { return a.client.Prefix() + "changes:shops" }

// catchUp rebuilds the map from the database. It notes the end of the stream first, so that
// what changes meanwhile is applied afterwards.
func (a *app) catchUp(ctx context.Context) error {
	last, err := a.client.Retry(ctx, a.client.B().Xrevrange().Key(a.changesKey()).End("+").Start("-").Count(1).Build()).AsXRange()
	if err != nil {
		return err
	}
	if err := a.rebuildMap(ctx); err != nil {
		return err
	}
	a.lastChange = "0"
	if len(last) > 0 {
		a.lastChange = last[0].ID
	}
	return nil
}

func (a *app) followChanges(ctx context.Context) {
	for ctx.Err() == nil {
		if err := a.applyChanges(ctx); err != nil && ctx.Err() == nil {
			logFailure("following changes to shops", err)
			_ = kit.Sleep(ctx, time.Second)
		}
	}
}

// applyChanges waits a while for changes, and applies those that have come.
func (a *app) applyChanges(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // nothing else bounds a blocking command
	defer cancel()
	streams, err := a.client.Do(ctx, a.client.B().Xread().Count(maxPendingChanges).Block(10_000).
		Streams().Key(a.changesKey()).Id(a.lastChange).Build()).AsXRead()
	if rueidis.IsRedisNil(err) {
		return nil
	} else if err != nil {
		return err
	}
	changes := streams[a.changesKey()]
	if len(changes) == maxPendingChanges {
		return a.catchUp(ctx)
	}
	var updates rueidis.Commands
	for _, change := range changes {
		before, after := changedRow(change, "before"), changedRow(change, "after")
		if before == nil && after == nil { // a TRUNCATE, or a gap in the binlog
			return a.catchUp(ctx)
		}
		if before != nil && (after == nil || after.ID != before.ID) {
			updates = append(updates, a.buildGeoRemove(kit.Int(before.ID)))
		}
		if after != nil && (before == nil || *after != *before) {
			updates = append(updates, a.buildGeoAdd(*after))
		}
	}
	if err := a.sendAll(ctx, updates); err != nil {
		return err
	}
	a.lastChange = changes[len(changes)-1].ID
	// With many changes, a pause makes the next read one batch of them.
	return kit.Sleep(ctx, 50*time.Millisecond)
}

// changedRow returns one side of a change, or nil if it has no such row.
func changedRow(change rueidis.XRangeEntry, side string) (p *position) {
	if json.Unmarshal([]byte(change.FieldValues[side]), &p) != nil {
		return nil
	}
	return p
}
