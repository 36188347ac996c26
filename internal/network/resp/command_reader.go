package resp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
)

// maxBatchCommands bounds a Batch, unless one transaction has more.
const maxBatchCommands = 1024

// largeBufferSize is the size above which a buffer is not kept longer than it is needed.
const largeBufferSize = 4 << 20

// Command is one command of a stream. It may have no arguments.
type Command struct {
	Args [][]byte
	Raw  []byte
	End  int64 // the stream offset after it
}

// Batch is consecutive commands that end outside a transaction.
type Batch struct {
	Commands []Command
	Raw      []byte // including the commands that were skipped
}

// CommandError is a command that is malformed, or that Inspect has rejected.
type CommandError struct {
	Offset int64
	Err    error
}

func (e *CommandError) Error() string { return e.Err.Error() }
func (e *CommandError) Unwrap() error { return e.Err }

// CommandReader reads a stream of commands that get no replies: replication, an
// append-only file, or a link between nodes. Its memory grows with the bytes that have
// arrived, never with a declared length. Only Source and ReadSize are required.
type CommandReader struct {
	Source io.Reader
	// ReadSize is the usual size of the buffer, and about the maximum of a Batch.
	ReadSize int
	// Offset is the stream offset after the last Batch.
	Offset int64
	// MaxBulk limits an argument, and MaxIncomplete a command that is still arriving, in bytes.
	MaxBulk       int64
	MaxIncomplete int
	// IsAOF rejects inline commands, and reads a line that begins with # as an empty command.
	IsAOF bool
	// KeepsBatches makes every Batch stay valid. Otherwise the next Read reuses its memory.
	KeepsBatches bool
	// Inspect sees each command once, in order, before its Batch is returned. It reports
	// whether to leave the command out, and whether a transaction is open after it.
	Inspect func(Command) (skip, inTransaction bool, err error)

	parser Parser
	// buf[:start] has been returned, buf[start:complete] is the next Batch, and
	// buf[complete:parsed] is an open transaction.
	buf                     []byte
	start, complete, parsed int
	commands                []Command
	completeCount           int // of commands
	args                    [][]byte
	err                     error // returned once the commands before it have been
}

// Read blocks until there is a Batch, and includes all that has arrived, up to the
// limits. It returns io.ErrUnexpectedEOF if Source ends within a command or transaction.
// No part of the transaction of a CommandError is returned.
func (r *CommandReader) Read() (Batch, error) {
	r.releaseBatch()
	for {
		if err := r.parse(); err != nil {
			r.buf, r.err = r.buf[:r.parsed], &CommandError{r.Offset + int64(r.parsed-r.start), err}
		}
		switch {
		case r.complete > r.start:
			r.Offset += int64(r.complete - r.start)
			return Batch{r.commands[:r.completeCount], r.buf[r.start:r.complete]}, nil
		case r.err == io.EOF && len(r.buf) > r.start: //nolint:errorlint // A Reader never wraps it.
			return Batch{}, io.ErrUnexpectedEOF
		case r.err != nil:
			return Batch{}, r.err
		}
		r.fill()
	}
}

func (r *CommandReader) releaseBatch() {
	if r.KeepsBatches {
		r.commands = slices.Clone(r.commands[r.completeCount:])
	} else {
		r.commands = slices.Delete(r.commands, 0, r.completeCount)
	}
	if r.KeepsBatches || len(r.commands) > 0 {
		r.args = nil
	}
	clear(r.args)
	r.args, r.start, r.completeCount = r.args[:0], r.complete, 0
}

func (r *CommandReader) parse() (err error) {
	r.parser.MaxBulk = cmp.Or(r.MaxBulk, math.MaxInt64)
	for r.parsed < len(r.buf) && r.completeCount < maxBatchCommands && r.complete-r.start < r.ReadSize {
		var size int
		rest, first := r.buf[r.parsed:], len(r.args)
		switch {
		case !r.IsAOF || rest[0] == '*':
			r.args, size, err = r.parser.Parse(rest, r.args)
		case rest[0] == '#':
			size = bytes.IndexByte(rest, '\n') + 1
		default:
			return errors.New("this is not the start of a command")
		}
		if size == 0 {
			if err == nil && r.MaxIncomplete > 0 && len(rest) >= r.MaxIncomplete {
				return fmt.Errorf("a command is longer than %d bytes", r.MaxIncomplete)
			}
			return err
		}
		c := Command{slices.Clip(r.args[first:]), rest[:size:size], r.Offset + int64(r.parsed+size-r.start)}
		var skip, inTransaction bool
		if r.Inspect != nil {
			if skip, inTransaction, err = r.Inspect(c); err != nil {
				return err
			}
		}
		r.parsed += size
		if !skip {
			r.commands = append(r.commands, c)
		}
		if !inTransaction {
			r.complete, r.completeCount = r.parsed, len(r.commands)
		}
	}
	return nil
}

// fill reads once. It never overwrites bytes that a Command still refers to.
func (r *CommandReader) fill() {
	kept := r.buf[r.start:]
	if cap(r.buf)-len(r.buf) <= r.ReadSize/8 || len(kept) == 0 && !r.KeepsBatches {
		size := max(r.ReadSize, 2*len(kept))
		if r.KeepsBatches || len(r.commands) > 0 || cap(r.buf) < size || cap(r.buf) > max(8*size, largeBufferSize) {
			r.buf = make([]byte, 0, size)
		}
		r.buf = append(r.buf[:0], kept...)
		r.start, r.complete, r.parsed = 0, 0, r.parsed-r.start
		if len(kept) > largeBufferSize {
			r.reparseCommands()
		}
	}
	var n int
	n, r.err = r.Source.Read(r.buf[len(r.buf):cap(r.buf)])
	r.buf = r.buf[:len(r.buf)+n]
}

// reparseCommands makes an open transaction's commands refer to the current buffer, so that
// the buffers that it has outgrown can be collected.
func (r *CommandReader) reparseCommands() {
	parser := Parser{MaxBulk: math.MaxInt64}
	r.args = nil
	for i := range r.commands {
		c, first := &r.commands[i], len(r.args)
		end := int(c.End - r.Offset)
		c.Raw = r.buf[end-len(c.Raw) : end : end]
		if len(c.Args) > 0 {
			r.args, _, _ = parser.Parse(c.Raw, r.args)
		}
		c.Args = slices.Clip(r.args[first:])
	}
}
