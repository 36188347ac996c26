package binlog

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"
)

// mariaPreparedXA is a flag of MariaDB's GTID event.
const mariaPreparedXA = 64

// A reader turns events into effects. This file decodes them, rows.go reads their
// rows, and transaction.go decides when the effects may go to the queue.
type reader struct {
	ctx            context.Context
	config         *Config
	catalog        *catalog
	queue          *queue
	parser         *replication.BinlogParser
	checksumLength int

	byID             map[uint64]*layout // for this transaction; nil for a table that no rule depends on
	layouts          map[tableName]*layout
	filePos          mysql.Position
	transactionCount uint64
	prepared         prepared
	tx               transaction
}

func newReader(ctx context.Context, c *catalog, q *queue, from position) *reader {
	r := &reader{
		ctx: ctx, config: c.source.config, catalog: c, queue: q, parser: replication.NewBinlogParser(),
		byID: map[uint64]*layout{}, layouts: map[tableName]*layout{},
		filePos: mysql.Position{Name: from.File, Pos: from.Offset}, transactionCount: from.Transactions, prepared: from.Prepared,
	}
	r.parser.SetFlavor(c.source.flavor)
	r.parser.SetTimestampStringLocation(time.UTC)
	r.parser.SetRenderJSONAsMySQLText(true)
	return r
}

// handle takes a raw event whose checksum has been verified.
func (r *reader) handle(e *replication.BinlogEvent) error {
	h := e.Header
	if h.EventType == replication.HEARTBEAT_EVENT || h.EventType == replication.HEARTBEAT_LOG_EVENT_V2 {
		return r.queue.put(r.ctx, func(b *batch) { b.asOf = time.Now() })
	}
	if rotate, ok := e.Event.(*replication.RotateEvent); ok {
		r.filePos = mysql.Position{Name: string(rotate.NextLogName), Pos: uint32(rotate.Position)}
		return r.queue.put(r.ctx, func(b *batch) {
			if b.reached.File != r.filePos.Name { // a dump by GTID names the start of the file that it resumes in
				b.reached.File, b.reached.Offset = r.filePos.Name, r.filePos.Pos
			}
		})
	}
	if h.LogPos > 0 && h.EventType != replication.FORMAT_DESCRIPTION_EVENT {
		r.filePos.Pos = h.LogPos
	}
	return r.handleEvent(h, e.RawData)
}

func (r *reader) handleEvent(h *replication.EventHeader, raw []byte) error {
	body := raw[replication.EventHeaderSize:]
	switch h.EventType {
	case replication.TABLE_MAP_EVENT:
		return r.handleTableMap(raw)
	case replication.TRANSACTION_PAYLOAD_EVENT:
		return r.handlePayload(body[:len(body)-r.checksumLength])
	case replication.XA_PREPARE_LOG_EVENT:
		return r.prepare(body[0] == 1)
	case replication.INCIDENT_EVENT:
		r.markAllGaps("the database logged an incident")
		return r.commit()
	case replication.EXECUTE_LOAD_QUERY_EVENT:
		r.markAllGaps(asStatement)
		return nil
	}
	if isRows(h.EventType) && r.byID[tableID(body)] == nil {
		return nil
	}
	e, err := r.parse(raw)
	if err != nil {
		return err
	}
	switch e := e.(type) {
	case *replication.FormatDescriptionEvent:
		r.checksumLength = 0
		if e.ChecksumAlgorithm == replication.BINLOG_CHECKSUM_ALG_CRC32 {
			r.checksumLength = replication.BinlogChecksumLength
		}
	case *replication.MariadbGTIDEvent:
		r.begin(h)
		r.tx.maria, r.tx.open, r.tx.xa = &e.GTID, !e.IsStandalone(), e.Flags&mariaPreparedXA != 0
	case *replication.GtidTaggedLogEvent:
		r.begin(h)
		r.tx.gtid = &e.GTIDEvent
	case *replication.GTIDEvent:
		r.begin(h)
		if h.EventType == replication.GTID_EVENT {
			r.tx.gtid = e
		}
	case *replication.XIDEvent:
		return r.commit()
	case *replication.QueryEvent:
		return r.handleStatement(string(e.Query), string(e.Schema))
	case *replication.RowsEvent:
		r.handleRows(r.byID[e.TableID], e)
		return r.enforceBufferLimit()
	}
	return nil
}

func (r *reader) parse(raw []byte) (replication.Event, error) {
	e, err := r.parser.Parse(raw)
	if eventErr, ok := errors.AsType[*replication.EventError](err); ok {
		err = errors.New(eventErr.Err) // without the rows, which must not be logged
	}
	if err != nil {
		return nil, fatalError{fmt.Errorf("the event before %s cannot be read: %w; to skip it, run once with --reset", r.filePos, err)}
	}
	return e.Event, nil
}

func isRows(t replication.EventType) bool {
	return replication.WRITE_ROWS_EVENTv0 <= t && t <= replication.DELETE_ROWS_EVENTv1 ||
		replication.WRITE_ROWS_EVENTv2 <= t && t <= replication.DELETE_ROWS_EVENTv2 || t == replication.PARTIAL_UPDATE_ROWS_EVENT ||
		replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1 <= t && t <= replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1
}

func tableID(body []byte) uint64 { return mysql.FixedLengthInt(body[:6]) }

// handlePayload reads a compressed transaction an event at a time, where the library would
// hold all its rows at once.
func (r *reader) handlePayload(body []byte) error {
	compressed := true
	for body[0] != replication.OTW_PAYLOAD_HEADER_END_MARK {
		field, length := body[0], int(body[1])
		if field == replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD {
			compressed = body[2] == replication.ZSTD
		}
		body = body[2+length:]
	}
	var events io.Reader = bytes.NewReader(body[1:])
	if compressed {
		decoder, err := zstd.NewReader(events, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return err
		}
		defer decoder.Close()
		events = decoder
	}
	for head := make([]byte, replication.EventHeaderSize); ; {
		var h replication.EventHeader
		if _, err := io.ReadFull(events, head); errors.Is(err, io.EOF) {
			return nil
		} else if err = cmp.Or(err, h.Decode(head)); err != nil {
			return err
		}
		// These have no checksum, and the parser expects room for one.
		raw := make([]byte, int(h.EventSize)+r.checksumLength)
		copy(raw, head)
		binary.LittleEndian.PutUint32(raw[9:], uint32(len(raw)))
		if _, err := io.ReadFull(events, raw[len(head):h.EventSize]); err != nil {
			return err
		}
		if err := r.handleEvent(&h, raw); err != nil {
			return err
		}
	}
}
