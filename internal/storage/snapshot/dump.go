package snapshot

import (
	"bytes"
	"sync"

	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/storage/buffer"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/value"
)

// Codecs are pooled, since making one costs more than a small value does.
var (
	encoders = sync.Pool{New: func() any { return &value.Encoder{IsPayload: true} }}
	readers  = sync.Pool{New: func() any { return new(rdb.Reader) }}
)

// maxPooledBytes bounds the payloads whose buffers are kept.
const maxPooledBytes = 4 << 20

// Dump returns a value as the payload of DUMP.
func Dump(k *keyspace.Key) (payload []byte) {
	ShowDump(k, func(b []byte) { payload = bytes.Clone(b) })
	return payload
}

// ShowDump is Dump for a payload that is valid only during the call.
func ShowDump(k *keyspace.Key, visit func(payload []byte)) {
	if size := k.Memory(); size > maxPooledBytes { // Growing to that size would leave five times as much garbage.
		payload := DumpInto(buffer.Get(size), k)
		visit(payload)
		buffer.Put(payload)
		return
	}
	e := encoders.Get().(*value.Encoder)
	visit(encodePayload(e, k))
	if cap(e.Buf) <= maxPooledBytes {
		encoders.Put(e)
	}
}

// DumpInto is Dump that overwrites b, if its capacity is sufficient.
func DumpInto(b []byte, k *keyspace.Key) []byte {
	return encodePayload(&value.Encoder{Encoder: rdb.Encoder{Buf: b}, IsPayload: true}, k)
}

func encodePayload(e *value.Encoder, k *keyspace.Key) []byte {
	e.Compress = k.Heap().Config.RDBCompression
	k.Type().Encode(e, k)
	return e.EndPayload()
}

// Restore reads the payload of DUMP into an empty cell, and returns its kind.
func Restore(payload []byte, c *value.Detached) (value.Kind, error) {
	r := readers.Get().(*rdb.Reader)
	defer func() {
		r.ReleaseInput()
		if r.BufferSize() <= maxPooledBytes {
			readers.Put(r)
		}
	}()
	_, err := r.Payload(payload)
	if err != nil {
		return value.None, err
	}
	t, err := c.Heap().Types.OfRecord(r)
	if err != nil {
		return value.None, err
	}
	if err = t.Decode(r, c); err != nil {
		c.Clear()
	}
	return t.Kind, err
}

// DecodeLongString returns the string in a long, valid payload of DUMP, and nil for any
// other payload. Unlike Restore it makes no copy: the result may be a part of payload.
func DecodeLongString(payload []byte) []byte {
	const minPayloadSize, stringType = 64 << 10, 0
	if len(payload) < minPayloadSize || payload[0] != stringType {
		return nil
	}
	record, err := new(rdb.Reader).Payload(payload)
	if err != nil || len(record.Value) > keyspace.MaxValueSize {
		return nil
	}
	return record.Value
}
