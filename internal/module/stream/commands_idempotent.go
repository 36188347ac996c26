package stream

import (
	"cmp"
	"encoding/binary"
	"math/bits"

	"github.com/zeebo/xxh3"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// digestFields identifies a message by its content, whatever the order of its fields.
// The digest is in RDB files, so it must equal Redis's.
func digestFields(fields [][]byte) (digest [16]byte) {
	var sum, xor xxh3.Uint128
	pair := make([]byte, 0, 512)
	for i := 0; i < len(fields); i += 2 {
		pair = binary.LittleEndian.AppendUint64(append(pair[:0], fields[i]...), uint64(len(fields[i])))
		pair = append(pair, fields[i+1]...)
		h := xxh3.Hash128(pair)
		sum.Lo, sum.Hi, xor.Lo, xor.Hi = sum.Lo+h.Lo, sum.Hi+h.Hi, xor.Lo^h.Lo, xor.Hi^h.Hi
	}
	binary.LittleEndian.PutUint64(digest[:], sum.Lo^bits.RotateLeft64(xor.Hi, 1))
	binary.LittleEndian.PutUint64(digest[8:], sum.Hi^bits.RotateLeft64(xor.Lo, 1))
	return digest
}

// dropDuplicate replies to an XADD that repeats a message, and reports whether it did. That
// changes only a statistic, and is not a write. A replay does not read the clock: there, an
// XADD without an explicit ID is the duplicate.
func (o *addOptions) dropDuplicate(c *engine.Call, s *Stream, message []byte) bool {
	if s == nil {
		return false
	}
	id, duplicate := s.FindMessage(o.producer, message, c.Now())
	if c.Context == engine.Replayed {
		duplicate = o.autoMs
	}
	if duplicate {
		stats := s.IdempotencyStats()
		stats.Duplicates++
		s.SetIdempotencyStats(stats)
		writeStreamID(c.Reply, id)
	}
	return duplicate
}

func (o *addOptions) countProducerArgs() int {
	switch {
	case o.producer == nil:
		return 0
	case o.message == nil:
		return 2
	}
	return 3
}

func (o *addOptions) writeProducer(w *resp.Writer) {
	switch {
	case o.message != nil:
		w.String("IDMP")
		w.Bulk(o.producer)
		w.Bulk(o.message)
	case o.producer != nil:
		w.String("IDMPAUTO")
		w.Bulk(o.producer)
	}
}

// recordMessage records a message. It also deletes a few expired records, which bounds memory
// where active expiration does not run, as in a replay.
func (s *streamKey) recordMessage(c *engine.Call, producer, message []byte, id ID) {
	s.ExpireMessages(int64(min(id.Ms, uint64(c.Now()))), 2)
	s.RecordMessage(producer, message, id)
	if s.key.SubkeyExpiry() == 0 {
		s.key.SetSubkeyExpiry(s.NextExpiry())
	}
}

// expireIdempotencyRecords is the module's ExpireSubkeys. It only frees memory, since commands
// ignore expired records, so it journals nothing.
func expireIdempotencyRecords(c *engine.Call, k *keyspace.Key) {
	const batch, delayMillis = 256, 1000
	s := Of(k)
	k.SetSubkeyExpiry(0) // lets a snapshot freeze the stream first
	s.ExpireMessages(c.Now(), batch)
	next := s.NextExpiry()
	if next > c.Now() {
		next += delayMillis
	}
	k.SetSubkeyExpiry(next)
}

func xidmprecord(c *engine.Call) error {
	producer, message := c.Args[2], c.Args[3]
	id, err := parseStreamID(c.Args[4], 0)
	switch {
	case err != nil:
		return err
	case len(producer) == 0:
		return command.Error("ERR producer ID must be non-empty")
	case len(message) == 0:
		return command.Error("ERR idempotent ID must be non-empty")
	}
	s, err := openExistingStream(c, 1, engine.Writing)
	if err != nil {
		return err
	}
	switch known, found := s.FindMessage(producer, message, c.Now()); {
	case !s.Has(id):
		return command.Error("ERR No such message in stream")
	case !found || c.Context == engine.Replayed:
		s.edit()
		s.recordMessage(c, producer, message, id)
	case known != id:
		return command.Error("ERR IID already exists for this producer with a different stream ID")
	}
	c.Reply.OK()
	return nil
}

func xcfgset(c *engine.Call) error {
	s, err := openExistingStream(c, 1, engine.Writing)
	if err != nil {
		return err
	}
	if len(c.Args) == 2 {
		return command.Error("ERR At least one parameter must be specified")
	}
	var window Window
	for i := 2; i < len(c.Args) && err == nil; i += 2 {
		switch hasValue := i+1 < len(c.Args); {
		case hasValue && c.Is(i, "idmp-duration"):
			err = parseWindowBound(c, i+1, &window.Seconds, "IDMP-DURATION", 86400, "seconds")
		case hasValue && c.Is(i, "idmp-maxsize"):
			err = parseWindowBound(c, i+1, &window.Size, "IDMP-MAXSIZE", 10000, "entries")
		default:
			err = command.ErrSyntax
		}
	}
	if err != nil {
		return err
	}
	old := s.Window()
	if window = (Window{Seconds: cmp.Or(window.Seconds, old.Seconds), Size: cmp.Or(window.Size, old.Size)}); window != old {
		s.edit()
		s.SetWindow(window)
	}
	c.Reply.OK()
	return nil
}

func parseWindowBound(c *engine.Call, i int, bound *int32, name string, maxValue int64, unit string) error {
	n, err := c.Int(i)
	switch {
	case *bound != 0:
		return command.Errorf("ERR %s specified multiple times", name)
	case err != nil:
		return err
	case n < 1 || n > maxValue:
		return command.Errorf("ERR %s must be between 1 and %d %s", name, maxValue, unit)
	}
	*bound = int32(n)
	return nil
}
