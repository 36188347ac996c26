package aof

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

func encodeFile(commands ...string) []byte {
	var b []byte
	for _, command := range commands {
		if command[0] == '#' {
			b = append(b, command+"\r\n"...)
		} else {
			b = resp.AppendCommand(b, strings.Fields(command)...)
		}
	}
	return b
}

func readCommands(in io.Reader) (string, error) {
	var got []string
	err := Read(in, 0, nil, func(args [][]byte) error {
		got = append(got, string(bytes.Join(args, []byte(" "))))
		return nil
	})
	return strings.Join(got, ";"), err
}

func TestAFileTruncatedAnywhereAppliesOnlyWholeTransactions(t *testing.T) {
	commands := []string{"SET a 1", "#TS:1", "MULTI", "SET b 2", "SET c 3", "EXEC", "DEL a"}
	whole := map[int]string{0: "", 1: "SET a 1", 2: "SET a 1", 6: "SET a 1;SET b 2;SET c 3", 7: "SET a 1;SET b 2;SET c 3;DEL a"}
	ends := map[int]string{}
	for n, expected := range whole {
		ends[len(encodeFile(commands[:n]...))] = expected
	}
	all, expected := encodeFile(commands...), ""
	for size := range len(all) + 1 {
		next, clean := ends[size]
		if clean {
			expected = next
		}
		for _, in := range []io.Reader{bytes.NewReader(all[:size]), iotest.OneByteReader(bytes.NewReader(all[:size]))} {
			if got, err := readCommands(in); got != expected || clean != (err == nil) || !clean && !errors.Is(err, ErrTruncated) {
				t.Fatalf("cut at %d: applied %q, %v", size, got, err)
			}
		}
	}
}

func TestMalformedCommandsAreRefusedWithTheirOffset(t *testing.T) {
	for _, bad := range []string{"SET b 2\r\n", "*1\r\n:1\r\n", string(encodeFile("EXEC"))} {
		_, err := readCommands(strings.NewReader(string(encodeFile("DEL a")) + bad))
		if err == nil || errors.Is(err, ErrTruncated) || !strings.HasPrefix(err.Error(), "at offset 20:") {
			t.Errorf("%q: %v", bad, err)
		}
	}
}

func TestTheManifestDecidesWhichFilesAreRead(t *testing.T) {
	for manifest, expected := range map[string]string{
		"file old seq 1 type h\nfile i1 seq 1 type i startoffset 1\n# note\nfile \"b 2\" seq 2 type b\n": "[d/parts/b 2 d/parts/i1] <nil>",
		"file ../x seq 1 type b\n": "line 1 does not name a file",
		"file a seq 1 type z\n":    "line 1 has an unknown type",
		"":                         "lists no file",
	} {
		fsys := vfs.NewMem()
		if err := errors.Join(vfs.MkdirAll(fsys, "d/parts"), vfs.WriteFile(fsys, "d/parts/log.manifest", []byte(manifest))); err != nil {
			t.Fatal(err)
		}
		if got := filepath.ToSlash(fmt.Sprint(Find(fsys, "d", "parts", "log"))); !strings.Contains(got, expected) {
			t.Errorf("%q: got %s", manifest, got)
		}
		if _, err := Find(fsys, "d", "parts", "other"); err == nil {
			t.Error("parts under another name were ignored")
		}
	}
}

// How the bytes arrive makes no difference.
func FuzzRead(f *testing.F) {
	f.Add(encodeFile("SET a 1", "#TS:1", "MULTI", "SET b 2", "EXEC"))
	f.Fuzz(func(t *testing.T, data []byte) {
		whole, err := readCommands(bytes.NewReader(data))
		if pieces, again := readCommands(iotest.OneByteReader(bytes.NewReader(data))); pieces != whole || (err == nil) != (again == nil) {
			t.Fatalf("%q, %v against %q, %v", whole, err, pieces, again)
		}
	})
}
