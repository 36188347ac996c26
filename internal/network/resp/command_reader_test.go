package resp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// chunkReader returns at most size bytes from each Read.
type chunkReader struct {
	io.Reader
	size int
}

func (r chunkReader) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), r.size)]) }

// newTestReader skips MULTI and EXEC, and rejects the command UNKNOWN.
func newTestReader(stream string, chunkSize int) *CommandReader {
	inTransaction := false
	return &CommandReader{Source: chunkReader{strings.NewReader(stream), chunkSize}, ReadSize: 64, Inspect: func(c Command) (skip, _ bool, err error) {
		if len(c.Args) > 0 && Is(c.Args[0], "unknown") {
			err = errors.New("unknown command")
		} else if skip = len(c.Args) > 0 && (Is(c.Args[0], "multi") || Is(c.Args[0], "exec")); skip {
			inTransaction = Is(c.Args[0], "multi")
		}
		return skip, inTransaction, err
	}}
}

// readAllCommands returns the commands with their end offsets, and the bytes of all batches.
func readAllCommands(r *CommandReader) (commands []string, raw string, err error) {
	for err == nil {
		var batch Batch
		batch, err = r.Read()
		raw += string(batch.Raw)
		for _, c := range batch.Commands {
			commands = append(commands, fmt.Sprintf("%s %d", c.Args, c.End))
		}
	}
	return commands, raw, err
}

func TestARejectedCommandEndsTheStreamBeforeItsTransaction(t *testing.T) {
	const prefix = "SET a 1\r\n"
	const stream = prefix + "MULTI\r\nSET b 2\r\n*1\r\n$7\r\nUNKNOWN\r\nEXEC\r\nSET c 3\r\n"
	for chunkSize := 1; chunkSize <= len(stream); chunkSize++ {
		commands, raw, err := readAllCommands(newTestReader(stream, chunkSize))
		if bad, ok := errors.AsType[*CommandError](err); !ok || bad.Offset != 25 || fmt.Sprint(commands) != "[[SET a 1] 9]" || raw != prefix {
			t.Fatalf("in chunks of %d bytes: read %q, error %v", chunkSize, commands, err)
		}
	}
}

func TestABatchNeverHoldsPartOfATransaction(t *testing.T) {
	const count = 5 * maxBatchCommands
	stream := []byte("PING\r\nMULTI\r\n")
	for i := range count {
		stream = AppendCommand(stream, "SET", "k", strconv.Itoa(i))
	}
	r := newTestReader(string(stream)+"EXEC\r\n", 997)
	if batch, err := r.Read(); err != nil || string(batch.Raw) != "PING\r\n" {
		t.Fatalf("the first batch is %q, error %v", batch.Raw, err)
	}
	batch, err := r.Read()
	if err != nil || len(batch.Commands) != count {
		t.Fatalf("got %d commands, error %v", len(batch.Commands), err)
	}
	for i, c := range batch.Commands {
		if string(c.Args[2]) != strconv.Itoa(i) {
			t.Fatalf("command %d is %q", i, c.Args)
		}
	}
}

func TestKeptBatchesAreNotOverwritten(t *testing.T) {
	var stream []byte
	for i := range 100 {
		stream = AppendCommand(stream, strconv.Itoa(i))
	}
	r := newTestReader(string(stream), 23)
	r.KeepsBatches = true
	var batches [][]Command
	for batch, err := r.Read(); err == nil; batch, err = r.Read() {
		batches = append(batches, batch.Commands)
	}
	var encoded []byte
	for _, c := range slices.Concat(batches...) {
		encoded = AppendCommand(encoded, c.Args...)
	}
	if !bytes.Equal(encoded, stream) {
		t.Errorf("got %q", encoded)
	}
}

func TestAnEndlessCommandIsRejectedAtMaxIncomplete(t *testing.T) {
	r := newTestReader("*1000\r\n"+strings.Repeat("$1\r\na\r\n", 999), 50)
	r.MaxIncomplete = 100
	if _, err := r.Read(); !errors.As(err, new(*CommandError)) || cap(r.buf) > 400 {
		t.Errorf("got %v with a buffer of %d bytes", err, cap(r.buf))
	}
}

func FuzzCommandsDoNotDependOnChunkSize(f *testing.F) {
	f.Add("*1\r\n$4\r\nPING\r\nMULTI\r\n*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1\r\nv\r\nexec\r\n\nREPLCONF GETACK *\r\nDEL k\r\nMULTI\r\nDEL j\r\n", uint8(3))
	f.Fuzz(func(t *testing.T, stream string, chunkSize uint8) {
		stream = stream[:min(len(stream), MaxLine)] // A longer line is rejected only if it arrives in chunks.
		expected, expectedRaw, expectedErr := readAllCommands(newTestReader(stream, len(stream)+1))
		got, raw, err := readAllCommands(newTestReader(stream, 1+int(chunkSize)))
		if err.Error() != expectedErr.Error() || !strings.HasPrefix(stream, raw) || raw != expectedRaw || !slices.Equal(got, expected) {
			t.Errorf("in chunks: %q, %v; whole: %q, %v", got, err, expected, expectedErr)
		}
	})
}

func TestALongTransactionRefersToOneBuffer(t *testing.T) {
	const commandCount = 10_000
	stream := AppendCommand(nil, "PING")
	for i := range commandCount {
		stream = AppendCommand(stream, "SET", fmt.Sprintf("%01000d", i))
	}
	stream = AppendCommand(stream, "EXEC")
	r := CommandReader{Source: bytes.NewReader(stream), ReadSize: 4096, Inspect: func(c Command) (skip, inTransaction bool, err error) {
		return len(c.Args) == 1, len(c.Args) > 1, nil
	}}
	var batch Batch
	for len(batch.Commands) == 0 {
		var err error
		if batch, err = r.Read(); err != nil {
			t.Fatal(err)
		}
	}
	if len(batch.Commands) != commandCount {
		t.Fatalf("the batch has %d commands, expected %d", len(batch.Commands), commandCount)
	}
	rest := batch.Raw
	for i, c := range batch.Commands {
		value := c.Args[1]
		if string(value) != fmt.Sprintf("%01000d", i) || &c.Raw[0] != &rest[0] || &value[0] != &rest[len(c.Raw)-len(value)-2] {
			t.Fatalf("command %d has the wrong value, or is not a part of Batch.Raw", i)
		}
		rest = rest[len(c.Raw):]
	}
}
