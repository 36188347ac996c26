package datadir

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/storage/aof"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/storage/vfs"
	"github.com/redstart-db/redstart/internal/value"
)

// ErrDamaged is Check's result for a directory that a repair could make usable.
var ErrDamaged = errors.New("the directory is damaged: restore a backup, or run the check again with --repair")

// checker verifies a directory, and gathers the steps that would repair it.
type checker struct {
	*directory
	types       *value.Types
	out         io.Writer
	repairSteps []func() error
	// keysLost says that the repaired snapshot will lack keys, so the journal's
	// writes no longer apply to it.
	keysLost bool
	// replayCount is the number of entries after the snapshot, if the journal is intact.
	replayCount uint64
}

// Check verifies every checksum and record in the data directory that c names, which
// no server may be using, replays its journal, and writes its findings to out. With
// repair it truncates damaged files to what can be read and skips the commands that
// fail, after copying the files. It returns nil if the directory is, or has been made,
// valid for a start.
func Check(fsys vfs.FS, c *config.Config, types *value.Types, openEngine OpenScratchEngine, repair bool, out io.Writer) error {
	if _, err := fsys.List(c.Dir); err != nil {
		return err
	}
	// A backup on a read-only disk can be checked, though not locked.
	if lock, err := fsys.Lock(c.Dir); err == nil {
		defer func() { _ = lock.Close() }()
	} else if repair || errors.Is(err, vfs.ErrLocked) {
		return err
	}
	k := &checker{directory: newDirectory(fsys, c), types: types, out: out}
	if err := k.check(c, openEngine); err != nil {
		return err
	}
	member, damaged := k.isMember(), len(k.repairSteps) > 0
	repair = repair && !member
	if damaged && repair {
		if err := k.repairFiles(); err != nil {
			return err
		}
		k = &checker{directory: newDirectory(fsys, c), types: types, out: out}
		if err := k.check(c, openEngine); err != nil {
			return err
		}
	}
	if len(k.repairSteps) == 0 && k.replayCount > 0 {
		failed, err := k.checkReplay(c, openEngine, repair)
		if err != nil {
			return err
		}
		damaged = damaged || failed
	}
	switch {
	case !damaged:
		k.report("The directory is intact.")
	case k.isClusterNode() && len(k.repairSteps) == 0:
		k.report("Every node of the shard has these entries, and a cluster node's journal is not repaired. Restore the shard from a backup.")
		return ErrDamaged
	case member && len(k.repairSteps) == 0:
		k.report("Every member of the group has these entries. Stop them all, delete %s here, repair this directory, "+
			"and start a new group from it.", filepath.Join(k.journalName(), journal.GroupFile))
		return ErrDamaged
	case member:
		k.report("A member of a group is not repaired, since it would vote as if it had lost nothing. Empty the directory, and it rejoins.")
		return ErrDamaged
	case !repair || len(k.repairSteps) > 0:
		return ErrDamaged
	default:
		k.report("The directory has been repaired.")
	}
	return nil
}

func (k *checker) repairFiles() error {
	if err := k.removeMarker(); err != nil {
		return err
	}
	// The journal goes first, so that an interrupted repair never leaves it
	// continuing a snapshot that has lost keys.
	for _, step := range slices.Backward(k.repairSteps) {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (k *checker) report(format string, args ...any) { _, _ = fmt.Fprintf(k.out, format+"\n", args...) }

func (k *checker) check(c *config.Config, openEngine OpenScratchEngine) (err error) {
	dumpErr := k.scanDump()
	if dumpErr != nil && !errors.As(dumpErr, new(*rdb.Error)) {
		return dumpErr
	}
	if k.log, err = journal.Stat(k.fs, k.dir); err != nil && !isDamage(err) {
		return err
	}
	headersAreValid := dumpErr == nil && err == nil
	if err := k.scanAOF(c); err != nil {
		return err
	}
	if k.hasDump {
		if err := withFile(k.fs, k.dumpName, k.checkDump); err != nil {
			return err
		}
	}
	// Damage can make the files look unrelated.
	if err := k.checkConsistency(); err != nil && headersAreValid && len(k.repairSteps) == 0 {
		return err
	} else if err != nil && len(k.repairSteps) > 0 {
		k.keysLost = true
	}
	if k.hasJournal() || k.log.Segments > 0 && k.log.ID == (journal.ID{}) {
		if err := k.checkJournal(); err != nil {
			return err
		}
	} else if !k.hasDump && !k.hasNewAOF() {
		k.report("%s holds no data.", k.dir)
	}
	return k.checkAOF(c, openEngine)
}

// snapshotExtent is how much of a snapshot can be read.
type snapshotExtent struct {
	version            int
	end                int64 // of the last whole record
	keys, declaredKeys uint64
}

func scanSnapshot(in *io.SectionReader, types *value.Types) (snapshotExtent, error) {
	x := snapshotExtent{version: rdb.BaseVersion, end: rdb.HeaderSize}
	r, err := rdb.NewReader(in, in.Size())
	for err == nil {
		var rec *rdb.Record
		if rec, err = r.Next(); err == nil && rec.Kind == rdb.Key {
			_, err = types.OfRecord(r)
		}
		if err == nil {
			err = r.Skip()
		}
		if err == nil && rec.Kind == rdb.Aux {
			if cause := new(snapshotMetadata).set(string(rec.Key), string(rec.Value)); cause != nil {
				err = r.Fail(cause)
			}
		}
		if err != nil {
			break
		}
		x.version, x.end = max(r.Version(), rdb.BaseVersion), r.Offset()
		if rec.Kind == rdb.Key {
			x.keys++
		} else if rec.Kind == rdb.Size {
			x.declaredKeys += rec.Len
		}
	}
	if errors.Is(err, io.EOF) {
		x.end, err = r.Offset(), nil
	}
	return x, err
}

func (k *checker) checkDump(in *io.SectionReader) error {
	x, err := scanSnapshot(in, k.types)
	switch {
	case err == nil:
		k.report("%s: %d keys, format version %d, intact.", k.dumpName, x.keys, x.version)
		return nil
	case !isDamage(err) && !isDamagedIntoUnsupported(err, in):
		return err
	case errors.Is(err, rdb.ErrChecksum) && x.keys >= x.declaredKeys:
		k.report("%s is damaged: %v.\n  A repair keeps all %d keys, but some key or value is wrong, and the check cannot tell which.",
			k.dumpName, err, x.keys)
	default:
		k.keysLost = true
		k.report("%s is damaged: %v.\n  A repair keeps the first %d keys, unverified, and loses the rest: the file announces %d.",
			k.dumpName, err, x.keys, x.declaredKeys)
	}
	k.repairSteps = append(k.repairSteps, func() error { return k.truncateDump(x) })
	return nil
}

// isDamagedIntoUnsupported reports whether what looks like another server's feature lies
// in a file with a wrong checksum.
func isDamagedIntoUnsupported(err error, in *io.SectionReader) bool {
	return errors.Is(err, rdb.ErrUnsupported) &&
		errors.Is(rdb.VerifyChecksum(io.NewSectionReader(in, 0, in.Size()), in.Size()), rdb.ErrChecksum)
}

func (k *checker) truncateDump(x snapshotExtent) error {
	copyName, err := copyAside(k.fs, k.dumpName, ".damaged")
	if err != nil {
		return err
	}
	k.report("Kept the original as %s.", copyName)
	return withFile(k.fs, copyName, func(in *io.SectionReader) error {
		return vfs.WriteAtomic(k.fs, k.dumpName, func(f vfs.File) error {
			w := rdb.NewWriter(f)
			if _, err := io.Copy(w, io.NewSectionReader(in, rdb.HeaderSize, x.end-rdb.HeaderSize)); err != nil {
				return err
			}
			return w.Finish(x.version)
		})
	})
}

func (k *checker) checkJournal() error {
	highest, err := journal.FindHighestIndex(k.fs, k.dir)
	if err != nil {
		return err
	}
	if end := k.log.End; end.Invalid {
		k.report("The end record of %s is invalid, so missing entries at the end cannot be detected. The next start rewrites it.", k.journalName())
	} else if end.ID == k.log.ID || k.log.ID == (journal.ID{}) {
		highest = max(highest, end.Last)
	}
	truncate := func() error { return journal.Remove(k.fs, k.dir) }
	var damage *journal.DamageError
	switch tail, err := journal.Read(k.fs, k.dir, k.index, func(journal.Entry) error { return nil }); {
	case k.keysLost:
		k.report("%s continues the damaged snapshot.\n  A repair loses all its writes, up to entry %d.", k.journalName(), highest)
	case err == nil:
		k.replayCount = tail.Last - k.index
		k.report("%s: %d entries to replay, up to entry %d, intact.", k.journalName(), k.replayCount, tail.Last)
		if tail.Torn > 0 {
			k.report("  An interrupted write left %d bytes at offset %d of %s, which the next start truncates.", tail.Torn, tail.Offset, tail.File)
		}
		return nil
	case !errors.As(err, &damage):
		return err
	default:
		first := max(damage.Next, k.index+1)
		k.report("The %v.\n  A repair keeps every write before entry %d, and loses entries %d to %d. Each is a batch of whole commands.",
			err, first, first, max(highest, first))
		if damage.Next > k.index+1 {
			truncate = func() error { return journal.TruncateAt(k.fs, damage.File, damage.Offset) }
		}
	}
	k.repairSteps = append(k.repairSteps, func() error {
		if err := k.backUpJournal(); err != nil {
			return err
		}
		return truncate()
	})
	return nil
}

func (k *checker) backUpJournal() error {
	copyName, err := findUnusedName(k.fs, k.journalName()+".damaged")
	if err == nil {
		err = journal.CopyTo(k.fs, k.dir, copyName)
	}
	if err == nil {
		k.report("Kept the original as %s.", copyName)
	}
	return err
}

func (k *checker) checkAOF(c *config.Config, openEngine OpenScratchEngine) error {
	if !k.hasNewAOF() {
		return nil
	}
	scratch, err := openEngine(&config.Config{Databases: 1, Renames: c.Renames})
	if err != nil {
		return err
	}
	defer scratch.Close()
	applier := scratch.Engine.NewApplier()
	var unknownCommand error
	resolveName := func(name []byte) (original string, _ error) {
		original, unknownCommand = applier.ResolveName(name)
		return original, unknownCommand
	}
	for i, name := range k.aofFiles {
		commands := 0
		var x snapshotExtent
		err := withFile(k.fs, name, func(in *io.SectionReader) (err error) {
			if beginsWithSnapshot(in) {
				if x, err = scanSnapshot(in, k.types); err != nil {
					return err
				}
			}
			return aof.Read(io.NewSectionReader(in, x.end, in.Size()-x.end), x.end, resolveName, func([][]byte) error { commands++; return nil })
		})
		if errors.Is(err, aof.ErrTruncated) && i == len(k.aofFiles)-1 {
			k.report("%v; an import ignores that end.", err)
		} else if unknownCommand != nil {
			return fmt.Errorf("%w. Give the check the server's --rename-command options", err)
		} else if err != nil {
			return fmt.Errorf("%w. Redis's own redis-check-aof can repair this file", err)
		}
		k.report("%s: %d keys and %d commands to import.", name, x.keys, commands)
	}
	return nil
}
