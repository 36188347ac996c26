package counter_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"maps"
	"sync"
	"testing"

	"github.com/redstart-db/redstart/kit/counter"
)

var errBroken = errors.New("the database failed")

// A database is a driver for two statements, "record" and "add". Its transactions
// run one at a time.
type database struct {
	store counter.Store
	// fails is asked before each statement, before a commit ("commit") and after
	// one ("reply").
	fails func(step string) bool

	mu                sync.Mutex
	totals, newTotals counts
	ids               map[string]bool
	newID             string
}

func newDatabase(t *testing.T) *database {
	d, db := openDatabase()
	t.Cleanup(func() { db.Close() })
	return d
}

func openDatabase() (*database, *sql.DB) {
	d := &database{totals: counts{}, ids: map[string]bool{}, fails: func(string) bool { return false }}
	db := sql.OpenDB(d)
	d.store = counter.SQL(db, "record", "add")
	return d, db
}

func (d *database) read() counts {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.totals)
}

func (d *database) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d *database) Driver() driver.Driver                        { return nil }
func (d *database) Close() error                                 { return nil }
func (d *database) Prepare(query string) (driver.Stmt, error)    { return statement{d, query}, nil }
func (d *database) Rollback() error                              { d.mu.Unlock(); return nil }

func (d *database) Begin() (driver.Tx, error) {
	d.mu.Lock()
	d.newTotals = maps.Clone(d.totals)
	return d, nil
}

func (d *database) Commit() error {
	defer d.mu.Unlock()
	if d.fails("commit") {
		return errBroken
	}
	d.totals, d.ids[d.newID] = d.newTotals, true
	if d.fails("reply") {
		return errBroken
	}
	return nil
}

type statement struct {
	*database
	query string
}

func (statement) NumInput() int                             { return -1 }
func (statement) Query([]driver.Value) (driver.Rows, error) { return nil, errors.ErrUnsupported }

func (s statement) Exec(args []driver.Value) (driver.Result, error) {
	switch {
	case s.fails(s.query):
		return nil, errBroken
	case s.query == "add":
		s.newTotals[args[1].(string)] += args[0].(int64)
	case s.ids[args[0].(string)]:
		return driver.RowsAffected(0), nil
	default:
		s.newID = args[0].(string)
	}
	return driver.RowsAffected(1), nil
}
