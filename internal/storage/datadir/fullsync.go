package datadir

// A primary's snapshot replaces a replica's data in this order. The old journal is synced
// and closed, but stays on disk. The snapshot is loaded and, in the same pass, copied to a
// temporary file with metadata that names a new journal. One rename publishes it. So a
// crash at any moment leaves either all the old data or all the new.

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// Journal returns the journal, or nil under appendonly no.
func (s *Store) Journal() *journal.Journal { return s.journal }

// LastIndex closes the open entry, and returns the index in Journal, which must not be
// nil, of the last entry whose effects are in memory.
func (s *Store) LastIndex() uint64 { return s.newSnapshotPoint(s.journal).Index }

// IsEmpty reports whether there are no keys and no module state.
func (s *Store) IsEmpty() bool { return s.keyCount() == 0 && len(s.engine.Modules.EncodeState()) == 0 }

const transferPrefix = "transfer-"

// newTransferPath returns a path that no other server in the directory uses.
func (s *Store) newTransferPath() string { return s.Config.Path(transferPrefix + rand.Text()) }

// CreateTempFile returns a file in the directory that is deleted when it is closed. It
// needs no lock.
func (s *Store) CreateTempFile() (vfs.File, error) {
	name := s.newTransferPath() + vfs.TempSuffix
	f, err := s.FS.Create(name)
	// Where an open file can be unlinked, not even a crash leaves it behind.
	if err != nil || s.FS.Remove(name) == nil {
		return f, err
	}
	return namedScratch{f, s.FS, name}, nil
}

type namedScratch struct {
	vfs.File
	fs   vfs.FS
	name string
}

func (f namedScratch) Close() error { return errors.Join(f.File.Close(), f.fs.Remove(f.name)) }

// IsSaving reports whether a snapshot is being taken.
func (s *Store) IsSaving() bool { return s.job != nil }

// Export starts to write the data as it is now to a file, with further auxiliary
// fields. The store must not be saving. Neither result needs the lock: wait returns
// once the file is complete and the journal has every write that is in it.
func (s *Store) Export(to vfs.File, aux ...string) (wait func() (size int64, err error), cancel func()) {
	e, log := s.engine, s.journal
	o := snapshot.Options{
		FS: s.FS, Name: s.newTransferPath(), To: to, ModuleState: e.Modules.EncodeState(),
		Aux: append(snapshotMetadata{createdAt: e.Clock.Now()}.aux(), aux...),
	}
	e.Effects.CloseEntry()
	if log != nil {
		o.Ready = s.newSnapshotPoint(log).WaitForCommit
	}
	return s.export(o, func(error) {})
}

// ExportSlots is Export for the keys of some slots. It does not wait for the journal,
// and is cancelled if a snapshot that cannot wait has to start.
func (s *Store) ExportSlots(to vfs.File, slots slot.Set) (wait func() (size int64, err error), cancel func()) {
	return s.export(snapshot.Options{FS: s.FS, Name: s.newTransferPath(), To: to, Slots: &slots}, nil)
}

func (s *Store) export(o snapshot.Options, onEnd func(error)) (wait func() (size int64, err error), cancel func()) {
	j := &job{purpose: transfer, startedAt: s.engine.Clock.Elapsed(), save: snapshot.Begin(s.engine.Keys, o), onEnd: onEnd}
	j.wait, s.job = j.save.Wait, j
	s.runJob(j)
	return j.save.Wait, j.save.Cancel
}

// Replace discards the data and loads a snapshot of at most size bytes, which is
// all that in holds. It passes the auxiliary fields to aux. Clients get LOADING
// meanwhile, and the lock is released whenever in is read. After an error the
// server is empty, and in has been closed if it can be.
func (s *Store) Replace(in io.Reader, size int64, aux func(name, value string)) error {
	e, c := s.engine, s.engine.Config()
	s.running.Add(1)
	defer s.running.Done()
	s.cancelJob()
	if s.journal != nil {
		if err := s.closeJournal(); err != nil {
			return err
		}
	}
	now := e.Clock.Elapsed()
	s.loading = &progress{started: e.Clock.Now(), startedAt: now, reported: now, total: size}
	e.SetLoading(true)
	defer func() {
		s.loading = nil
		e.SetLoading(false)
		e.DataReplaced()
	}()

	var base snapshotMetadata
	if c.AppendOnly {
		base = snapshotMetadata{journal: journal.NewID(), index: s.lastIndex + 1, replaces: s.closedJournalID, imported: s.imported, createdAt: e.Clock.Now()}
		base.commitTime = e.Effects.CommitTime()
	}
	err := s.freeData()
	if err == nil {
		err = s.receive(in, size, base, aux)
	}
	if err == nil && c.AppendOnly {
		err = s.continueFrom(base)
	}
	if err == nil || e.Stopped() != nil {
		return cmp.Or(e.Stopped(), err)
	}
	if s.freeData() == nil && c.AppendOnly {
		if failed := s.beginJournal(c); failed != nil && e.Stopped() == nil {
			panic(fmt.Errorf("no journal can be started after a failed sync: %w", errors.Join(err, failed)))
		}
	}
	return err
}

// freeData frees the data before the next arrives, so that memory never holds both.
func (s *Store) freeData() error {
	s.engine.ReplaceData()
	s.engine.Modules.FlushState()
	for s.engine.Keys.FreeStep() {
		if err := s.yield(func() {}); err != nil {
			return err
		}
	}
	return nil
}

// receive loads a snapshot while another goroutine fetches it and, if base names
// a journal, writes it to the directory.
func (s *Store) receive(in io.Reader, size int64, base snapshotMetadata, aux func(name, value string)) error {
	name, ks := snapshotPath(s.engine.Config()), s.engine.Keys
	foreign := s.foreignDump == name
	fetched, toLoader := io.Pipe()
	result, published := make(chan error, 1), make(chan error, 1)
	fetch := func(file io.Writer) error {
		_, err := io.CopyBuffer(io.MultiWriter(file, toLoader), struct{ io.Reader }{in}, make([]byte, yieldInterval/2))
		_ = toLoader.CloseWithError(err)
		return cmp.Or(<-result, err)
	}
	s.running.Go(func() {
		if base.journal == (journal.ID{}) {
			published <- fetch(io.Discard)
			return
		}
		err := vfs.WriteAtomic(s.FS, name, func(f vfs.File) error {
			err := writeWithAux(f, base.aux(), fetch)
			if err == nil && foreign {
				err = s.backUpForeignDump(name)
			}
			return err
		})
		_ = toLoader.CloseWithError(err)
		published <- err
	})

	// The primary says when a key has expired.
	ks.Expiry = keyspace.ExpiryOff
	source := yieldingReader{s, fetched}
	r, err := rdb.NewReader(source, size)
	if err == nil {
		r.OnAux = aux
		s.loaded, err = snapshot.Load(ks, r, size, s.engine.DecodeModuleState)
	}
	if err == nil {
		_, err = io.Copy(io.Discard, source)
	}
	_ = fetched.CloseWithError(err)
	result <- err
	if err != nil {
		if closer, ok := in.(io.Closer); ok {
			_ = closer.Close() // ends a Read that waits
		}
	}
	var unsaved error
	stopped := s.yield(func() { unsaved = <-published })
	return cmp.Or(stopped, err, unsaved)
}

// continueFrom opens the journal that a snapshot just published has named.
func (s *Store) continueFrom(base snapshotMetadata) error {
	c := s.engine.Config()
	if !s.deleteObsoleteJournal(c.Dir, SnapshotPoint{}, base) {
		return errors.New("the old journal cannot be removed")
	}
	s.foreignDump, s.lastSave = "", s.engine.Clock.Now()
	s.saved.changes, s.saved.growth, s.saved.size = s.engine.Changes(), 0, s.loading.done
	return s.openJournal(c, base)
}

// yieldingReader reads without the lock.
type yieldingReader struct {
	store *Store
	in    io.Reader
}

func (r yieldingReader) Read(p []byte) (n int, err error) {
	stopped := r.store.yield(func() { n, err = r.in.Read(p) })
	r.store.loading.done += int64(n)
	return n, cmp.Or(stopped, err)
}

// writeWithAux writes to f the snapshot that fetch delivers, with more auxiliary fields
// at its start.
func writeWithAux(f vfs.File, aux []string, fetch func(io.Writer) error) error {
	var fields rdb.Encoder
	for i := 0; i < len(aux); i += 2 {
		fields.Aux(aux[i], aux[i+1])
	}
	w := rdb.NewWriter(f)
	if _, err := w.Write(fields.Buf); err != nil {
		return err
	}
	body := rdb.Body{To: w}
	if err := fetch(&body); err != nil {
		return err
	}
	return w.Finish(body.Version())
}
