package rdb

import (
	"fmt"
	"io"
)

// Writer frames encoded pieces as a file. It does not buffer.
type Writer struct {
	out  io.WriterAt
	size int64
	crc  uint64 // of the bytes after the header
}

// NewWriter returns a Writer that fills out from its start.
func NewWriter(out io.WriterAt) *Writer { return &Writer{out: out, size: HeaderSize} }

// Size returns how many bytes the file has so far.
func (w *Writer) Size() int64 { return w.size }

// Write appends what an Encoder has encoded.
func (w *Writer) Write(p []byte) (int, error) {
	n, err := w.out.WriteAt(p, w.size)
	w.size += int64(n)
	w.crc = checksum(w.crc, p[:n])
	return n, err
}

// Finish ends the file, and only now writes its header: the version that the data
// needs is not known earlier. The checksum is linear, so the header's share can be
// added to it afterwards.
func (w *Writer) Finish(version int) error {
	header := fmt.Appendf(nil, "REDIS%04d", version)
	if version == valkeyVersion {
		header = fmt.Appendf(nil, "VALKEY%03d", version)
	}
	if _, err := w.out.WriteAt(header, 0); err != nil {
		return err
	}
	end := []byte{opEOF}
	crc := w.crc ^ multiply(checksum(0, header), power(8*uint64(w.size-HeaderSize)))
	_, err := w.Write(le.AppendUint64(end, checksum(crc, end)))
	return err
}
