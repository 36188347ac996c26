package datadir

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

const partsDir = dir + "/appendonlydir/"

func encodeAOF(commands ...string) (log []byte) {
	for _, command := range commands {
		log = resp.AppendCommand(log, strings.Fields(command)...)
	}
	return log
}

// encodeRedisDump is a snapshot as Redis saves one, of the key k.
func encodeRedisDump(t testing.TB, createdAt time.Time, value string) []byte {
	var e rdb.Encoder
	e.Aux("ctime", fmt.Sprint(createdAt.Unix()))
	e.Key(rdb.StringLayout, []byte("k"))
	e.String([]byte(value))
	m := newMachine(t)
	must(t, vfs.WriteAtomic(m.fs, "file", func(f vfs.File) error {
		w := rdb.NewWriter(f)
		_, _ = w.Write(e.Buf)
		return w.Finish(rdb.MaxVersion)
	}))
	return m.read("file")
}

func TestRedisFilesAreImportedOnceAndKept(t *testing.T) {
	base := encodeRedisDump(t, time.Time{}, "1")
	for name, files := range map[string]map[string][]byte{
		"snapshot": {dumpFile: encodeRedisDump(t, time.Time{}, "3")},
		"log":      {dir + "/appendonly.aof": encodeAOF("SET k 2", "MULTI", "INCR k", "EXEC")},
		"preamble": {dir + "/appendonly.aof": append(bytes.Clone(base), encodeAOF("INCRBY k 2")...)},
		"cut log":  {dir + "/appendonly.aof": encodeAOF("SET k 3", "MULTI", "INCR k")},
		"parts": {
			partsDir + "appendonly.aof.manifest": []byte("file b seq 1 type b\nfile i1 seq 1 type i\nfile i2 seq 2 type i\n"),
			partsDir + "b":                       base,
			partsDir + "i1":                      encodeAOF("INCR k", "SELECT 1"),
			partsDir + "i2":                      encodeAOF("INCR k"),
		},
	} {
		// The import is also interrupted at each of its steps.
		for remainingOperations := range 30 {
			m := newMachine(t)
			for name, data := range files {
				m.write(name, data)
			}
			m.config.AppendOnly = remainingOperations > 0
			m.fs.FailAfter(remainingOperations)
			if n, err := m.tryStart(); err == nil {
				_ = n.stop()
			}
			m.fs = m.fs.PowerCut(uint64(remainingOperations))
			m.start().do("INCR k -> 4", "SAVE").crash().do("GET k -> 4").powerOff()
			for file, data := range files {
				if file == dumpFile {
					file += ".imported"
				}
				if !bytes.Equal(m.read(file), data) {
					t.Fatalf("%s: %s was changed", name, file)
				}
			}
		}
	}
}

func TestOfRedisSnapshotAndLogTheStaleOneIsNeverChosen(t *testing.T) {
	older, newer := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	for _, c := range []struct {
		appendOnly     bool
		createdAt      time.Time
		dump, expected string // the log says "log"; an empty expected is a refusal
	}{
		{true, older, "dump", "log"}, {true, newer, "dump", ""}, {true, newer, "log", "log"},
		{false, newer, "dump", "dump"}, {false, older, "dump", ""}, {false, older, "log", "log"},
	} {
		m := newMachine(t)
		m.config.AppendOnly = c.appendOnly
		m.write(dumpFile, encodeRedisDump(t, c.createdAt, c.dump))
		m.write(dir+"/appendonly.aof", encodeAOF("SET k log"))
		if c.expected == "" {
			m.expectStartupError("hold different data")
		} else {
			m.start().do("GET k -> "+c.expected, "SAVE").crash().do("GET k -> " + c.expected)
		}
	}
}

func TestACopiedLogIsNotPreferredToASnapshotByDefault(t *testing.T) {
	for _, given := range []bool{false, true} {
		m := newMachine(t)
		m.config.AppendOnlyGiven = given
		m.write(dumpFile, encodeRedisDump(t, time.Now().Add(-time.Hour), "dump"))
		m.write(partsDir+"appendonly.aof.manifest", []byte("file b seq 1 type b\nfile i seq 1 type i\n"))
		m.write(partsDir+"b", encodeRedisDump(t, time.Now().Add(-2*time.Hour), "base"))
		m.write(partsDir+"i", encodeAOF("SET k log"))
		if given {
			m.start().do("GET k -> log")
		} else {
			m.expectStartupError("hold different data")
		}
	}
}

func TestALogThatRedisWroteToAgainStopsTheStart(t *testing.T) {
	m := newMachine(t)
	m.write(dir+"/appendonly.aof", encodeAOF("SET k 1"))
	m.start().powerOff()
	m.write(dir+"/appendonly.aof", encodeAOF("SET k 1", "SET k 2"))
	m.expectStartupError("has not been imported")
}

func TestWhatCannotBeImportedIsNamed(t *testing.T) {
	for reason, c := range map[string]struct{ file, data string }{
		`key "ar" at offset 13: the array type is not supported`: {"dump.rdb", "REDIS0014\x1c\x02ar\x01"},
		"dump.rdb: at offset 0: the data ends too early":         {"dump.rdb", ""},
		"the key occurs twice":                                   {"dump.rdb", "REDIS0002\x00\x01k\x01v\x00\x01k\x01v\xff"},
		`at offset 27: unknown command "ARSET"`:                  {"appendonly.aof", string(encodeAOF("SET k v", "ARSET ar 0 x"))},
	} {
		m := newMachine(t)
		m.write(dir+"/"+c.file, []byte(c.data))
		m.expectStartupError(reason)
	}
}
