package datadir

// Checksums show that the journal holds what was written, not that it can be applied.
// So the check replays it into a scratch engine. The repair for commands that fail is a
// snapshot of that engine which covers the whole journal: one rename, after which a
// start skips those entries, and every other command is kept.

import (
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
)

// ScratchEngine is an empty engine that has the server's commands and no files.
type ScratchEngine struct {
	Engine    *engine.Engine
	Ownership Ownership // nil outside cluster mode
	Close     func()
}

// OpenScratchEngine returns a ScratchEngine with the Databases, Renames and
// ClusterEnabled of c. It ignores the other settings.
type OpenScratchEngine func(c *config.Config) (ScratchEngine, error)

const (
	maxDatabases        = 1 << 16
	maxReportedCommands = 100
)

// commandPosition identifies a command by its entry's index and its offset in the entry.
type commandPosition struct {
	entry  uint64
	offset int
}

// replay is one pass over the snapshot and the journal.
type replay struct {
	*checker
	store   *Store
	applier *engine.Applier
	// panicked holds the commands that stopped the engine in an earlier pass.
	panicked  map[commandPosition]bool
	position  commandPosition
	lastIndex uint64

	failureCount int
	failures     []string // the first maxReportedCommands
}

// checkReplay replays an intact journal, and with repair skips the commands that fail.
// It reports whether any does.
func (k *checker) checkReplay(c *config.Config, openEngine OpenScratchEngine, repair bool) (failed bool, err error) {
	databases, panicked := c.Databases, map[commandPosition]bool{}
	for {
		r := &replay{checker: k, panicked: panicked}
		err := r.run(c, openEngine, databases, repair)
		switch {
		case errors.Is(err, snapshot.ErrDatabases) && databases < maxDatabases:
			k.report("The data uses more than %d databases, so the server needs a higher databases setting.", databases)
			databases = maxDatabases
		case errors.Is(err, command.ErrPanic) && r.position.entry != 0 && !panicked[r.position]:
			panicked[r.position] = true
		default:
			return r.failureCount > 0, err
		}
	}
}

func (r *replay) run(c *config.Config, openEngine OpenScratchEngine, databases int, repair bool) error {
	scratch, err := openEngine(&config.Config{Databases: databases, ClusterEnabled: r.isClusterNode()})
	if err != nil {
		return err
	}
	defer scratch.Close()
	e := scratch.Engine
	r.store = &Store{
		Options:   Options{FS: r.fs, Config: c, Logger: slog.New(slog.DiscardHandler)},
		directory: r.directory, engine: e, Ownership: scratch.Ownership, imported: r.imported,
	}
	r.applier = e.NewApplier()
	stopped := e.Do(func() {
		e.SetLoading(true)
		if r.hasDump {
			err = r.store.loadDump(r.dumpName, true)
		}
		if err == nil {
			_, err = journal.Read(r.fs, r.dir, r.index, r.applyEntry)
		}
		r.position = commandPosition{}
		if err != nil || r.failureCount == 0 {
			return
		}
		r.reportFailures()
		if repair {
			err = r.saveRepairedSnapshot(c)
		}
	})
	return errors.Join(stopped, err)
}

// applyEntry applies an entry's commands one at a time, and continues after a failure.
func (r *replay) applyEntry(entry journal.Entry) error {
	r.lastIndex = entry.Index
	effects, err := journal.DecodeEffects(entry.Data)
	if err != nil {
		r.position = commandPosition{entry: entry.Index}
		r.noteFailure(0, [][]byte{entry.Data}, err)
	}
	r.store.engine.Effects.AdvanceCommitTime(effects.CommitTime)
	for effect, err := range effects.All() {
		r.position = commandPosition{entry.Index, effect.Offset}
		raw := effect.Raw
		if effect.DB != 0 { // Entry starts in database 0.
			raw = append(resp.AppendCommand(nil, "SELECT", strconv.Itoa(effect.DB)), raw...)
		}
		switch {
		case err != nil:
			effect.Args = [][]byte{effect.Raw}
		case r.panicked[r.position]:
			err = errors.New("it causes an internal error")
		default:
			err = r.applier.Entry(raw)
		}
		switch {
		case err == nil:
		case strings.Contains(err.Error(), command.ErrDBRange.Error()) && r.store.engine.Keys.Databases() < maxDatabases:
			return snapshot.ErrDatabases
		default:
			r.noteFailure(effect.DB, effect.Args, err)
		}
	}
	return nil
}

func (r *replay) noteFailure(db int, args [][]byte, cause error) {
	const maxArgs = 8
	r.failureCount++
	if r.failureCount > maxReportedCommands {
		return
	}
	command := strings.Trim(fmt.Sprintf("%.64q", args[:min(len(args), maxArgs)]), "[]")
	if len(args) > maxArgs {
		command += " ..."
	}
	r.failures = append(r.failures, fmt.Sprintf("entry %d, database %d: %s: %.200q", r.position.entry, db, command, cause))
}

func (r *replay) reportFailures() {
	r.report("%s: replay fails for %d of its commands, which stops the start:", r.journalName(), r.failureCount)
	for _, failure := range r.failures {
		r.report("    %s", failure)
	}
	if omitted := r.failureCount - len(r.failures); omitted > 0 {
		r.report("    and %d more", omitted)
	}
	r.report("  A repair loses only these commands. It keeps all others up to entry %d, even those of the same transaction.", r.lastIndex)
}

func (r *replay) saveRepairedSnapshot(c *config.Config) error {
	if r.hasDump {
		kept, err := copyAside(r.fs, r.dumpName, ".damaged")
		if err != nil {
			return err
		}
		r.report("Kept the original as %s.", kept)
	}
	if err := r.backUpJournal(); err != nil {
		return err
	}
	// Opening makes the entries durable, as they must be before a snapshot covers them.
	s := r.store
	log, err := journal.Open(r.fs, r.dir, journal.Options{After: r.lastIndex}, nil)
	if err != nil {
		return err
	}
	s.journal = log
	s.snapshotPoint = func() SnapshotPoint {
		return SnapshotPoint{Index: r.lastIndex, WaitForCommit: log.Sync, Compact: func() error { return log.Compact(r.lastIndex) }}
	}
	return errors.Join(s.finishSnapshot(s.beginSnapshot(compaction, c, snapshotMetadata{})), log.Close())
}
