package rdb

import (
	"bytes"
	"io"
)

// Dumper is a Reader that can give the values of a file as DUMP payloads. It holds
// one value at a time.
type Dumper struct {
	*Reader
	recorded       bytes.Buffer // the input from the offset taken on
	consumedOffset int64
	encoder        Encoder
}

// NewDumper is NewReader for a Dumper.
func NewDumper(in io.Reader, size int64) (d *Dumper, err error) {
	d = new(Dumper)
	d.Reader, err = NewReader(io.TeeReader(in, &d.recorded), size)
	return d, err
}

// consume returns what has been decoded since it was last called.
func (d *Dumper) consume() []byte {
	n := d.Offset() - d.consumedOffset
	d.consumedOffset += n
	return d.recorded.Next(int(n))
}

// Next is Reader.Next.
func (d *Dumper) Next() (*Record, error) {
	record, err := d.Reader.Next()
	d.consume()
	return record, err
}

// Dump checks the current key's value, which must be unread, and returns it as a
// payload that lasts until the next call.
func (d *Dumper) Dump() ([]byte, error) {
	e := &d.encoder
	if d.record.Type == String {
		e.BeginPayload(StringLayout)
		e.String(d.record.Value)
		return e.EndPayload(), nil
	}
	if err := d.Skip(); err != nil {
		return nil, err
	}
	e.Buf, e.version = append(e.Buf[:0], d.encoding), d.version
	if d.record.Type == Module {
		e.Len(uint64(d.record.ModuleID)) // Next has consumed it.
	}
	e.Buf = append(e.Buf, d.consume()...)
	return e.EndPayload(), nil
}

// HasFieldTTLs reports whether a payload is of a hash that may have expiration times
// on its fields.
func HasFieldTTLs(payload []byte) bool {
	return len(payload) > 0 && payload[0] >= encHashExpiryEarly && payload[0] <= encListpackExpiry
}
