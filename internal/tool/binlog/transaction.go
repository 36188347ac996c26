package binlog

// The reader buffers a transaction's effects until it ends, since a rollback to a savepoint or
// of an XA transaction can follow the rows. Past maxBufferedBytes it flushes them to the queue,
// and a rollback of those is then a gap. An XA transaction, whose rows are not visible yet,
// becomes a gap at once.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"
)

const maxBufferedBytes = 1 << 20

type transaction struct {
	open, xa bool
	xid      string
	start    mysql.Position
	time     time.Time
	maria    *mysql.MariadbGTID
	gtid     *replication.GTIDEvent

	steps      uint64 // rows and statements so far
	last       uint64 // the step of the last stamp
	buffered   []effect
	size       int
	flushed    bool
	savepoints map[string]uint64 // the steps before each
}

func (r *reader) begin(h *replication.EventHeader) {
	r.tx = transaction{start: r.filePos, time: time.Unix(int64(h.Timestamp), 0), buffered: r.tx.buffered[:0]}
	clear(r.byID)
}

const asStatement = "a session logged a statement instead of its rows"

func (r *reader) handleStatement(sql, database string) error {
	tx, ts := &r.tx, tokenize(sql[:min(len(sql), 1<<20)])
	name := func(phrases ...string) string { return strings.ToLower(fmt.Sprint(ts.skip(phrases...))) }
	switch {
	case ts.hasPrefix("BEGIN", "XA START"):
		tx.open, tx.xa = true, ts.hasPrefix("XA")
	case ts.hasPrefix("XA END"):
		tx.xid = name("XA END")
	case ts.hasPrefix("XA COMMIT", "XA ROLLBACK"):
		return r.resolveXA(name("XA", "COMMIT", "ROLLBACK"), ts.hasPrefix("XA COMMIT"))
	case ts.hasPrefix("SAVEPOINT"):
		if tx.savepoints == nil || len(tx.savepoints) > 10000 { // one that is forgotten costs a gap
			tx.savepoints = map[string]uint64{}
		}
		tx.savepoints[name("SAVEPOINT")] = tx.steps
	case ts.hasPrefix("ROLLBACK TO"):
		steps, known := tx.savepoints[name("ROLLBACK TO", "SAVEPOINT")]
		if known {
			tx.buffered = slices.DeleteFunc(tx.buffered, func(e effect) bool { return e.Stamp.Step>>stepBits > steps && e.Op != opRepair })
		}
		if !known || tx.flushed {
			r.markAllGaps("a large transaction was partly rolled back")
		}
	case ts.hasPrefix("ROLLBACK"):
		// It is logged because a table without transactions keeps its changes.
		if tx.steps > 0 {
			tx.buffered = tx.buffered[:0]
			r.markAllGaps("a transaction was rolled back after its rows were logged")
		}
		return r.commit()
	case ts.hasPrefix("COMMIT"):
		return r.commit()
	case !ts.hasPrefix("RELEASE"):
		if err := r.markUnloggedChanges(impactOf(ts, database)); err != nil || tx.open {
			return err
		}
		return r.commit()
	}
	return nil
}

// markUnloggedChanges makes a gap for each rule whose rows a statement may have changed.
func (r *reader) markUnloggedChanges(i impact) error {
	if i.anyTable {
		r.markAllGaps(asStatement)
		return r.enforceBufferLimit()
	}
	named := func(n tableName) bool {
		return slices.ContainsFunc(i.tables, func(t tableName) bool {
			return r.catalog.normalize(tableName{t.database, cmp.Or(t.table, n.table)}) == r.catalog.normalize(n)
		})
	}
	r.tx.steps++
	for _, rule := range r.config.rules {
		switch {
		case !named(rule.table):
			// The catalog may by now lack a foreign key that cascaded before this.
			for parent, cascades := range r.catalog.cascades {
				if !i.truncates && named(parent) && slices.ContainsFunc(cascades, func(c cascade) bool { return c.rule == rule }) {
					r.markGap(rule, "gap", "a table that cascades to this one was altered")
				}
			}
		case i.truncates:
			r.markGap(rule, "truncate", "the table was truncated")
		default:
			r.markGap(rule, "gap", "the table was created, altered, renamed or dropped")
		}
	}
	if i.truncates || !slices.ContainsFunc(slices.Collect(maps.Keys(r.catalog.tables)), named) {
		return nil
	}
	clear(r.layouts)
	return r.catalog.reload()
}

// stepBits leaves room in a stamp to number the effects of one row or statement.
const stepBits = 24

// stampEffects assigns stamps to the buffered effects, starting at index from.
func (r *reader) stampEffects(from int) {
	for i := range r.tx.buffered[from:] {
		e := &r.tx.buffered[from+i]
		r.tx.last = max(r.tx.last+1, r.tx.steps<<stepBits)
		e.Stamp = stamp{r.transactionCount + 1, r.tx.last}
		r.tx.size += e.size()
	}
}

func (r *reader) markGap(rule *rule, op, reason string) {
	e := rule.gapEffect(r.config.prefix, op, reason)
	recent := r.tx.buffered[max(0, len(r.tx.buffered)-len(r.config.rules)):]
	if !slices.ContainsFunc(recent, func(h effect) bool { return h.Rule == e.Rule && h.Op == e.Op && slices.Equal(h.Args, e.Args) }) {
		r.tx.buffered = append(r.tx.buffered, e)
		r.stampEffects(len(r.tx.buffered) - 1)
	}
}

func (r *reader) markAllGaps(reason string) {
	r.tx.steps++
	for _, rule := range r.config.rules {
		r.markGap(rule, "gap", reason)
	}
}

// enforceBufferLimit flushes or collapses the buffered effects once they exceed maxBufferedBytes.
func (r *reader) enforceBufferLimit() error {
	switch {
	case r.tx.size < maxBufferedBytes:
	case r.tx.xa:
		r.collapseToGaps()
	default:
		r.tx.flushed = true
		return r.queue.put(r.ctx, r.flushTo)
	}
	return nil
}

// collapseToGaps replaces the buffered effects by a gap for each of their rules.
func (r *reader) collapseToGaps() {
	touched := make([]bool, len(r.config.rules))
	for _, e := range r.tx.buffered {
		touched[e.Rule] = true
	}
	r.tx.buffered, r.tx.size, r.tx.flushed = r.tx.buffered[:0], 0, true
	for i, rule := range r.config.rules {
		if touched[i] {
			r.markGap(rule, "gap", "an XA transaction was too large to hold")
		}
	}
}

func (r *reader) flushTo(b *batch) {
	tx := &r.tx
	if len(tx.buffered) > 0 {
		b.effects, b.size, b.lastBegin = append(b.effects, tx.buffered...), b.size+tx.size, tx.start
	}
	// One without effects counts too: a restart would refuse a position with a GTID
	// that the database does not yet call executed.
	if tx.gtid != nil {
		b.batchGTIDs.AddGTIDWithTag(uuid.UUID(tx.gtid.SID), tx.gtid.Tag, tx.gtid.GNO)
	}
	tx.buffered, tx.size = tx.buffered[:0], 0
}

func (r *reader) commit() error {
	r.transactionCount++
	var gtidErr error
	err := r.queue.put(r.ctx, func(b *batch) {
		r.flushTo(b)
		b.reached.File, b.reached.Offset, b.reached.Transactions, b.reached.Prepared = r.filePos.Name, r.filePos.Pos, r.transactionCount, r.prepared
		if r.tx.time.After(b.asOf) {
			b.asOf = r.tx.time
		}
		switch set := r.queue.gtids.(type) {
		case *mysql.MariadbGTIDSet:
			if r.tx.maria != nil {
				gtidErr = set.AddSet(r.tx.maria)
			}
		case *mysql.MysqlGTIDSet:
			if g := r.tx.gtid; g != nil {
				set.AddGTIDWithTag(uuid.UUID(g.SID), g.Tag, g.GNO)
			}
		}
	})
	r.tx = transaction{buffered: r.tx.buffered}
	return cmp.Or(err, gtidErr)
}

// prepare saves an XA transaction's effects in the position, since the commit may come after a restart.
func (r *reader) prepare(onePhase bool) error {
	if onePhase {
		return r.commit()
	}
	next, size := prepared{}, r.tx.size
	for xid, effects := range r.prepared {
		next[xid] = effects
		for _, e := range effects {
			size += e.size()
		}
	}
	if size >= 4*maxBufferedBytes {
		r.collapseToGaps()
	}
	next[r.tx.xid], r.prepared, r.tx.buffered = r.tx.buffered, next, nil
	return r.commit()
}

func (r *reader) resolveXA(xid string, commit bool) error {
	effects, known := r.prepared[xid]
	r.prepared = maps.Clone(r.prepared)
	delete(r.prepared, xid)
	if commit && !known {
		r.markAllGaps("an XA transaction was prepared before the sync began")
	} else if commit {
		r.tx.buffered = append(r.tx.buffered, effects...)
		r.stampEffects(0)
	}
	return r.commit()
}
