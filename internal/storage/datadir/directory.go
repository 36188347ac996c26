package datadir

// A data directory may hold a snapshot, a journal, and an append-only file of Redis.
// Three auxiliary fields of the snapshot tie them together:
//
//   - the journal that continues it, and the last entry that it covers;
//   - a journal that it has made obsolete, which is deleted after it is durable;
//   - the append-only file that it has imported, which is left unchanged.
//
// Since one rename publishes a snapshot with its metadata, no crash leaves a directory
// ambiguous. Any other combination was made manually, and stops the start.

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/storage/aof"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// The names of the auxiliary fields.
const (
	auxFormat     = "redstart-format"
	auxJournal    = "redstart-journal"
	auxIndex      = "redstart-index"
	auxReplaces   = "redstart-replaces"
	auxImported   = "redstart-imported"
	auxGroup      = "redstart-group"
	auxSlots      = "redstart-slots"
	auxCommitTime = "redstart-commit-time"
	auxTime       = "ctime"

	// directoryFormat is the version of these fields and of the effects in a journal.
	directoryFormat = "1"
)

// snapshotMetadata is a snapshot's auxiliary fields.
type snapshotMetadata struct {
	isNative   bool // written by Redstart
	journal    journal.ID
	index      uint64
	replaces   journal.ID
	imported   string
	group      string // the group's metadata for it
	createdAt  time.Time
	commitTime int64 // of the last entry that it covers, or later; in Unix microseconds
}

func (f snapshotMetadata) aux() []string {
	aux := []string{"redis-ver", "8.8.0", "redis-bits", "64", auxTime, strconv.FormatInt(f.createdAt.Unix(), 10), auxFormat, directoryFormat}
	if f.journal != (journal.ID{}) {
		aux = append(aux, auxJournal, hex.EncodeToString(f.journal[:]), auxIndex, strconv.FormatUint(f.index, 10))
	}
	if f.replaces != (journal.ID{}) {
		aux = append(aux, auxReplaces, hex.EncodeToString(f.replaces[:]))
	}
	if f.imported != "" {
		aux = append(aux, auxImported, f.imported)
	}
	if f.group != "" {
		aux = append(aux, auxGroup, f.group)
	}
	if f.commitTime != 0 {
		aux = append(aux, auxCommitTime, strconv.FormatInt(f.commitTime, 10))
	}
	return aux
}

func (f *snapshotMetadata) set(name, value string) (err error) {
	switch name {
	case auxFormat:
		f.isNative = true
		if value != directoryFormat {
			err = fmt.Errorf("data directory format %s is %w, which reads format %s", value, rdb.ErrUnsupported, directoryFormat)
		}
	case auxJournal:
		err = f.journal.UnmarshalText([]byte(value))
	case auxReplaces:
		err = f.replaces.UnmarshalText([]byte(value))
	case auxIndex:
		f.index, err = strconv.ParseUint(value, 10, 63)
	case auxCommitTime:
		f.commitTime, err = strconv.ParseInt(value, 10, 64)
	case auxImported:
		f.imported = value
	case auxGroup:
		f.group = value
	case auxTime:
		seconds, _ := strconv.ParseInt(value, 10, 64) // Without a time, a snapshot counts as old.
		f.createdAt = time.Unix(seconds, 0)
	}
	return err
}

// read parses the metadata at the start of a snapshot.
func (f *snapshotMetadata) read(in *io.SectionReader) error {
	r, err := rdb.NewReader(in, in.Size())
	for err == nil {
		var rec *rdb.Record
		if rec, err = r.Next(); err != nil || rec.Kind != rdb.Aux {
			break
		}
		if err = f.set(string(rec.Key), string(rec.Value)); err != nil {
			return r.Fail(err)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// directory describes a data directory's files, from their headers.
type directory struct {
	fs       vfs.FS
	dir      string
	dumpName string

	member   bool // the group then validates its files
	hasDump  bool
	dumpSize int64
	snapshotMetadata
	log journal.Summary

	aofFiles       []string
	aofFingerprint string
	aofWritten     time.Time
	aofSize        int64
}

func newDirectory(fsys vfs.FS, c *config.Config) *directory {
	return &directory{fs: fsys, dir: c.Dir, dumpName: snapshotPath(c)}
}

// snapshotPath returns the path of the snapshot. With an empty dbfilename there are no
// backups, but a journal still needs a snapshot to continue.
func snapshotPath(c *config.Config) string { return c.Path(cmp.Or(c.DBFilename, "redstart.base.rdb")) }

func (f *directory) journalName() string { return filepath.Join(f.dir, journal.Directory) }

// scan reads the headers, and refuses files that do not belong together.
func (f *directory) scan(c *config.Config) (err error) {
	if f.member = f.isMember(); f.member && !c.Grouped() {
		return f.errMember()
	} else if f.member {
		return nil
	}
	if err := f.scanDump(); err != nil {
		return err
	}
	if f.log, err = journal.Stat(f.fs, f.dir); err != nil {
		return err
	}
	if err := f.scanAOF(c); err != nil {
		return err
	}
	return f.checkConsistency()
}

// withFile opens a file and passes it to use, naming the file in use's error.
func withFile(fsys vfs.FS, name string, use func(in *io.SectionReader) error) error {
	file, err := fsys.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	size, err := file.Size()
	if err == nil {
		err = use(io.NewSectionReader(file, 0, size))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (f *directory) scanDump() error {
	err := withFile(f.fs, f.dumpName, func(in *io.SectionReader) error {
		f.hasDump, f.dumpSize = true, in.Size()
		return f.read(in)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// scanAOF fingerprints an append-only file by the size and end of each part,
// which any write to it changes.
func (f *directory) scanAOF(c *config.Config) (err error) {
	const tail = 4 << 10
	if f.aofFiles, err = aof.Find(f.fs, f.dir, c.AppendDirname, c.AppendFilename); len(f.aofFiles) == 0 {
		return err
	}
	h := xxh3.New()
	for _, name := range f.aofFiles {
		err := withFile(f.fs, name, func(in *io.SectionReader) error {
			f.aofSize += in.Size()
			_, _ = fmt.Fprintln(h, filepath.Base(name), in.Size())
			_, err := io.Copy(h, io.NewSectionReader(in, max(0, in.Size()-tail), tail))
			return err
		})
		written, timeErr := f.fs.ModTime(name)
		if err != nil || timeErr != nil {
			return cmp.Or(err, timeErr)
		}
		if written.After(f.aofWritten) {
			f.aofWritten = written
		}
	}
	f.aofFingerprint = strconv.FormatUint(h.Sum64(), 16)
	return nil
}

// hasJournal reports whether there is a journal that no snapshot has replaced. One
// that has lost all its segments counts if its end record is past the snapshot.
func (f *directory) hasJournal() bool {
	if end := f.log.End; f.log.Segments == 0 {
		return end.Last > f.index && (!f.hasDump || end.ID == f.journal)
	}
	return f.log.ID != f.replaces
}

// hasNewAOF reports whether there is an append-only file yet to be imported.
func (f *directory) hasNewAOF() bool { return f.aofFingerprint != "" && f.aofFingerprint != f.imported }

// aofWasCopied reports whether the append-only file's times are those of a copy,
// and so do not show it to be newer than the snapshot. Redis never writes to a
// base again, and takes no snapshot while it writes one.
func (f *directory) aofWasCopied() bool {
	base := directory{fs: f.fs, dumpName: f.aofFiles[0]}
	if !f.hasDump || len(f.aofFiles) == 1 || base.scanDump() != nil {
		return false
	}
	written, err := f.fs.ModTime(base.dumpName)
	return err == nil && base.createdAt.Before(f.createdAt) && !written.Before(f.createdAt)
}

// aofName returns the append-only file, or the directory of its parts.
func (f *directory) aofName() string {
	if parent := filepath.Dir(f.aofFiles[0]); parent != filepath.Clean(f.dir) {
		return parent
	}
	return f.aofFiles[0]
}

func (f *directory) checkConsistency() error {
	switch {
	case f.hasJournal() && f.hasDump && f.log.Segments > 0 && f.journal != f.log.ID:
		return fmt.Errorf("%[1]s does not belong to the journal in %[2]s. To start from %[1]s, move %[2]s away; "+
			"to keep the journal's data, put back the snapshot that was there", f.dumpName, f.journalName())
	case f.hasJournal() && !f.hasDump && f.log.First > 1:
		return fmt.Errorf("the journal in %[2]s continues a snapshot, but %[1]s is missing. Put it back, or correct "+
			"dbfilename; to start empty, move %[2]s away", f.dumpName, f.journalName())
	case f.hasJournal() && f.index+1 < f.log.First:
		return fmt.Errorf("%[1]s is older than the journal in %[2]s, which lacks entries %[3]d to %[4]d. Put back the "+
			"latest snapshot; to go back to this one, move %[2]s away", f.dumpName, f.journalName(), f.index+1, f.log.First-1)
	case f.hasLostJournal():
		return f.errLostJournal()
	case f.hasNewAOF() && (f.isNative || f.hasJournal()):
		return fmt.Errorf("%[1]s has not been imported, but the directory already holds Redstart's data. To keep that data, "+
			"move %[1]s away; to import it instead, move %[2]s and %[3]s away", f.aofName(), f.dumpName, f.journalName())
	}
	return nil
}

// findUnusedName returns name, or else name with the first number that no file has.
func findUnusedName(fsys vfs.FS, name string) (string, error) {
	names, err := fsys.List(filepath.Dir(name))
	unused := name
	for n := 2; slices.Contains(names, filepath.Base(unused)); n++ {
		unused = name + "." + strconv.Itoa(n)
	}
	return unused, err
}

// copyAside copies a file to a new name that ends in suffix, and returns that.
func copyAside(fsys vfs.FS, name, suffix string) (string, error) {
	kept, err := findUnusedName(fsys, name+suffix)
	if err != nil {
		return "", err
	}
	return kept, vfs.Copy(fsys, name, kept)
}
