package psync

import (
	"errors"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
)

// Each full sync costs the primary a snapshot, so the delay before the next attempt
// doubles with each failure, until none has occurred for applyBackoffResetTime.
const (
	minApplyBackoff       = 250 * time.Millisecond
	maxApplyBackoff       = 30 * time.Second
	applyBackoffResetTime = 5 * time.Minute
)

// applyError is a failure to apply what the primary has sent, as opposed to a network
// error. It is likely to recur.
type applyError struct{ error }

func (e *applyError) Unwrap() error { return e.error }

// applyFailures is the history of the applyErrors with one primary.
type applyFailures struct {
	count     int
	lastError string
	lastTime  time.Duration // by the clock's Elapsed
	backoff   time.Duration
}

// record adds a failure, and returns the delay before the next connection.
func (f *applyFailures) record(err error, now time.Duration) time.Duration {
	if now-f.lastTime > applyBackoffResetTime {
		f.backoff = 0
	}
	f.count++
	// The text can quote a key or a script, and must stay one line of INFO.
	text := strings.Join(strings.Fields(err.Error()), " ")
	f.lastError, f.lastTime = text[:min(len(text), 512)], now
	f.backoff = min(max(2*f.backoff, minApplyBackoff), maxApplyBackoff)
	return f.backoff
}

// abandonHistory handles a command that cannot be applied. The data no longer matches
// any offset of the stream, so this server and its replicas need a full sync.
func (s *Service) abandonHistory(cause error) error {
	s.Stats.Failed++
	s.resetHistory()
	return &applyError{cause}
}

// reportApplyError logs a failure, and returns the delay before the next connection.
func (s *Service) reportApplyError(u *upstream, err error) time.Duration {
	backoff := u.failures.record(err, s.engine.Clock.Elapsed())
	s.engine.Logger.Error("Cannot apply the primary's data; the link is down until the replica has resynchronized",
		"primary", u.Address, "error", err, "retry_in", backoff)
	return backoff
}

// classifySnapshotError makes an applyError of an error in a snapshot's content.
func classifySnapshotError(err error) error {
	if errors.Is(err, snapshot.ErrDatabases) || errors.As(err, new(*rdb.Error)) && !errors.Is(err, rdb.ErrTruncated) {
		return &applyError{err}
	}
	return err
}
