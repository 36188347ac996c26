// Package datadir owns a server's data directory. It loads the directory at the start,
// importing Redis's files; gives the engine its journal; and takes the snapshots
// that serve as backups and keep the journal short.
//
// It promises that a restart yields every released write, and that a directory whose
// files are damaged or do not belong together stops the start unchanged.
//
// Unless a method says otherwise, its caller holds the engine's lock.
package datadir

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// Options configure New.
type Options struct {
	FS     vfs.FS
	Config *config.Config
	Logger *slog.Logger
	// SegmentSize, if not zero, replaces the journal's default.
	SegmentSize int64
}

// Ownership is which slots a shard has, which snapshots hold beside the keys.
type Ownership interface {
	Marshal() string
	// Unmarshal replaces the state. The empty text is that of a new shard.
	Unmarshal(text string) error
}

// Store is a data directory.
type Store struct {
	Options
	// Replicas, if not nil, is what WAITAOF counts.
	Replicas Replicas
	// Ownership, if not nil, is set before Load.
	Ownership Ownership
	lock      io.Closer
	directory *directory
	running   sync.WaitGroup

	// All that follows is under the engine's lock.
	engine        *engine.Engine
	journal       *journal.Journal     // nil under appendonly no
	snapshotPoint func() SnapshotPoint // nil unless the journal is a group's
	// closedJournalID is a journal on disk that receives no more entries. It is what a restart
	// would recover, until a snapshot replaces it.
	closedJournalID journal.ID
	// lastIndex is where the last journal ended. Indexes never decrease, because replies may
	// still be waiting for them.
	lastIndex   uint64
	imported    string // the fingerprint of the append-only file that has been imported
	foreignDump string // a snapshot that Redis wrote, which is copied before it is replaced

	loading   *progress
	loaded    snapshot.LoadResult
	job       *job
	recovery  recoveryState
	requested [purposes]bool
	stats     [purposes]snapshotStats
	lastSave  time.Time
	// saved is what the latest snapshot covers.
	saved struct{ changes, growth, size int64 }
}

// New returns a store, which touches no file before Load. If the settings name no
// directory it never does, and refuses to save.
func New(o Options) *Store {
	if o.Config.Dir == "" {
		o.FS = vfs.NewMem()
	}
	return &Store{Options: o, directory: newDirectory(o.FS, o.Config)}
}

const errNoDirectory command.Error = "ERR this server keeps its data in memory only: it has no data directory"

func (s *Store) inMemory() bool { return s.directory.dir == "" }

// addRepairHint adds repair instructions to an error that reports damage.
func (s *Store) addRepairHint(err error) error {
	if isDamage(err) || errors.As(err, new(*journal.EntryError)) {
		return fmt.Errorf("%w. Restore a backup, or run \"redstart check %s\" to see what a repair would lose", err, s.directory.dir)
	}
	return err
}

func isDamage(err error) bool {
	return errors.As(err, new(*journal.DamageError)) ||
		errors.As(err, new(*rdb.Error)) && !errors.Is(err, rdb.ErrUnsupported) && !errors.Is(err, snapshot.ErrDatabases)
}

// Close waits for the work in progress, syncs the journal and unlocks the directory.
// Call it without the lock, after the engine has stopped and before it is closed.
func (s *Store) Close() (err error) {
	if s.engine != nil {
		s.engine.DoNow(func() {
			if s.job != nil {
				s.job.save.Cancel()
			}
		})
	}
	s.running.Wait()
	if s.recovery.active {
		err = s.journal.Err()
	} else if s.journal != nil {
		err = s.journal.Close()
	}
	if s.lock != nil {
		err = errors.Join(err, s.lock.Close())
		s.lock = nil
	}
	return err
}

var syncModes = map[string]journal.SyncMode{"always": journal.Always, "everysec": journal.EverySecond, "no": journal.Never}

func (s *Store) journalOptions(c *config.Config, id journal.ID, after uint64) journal.Options {
	return journal.Options{Sync: syncModes[c.AppendFsync], Logger: s.Logger, ID: id, After: after, SegmentSize: s.SegmentSize}
}

func (s *Store) attach(j *journal.Journal) {
	s.journal = j
	s.engine.SetLog(j)
}

var errLoading = errors.New("the data is still being loaded")

// Configure applies settings that are about to take effect, or refuses them.
func (s *Store) Configure(c *config.Config) error {
	if s.engine == nil {
		return errLoading
	}
	old := s.engine.Config()
	if isVolatile(old) && !isVolatile(c) && !s.engine.Loading() {
		if err := s.ensureWriteAccess(c); err != nil {
			return err
		}
	}
	switch {
	case c.Grouped() && (!c.AppendOnly || c.AppendFsync != old.AppendFsync || c.DBFilename != old.DBFilename):
		return errors.New("it cannot change on a member of a group")
	case c.AppendOnly == old.AppendOnly && c.AppendFsync == old.AppendFsync:
	case s.engine.Loading():
		return errLoading
	case s.inMemory() && c.AppendOnly:
		return errors.New("this server has no data directory")
	case s.engine.IsBusy():
		return errors.New("a script is running")
	case c.AppendOnly != old.AppendOnly && s.engine.Nested():
		return errors.New("it cannot change within a transaction")
	case c.AppendOnly && s.journal == nil:
		if err := s.beginJournal(c); err != nil {
			return err
		}
	case c.AppendOnly:
		s.journal.SetSync(syncModes[c.AppendFsync])
	case s.journal != nil:
		if err := s.closeJournal(); err != nil {
			return err
		}
		s.requested[compaction] = true
	}
	if c.AppendOnly != old.AppendOnly || c.AppendFsync != old.AppendFsync {
		s.logDurability(c)
	}
	s.updateWriteRefusal(c)
	return nil
}

// beginJournal starts a new history from what is in memory. Its snapshot is taken
// at once, so that the very next write is as safe as the settings say.
func (s *Store) beginJournal(c *config.Config) error {
	s.cancelJob()
	if err := s.ensureWriteAccess(c); err != nil {
		return err
	}
	if err := s.directory.removeMarker(); err != nil {
		return err
	}
	// The snapshot counts as an entry, so the journal shows that it needs one.
	base := snapshotMetadata{journal: journal.NewID(), index: s.lastIndex + 1}
	if err := s.finishSnapshot(s.beginSnapshot(compaction, c, base)); err != nil {
		return err
	}
	if s.closedJournalID != (journal.ID{}) {
		return errors.New("the old journal cannot be removed")
	}
	return s.openJournal(c, base)
}

// openJournal starts the journal that a published snapshot names.
func (s *Store) openJournal(c *config.Config, base snapshotMetadata) error {
	// Even a failure may leave the journal on disk, for the next snapshot to replace.
	s.closedJournalID, s.lastIndex = base.journal, base.index
	j, err := journal.Open(s.FS, c.Dir, s.journalOptions(c, base.journal, base.index), nil)
	if err == nil {
		s.closedJournalID = journal.ID{}
		s.attach(j)
		s.writeMarker()
	}
	return err
}

// closeJournal stops journaling. A journal that has failed stays, because it keeps clients
// from seeing writes that were never acknowledged.
func (s *Store) closeJournal() error {
	s.cancelJob()
	s.lastIndex = s.engine.Effects.CloseEntry()
	if err := errors.Join(s.journal.Sync(), s.directory.removeMarker()); err != nil {
		return err
	}
	s.engine.SetLog(nil)
	if err := s.journal.Close(); err != nil {
		s.Logger.Warn("Cannot close the journal", "error", err)
	}
	s.closedJournalID, s.journal = s.journal.ID(), nil
	return nil
}

// logDurability logs which writes the settings can lose.
func (s *Store) logDurability(c *config.Config) {
	switch {
	case s.inMemory():
		s.Logger.Info("Durability: none; the data is in memory only")
	case !c.AppendOnly && len(c.Save) == 0:
		s.Logger.Warn(`Durability: none (appendonly no, save ""); a restart loses every write since the last SAVE or BGSAVE`)
	case !c.AppendOnly:
		s.Logger.Warn("Durability: snapshots only (appendonly no); a crash loses every write since the last snapshot")
	case c.AppendFsync == "always":
		s.Logger.Info("Durability: appendfsync always; neither a crash nor a power cut loses an acknowledged write")
	case c.AppendFsync == "everysec":
		s.Logger.Warn("Durability: appendfsync everysec; a crash loses nothing, a power cut about a second of acknowledged writes")
	default:
		s.Logger.Warn("Durability: appendfsync no; a crash loses nothing, a power cut all that the system has yet to write")
	}
}

// Shutdown takes the last snapshot: if save is set, or if there are save rules and
// unsaved changes and nosave is not. An error means that the server should keep running.
func (s *Store) Shutdown(save, nosave bool) error {
	e := s.engine
	if e == nil || e.Loading() || nosave || s.inMemory() {
		return nil
	}
	if s.needsRecovery() && !e.IsBusy() {
		s.recoverNow() // A failed sync may have dropped writes that appendfsync everysec acknowledged.
	}
	due := len(e.Config().Save) > 0 && (e.Changes() != s.saved.changes || s.saved.size == 0)
	if !save && (!due || s.journal != nil && s.journal.Err() != nil) {
		return nil
	}
	if e.IsBusy() {
		return errors.New("a script is running")
	}
	err := s.saveNow()
	if !save && s.journal != nil {
		return nil // The journal has every acknowledged write.
	}
	return err
}
