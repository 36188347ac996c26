package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/storage/aof"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
)

// Loading holds the engine's lock, and releases it, so that clients get LOADING, after
// every yieldInterval bytes.
const (
	yieldInterval  = 256 << 10
	reportInterval = 2 * time.Second
)

// progress is the state of a load.
type progress struct {
	started                      time.Time
	startedAt, reported          time.Duration // by the clock's Elapsed
	done, total, bytesSinceYield int64         // bytes; bytesSinceYield counts since the lock was last released
}

// Load fills the engine from the directory, ends its loading state and gives it the
// journal. The caller does not hold the lock. After an error the engine must be stopped.
func (s *Store) Load(e *engine.Engine) (err error) {
	stopped := e.Do(func() {
		s.running.Add(1)
		defer s.running.Done()
		s.engine = e
		e.SetLoading(true)
		if err = s.open(); err != nil {
			return
		}
		if s.directory.member {
			s.lastSave = e.Clock.Now()
			e.AddPeriodicTask(s.tick)
			return // The group calls Restore.
		}
		now := e.Clock.Elapsed()
		s.loading = &progress{started: e.Clock.Now(), startedAt: now, reported: now, total: s.directory.dumpSize + s.directory.log.Bytes}
		err = s.load()
		if err = cmp.Or(e.Stopped(), err); err != nil {
			return
		}
		if f := s.directory; f.hasDump || f.hasJournal() || f.hasNewAOF() {
			s.Logger.Info("Loaded the data", "keys", s.keyCount(), "took", (e.Clock.Elapsed() - now).Round(time.Millisecond))
		}
		s.loading, s.lastSave = nil, e.Clock.Now()
		e.SetLoading(false)
		if !s.inMemory() {
			e.AddPeriodicTask(s.tick)
		}
		s.logDurability(e.Config())
	})
	return cmp.Or(stopped, s.addRepairHint(err))
}

func (s *Store) keyCount() (n int) {
	for i := range s.engine.Keys.Databases() {
		n += s.engine.Keys.DB(i).Stored()
	}
	return n
}

func (s *Store) load() (err error) {
	f, c := s.directory, s.engine.Config()
	s.imported, s.saved.size = cmp.Or(f.aofFingerprint, f.imported), f.dumpSize
	if f.hasDump && !f.isNative {
		s.foreignDump = f.dumpName
	}
	switch {
	case f.hasNewAOF():
		err = s.importAOF()
	case f.hasDump:
		err = s.loadDump(f.dumpName, f.hasJournal())
	}
	if err != nil {
		return err
	}
	s.saved.changes = s.engine.Changes()
	if f.log.Segments > 0 && !f.hasJournal() {
		if err := journal.Remove(s.FS, f.dir); err != nil {
			return err
		}
	}
	switch {
	case s.inMemory():
	case f.hasJournal() || c.AppendOnly && !f.hasDump && !f.hasNewAOF():
		return s.replayJournal()
	case c.AppendOnly:
		if f.journal != (journal.ID{}) {
			s.Logger.Warn("Starting from a backup, without the journal that continued it: any later writes are not here",
				"file", f.dumpName, "taken", f.createdAt)
		}
		return s.beginJournal(c)
	}
	return nil
}

func (s *Store) replayJournal() error {
	f, c := s.directory, s.engine.Config()
	applier := s.engine.NewApplier()
	j, err := journal.Open(s.FS, f.dir, s.journalOptions(c, journal.ID{}, f.index), func(entry journal.Entry) error {
		if err := applier.Entry(entry.Data); err != nil {
			return err
		}
		return s.advance(len(entry.Data), func() {})
	})
	if err != nil {
		return err
	}
	s.attach(j)
	if c.AppendOnly {
		s.writeMarker()
		return nil
	}
	s.Logger.Warn("The directory has a journal but appendonly is no: its writes are loaded, and a snapshot replaces it")
	if err := s.closeJournal(); err != nil {
		return err
	}
	return s.saveNow()
}

// advance counts n more bytes as loaded, and runs wait, through yield at each yieldInterval.
func (s *Store) advance(n int, wait func()) error {
	if p := s.loading; p != nil {
		p.done += int64(n)
		p.bytesSinceYield += int64(n)
		if p.bytesSinceYield >= yieldInterval {
			p.bytesSinceYield = 0
			return s.yield(wait)
		}
	}
	wait()
	return nil
}

// yield runs wait. During the load it does so without the lock, and fails if the
// engine has been stopped meanwhile.
func (s *Store) yield(wait func()) error {
	e, p := s.engine, s.loading
	if p == nil {
		wait()
		return nil
	}
	if now := e.Clock.Elapsed(); now-p.reported >= reportInterval {
		p.reported = now
		if s.job == nil {
			s.Logger.Info("Loading the data", "percent", int(p.percent()), "keys", s.keyCount())
		} else {
			keys, total := s.job.save.Progress()
			s.Logger.Info("Saving the loaded data as the first snapshot", "keys", keys, "of", total)
		}
	}
	expiry := e.Keys.Expiry
	e.Unlocked(wait)
	e.Keys.Expiry = expiry
	return e.Stopped()
}

func (p *progress) percent() float64 { return min(100*float64(p.done)/float64(max(p.total, 1)), 100) }

// loadReader reads a file that is being loaded.
type loadReader struct {
	store *Store
	in    io.Reader
	last  int
}

func (r *loadReader) Read(p []byte) (n int, err error) {
	if stopped := r.store.advance(r.last, func() { n, err = r.in.Read(p) }); stopped != nil {
		return 0, stopped
	}
	r.last = n
	return n, err
}

// loadDump loads a snapshot. If later writes follow it, keys must not expire yet:
// one of those writes may have removed the TTL before it expired.
func (s *Store) loadDump(name string, followed bool) error {
	return withFile(s.FS, name, func(in *io.SectionReader) error {
		_, err := s.loadSnapshot(in, followed)
		return err
	})
}

// loadSnapshot returns the offset at which the snapshot ends.
func (s *Store) loadSnapshot(in *io.SectionReader, followed bool) (int64, error) {
	ks := s.engine.Keys
	if followed {
		defer func(rule keyspace.Expiry) { ks.Expiry = rule }(ks.Expiry)
		ks.Expiry = keyspace.ExpiryOff
	}
	r, err := rdb.NewReader(&loadReader{store: s, in: in}, in.Size())
	if err != nil {
		return 0, err
	}
	r.OnAux = func(name, value string) {
		var err error
		switch {
		case name == auxCommitTime:
			var f snapshotMetadata
			err = f.set(name, value)
			s.engine.Effects.AdvanceCommitTime(f.commitTime)
		case name == auxSlots && s.Ownership != nil:
			err = s.Ownership.Unmarshal(value)
		}
		if err != nil {
			_ = r.Fail(err) // Load returns it.
		}
	}
	s.loaded, err = snapshot.Load(ks, r, in.Size(), s.engine.DecodeModuleState)
	for _, module := range s.loaded.Modules {
		s.Logger.Warn("The snapshot holds a module's own state, such as index definitions, which is not loaded", "module", module)
	}
	return r.Offset(), err
}

func (s *Store) discardData() {
	if s.Ownership != nil {
		_ = s.Ownership.Unmarshal("") // It cannot fail.
	}
	ks := s.engine.Keys
	for i := range ks.Databases() {
		ks.DB(i).Flush()
	}
	for ks.FreeStep() {
	}
	s.engine.Modules.FlushState()
}

// importAOF loads Redis's append-only file, or the snapshot beside it. Like Redis
// it chooses by appendonly; but where the other file may be the newer, the two must
// hold the same data.
func (s *Store) importAOF() error {
	f, now := s.directory, s.engine.Clock.Now().UnixMilli()
	chosen, other := s.loadAOF, func() error { return s.loadDump(f.dumpName, true) }
	mustCompare := f.createdAt.After(f.aofWritten) || !s.engine.Config().AppendOnlyGiven && s.engine.Config().AppendOnly && f.aofWasCopied()
	if f.hasDump && !s.engine.Config().AppendOnly {
		chosen, other, mustCompare = other, chosen, !mustCompare
	}
	if !mustCompare {
		return chosen()
	}
	if err := other(); err != nil {
		return err
	}
	digest := snapshot.Digest(s.engine.Keys, now)
	s.discardData()
	if err := chosen(); err != nil {
		return err
	}
	if snapshot.Digest(s.engine.Keys, now) != digest {
		return fmt.Errorf("%s (saved %s) and %s (written %s) hold different data. Move away the one that you do not want",
			f.dumpName, f.createdAt.Format(time.DateTime), f.aofName(), f.aofWritten.Format(time.DateTime))
	}
	return nil
}

func (s *Store) loadAOF() error {
	s.Logger.Info("Importing Redis's append-only file, which is left as it is", "file", s.directory.aofName())
	s.loading.done, s.loading.total = 0, s.directory.aofSize
	for i, name := range s.directory.aofFiles {
		err := withFile(s.FS, name, s.loadAOFPart)
		if errors.Is(err, aof.ErrTruncated) && i == len(s.directory.aofFiles)-1 && s.engine.Config().AOFLoadTruncated {
			s.Logger.Warn("Ignoring the unfinished end of the append-only file", "cause", err)
		} else if err != nil {
			return fmt.Errorf("cannot import: %v", err) //nolint:errorlint // Not damage that redstart check repairs.
		}
	}
	return nil
}

func beginsWithSnapshot(in *io.SectionReader) bool {
	start := make([]byte, rdb.HeaderSize)
	n, _ := in.ReadAt(start, 0) // An error will recur.
	return rdb.HasMagic(start[:n])
}

func (s *Store) loadAOFPart(in *io.SectionReader) (err error) {
	var start int64
	if beginsWithSnapshot(in) {
		if start, err = s.loadSnapshot(in, true); err != nil {
			return err
		}
	}
	commands := &loadReader{store: s, in: io.NewSectionReader(in, start, in.Size()-start)}
	applier := s.engine.NewApplier()
	return aof.Read(commands, start, applier.ResolveName, func(args [][]byte) error {
		err := applier.Command(args)
		if !errors.Is(err, engine.ErrScriptRaised) {
			return err
		}
		// Redis appends a script that failed after a write, and ignores the error when it loads.
		s.Logger.Warn("A script in the append-only file raised an error; its earlier writes are kept", "error", err)
		return nil
	})
}

// Reload saves the data, discards it and loads it again, for DEBUG RELOAD.
func (s *Store) Reload() error {
	e := s.engine
	if e.Nested() {
		return command.Error("ERR DEBUG RELOAD is not allowed inside a transaction")
	}
	if err := s.saveNow(); err != nil {
		return command.Errorf("ERR Error trying to save the DB: %v", err)
	}
	e.ReplaceData()
	defer e.DataReplaced()
	s.discardData()
	if err := s.loadDump(e.Config().Path(e.Config().DBFilename), s.journal != nil); err != nil {
		panic(fmt.Errorf("memory is incomplete after a failed reload: %w", err))
	}
	s.saved.changes = e.Changes()
	return nil
}
