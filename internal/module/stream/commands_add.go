package stream

import (
	"bytes"
	"math"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// addOptions are the options of XADD, some of which XTRIM has too.
type addOptions struct {
	trim                       Trim
	trims, hasLimit, hasPolicy bool
	noCreate                   bool
	// producer is set for an idempotent XADD, and message unless it is IDMPAUTO.
	producer, message []byte

	id              ID
	autoMs, autoSeq bool
	fields          [][]byte
}

// parseTrimOption parses an option of trimming, if one is at argument i, and
// returns how many arguments it consumed.
func (o *addOptions) parseTrimOption(c *engine.Call, i int) (consumed int, err error) {
	remaining := len(c.Args) - 1 - i
	switch {
	case remaining > 0 && (c.Is(i, "maxlen") || c.Is(i, "minid")):
		if o.trims {
			return 0, command.Error("ERR syntax error, MAXLEN and MINID options at the same time are not compatible")
		}
		o.trims, o.trim.ByID, consumed = true, c.Is(i, "minid"), 2
		if sign := string(c.Args[i+1]); remaining > 1 && (sign == "~" || sign == "=") {
			o.trim.Approximate, consumed = sign == "~", 3
		}
		if o.trim.ByID {
			o.trim.MinID, err = parseStreamID(c.Args[i+consumed-1], 0)
		} else {
			o.trim.MaxLen, err = parseNonNegative(c, i+consumed-1, "ERR The MAXLEN argument must be >= 0.")
		}
		return consumed, err
	case remaining > 0 && c.Is(i, "limit"):
		o.hasLimit = true
		o.trim.Limit, err = parseNonNegative(c, i+1, "ERR The LIMIT argument must be >= 0.")
		return 2, err
	case !o.hasPolicy:
		o.trim.Policy, o.hasPolicy = parseStreamPolicy(c, i)
		if o.hasPolicy {
			return 1, nil
		}
	}
	return 0, nil
}

// parseNonNegative parses argument i as an integer that is not negative.
func parseNonNegative(c *engine.Call, i int, ifNegative command.Error) (int64, error) {
	n, err := c.Int(i)
	if err == nil && n < 0 {
		return 0, ifNegative
	}
	return n, err
}

// resolveLimit checks LIMIT against the other options, or supplies its default.
func (o *addOptions) resolveLimit(c *engine.Call, mustTrim bool) error {
	switch {
	case o.trim.Limit != 0 && !o.trims:
		return command.Error("ERR syntax error, LIMIT cannot be used without specifying a trimming strategy")
	case mustTrim && !o.trims:
		return command.Error("ERR syntax error, XTRIM must be called with a trimming strategy")
	case c.Context == engine.Replayed:
		// Redis makes a trim exact for its replicas, and leaves the LIMIT in it.
		o.trim.Limit = 0
	case o.hasLimit && !o.trim.Approximate:
		return command.Error("ERR syntax error, LIMIT cannot be used without the special ~ option")
	case !o.hasLimit && o.trim.Approximate:
		o.trim.Limit = 100 * int64(min(c.Config().StreamNodeMaxEntries, 10000))
		if o.trim.Limit == 0 {
			o.trim.Limit = 10000
		}
	}
	return nil
}

func (o *addOptions) parseAddOption(c *engine.Call, i int) (consumed int, err error) {
	switch remaining := len(c.Args) - 1 - i; {
	case c.Is(i, "nomkstream"):
		o.noCreate = true
		return 1, nil
	case remaining > 0 && c.Is(i, "idmpauto"):
		return 2, o.setProducer("IDMPAUTO", c.Args[i+1])
	case remaining > 1 && c.Is(i, "idmp"):
		o.message = c.Args[i+2]
		if err = o.setProducer("IDMP", c.Args[i+1]); err == nil && len(o.message) == 0 {
			err = command.Error("ERR syntax error, IDMP requires a non-empty idempotent ID")
		}
		return 3, err
	}
	return o.parseTrimOption(c, i)
}

func (o *addOptions) setProducer(option string, name []byte) error {
	switch {
	case o.producer != nil:
		return command.Error("ERR syntax error, IDMP/IDMPAUTO specified multiple times")
	case len(name) == 0:
		return command.Errorf("ERR syntax error, %s requires a non-empty producer ID", option)
	}
	o.producer = name
	return nil
}

func (o *addOptions) parseID(c *engine.Call, text []byte) (err error) {
	if ms, auto := bytes.CutSuffix(text, []byte("-*")); auto && bytes.IndexByte(ms, '-') < 0 {
		text, o.autoSeq = ms, true
	}
	if o.id, err = parseStreamID(text, 0); err == nil && o.producer != nil && c.Context != engine.Replayed {
		return command.Error("ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs")
	}
	return err
}

func (o *addOptions) parseAdd(c *engine.Call) error {
	i := 2
	for i < len(c.Args) {
		o.autoMs = string(c.Args[i]) == "*"
		if o.autoMs {
			break
		}
		consumed, err := o.parseAddOption(c, i)
		if err == nil && consumed == 0 {
			if err = o.parseID(c, c.Args[i]); err == nil {
				break
			}
		}
		i += consumed
		if err != nil {
			return err
		}
	}
	if err := o.resolveLimit(c, false); err != nil {
		return err
	}
	o.fields = c.Args[min(i+1, len(c.Args)):]
	switch {
	case len(o.fields) == 0 || len(o.fields)%2 != 0:
		return c.ErrArity()
	case !o.autoMs && !o.autoSeq && o.id == ID{}:
		return command.Error("ERR The ID specified in XADD must be greater than 0-0")
	}
	return nil
}

// resolveID completes the new entry's ID, and checks that the entry can be added.
func (o *addOptions) resolveID(s *Stream, now int64) error {
	var last ID
	if s != nil {
		last = s.LastID
	}
	next, ok := last.Next()
	if o.autoMs {
		o.id = ID{Ms: uint64(now)}
	}
	if o.autoMs && o.id.Less(next) || o.autoSeq && o.id.Ms == last.Ms && next.Ms == last.Ms {
		o.id = next
	}
	size := 0
	for _, field := range o.fields {
		size += len(field)
	}
	switch {
	case !ok:
		return command.Error("ERR The stream has exhausted the last possible ID, unable to add more items")
	case o.id.Less(next):
		return command.Error("ERR The ID specified in XADD is equal or smaller than the target stream top item")
	case size > MaxEntrySize:
		return command.Error("ERR Elements are too large to be stored")
	}
	return nil
}

func xadd(c *engine.Call) error {
	var o addOptions
	if err := o.parseAdd(c); err != nil {
		return err
	}
	s, err := openStream(c, 1, engine.Writing)
	if err != nil {
		return err
	}
	if s.Stream == nil && o.noCreate {
		c.Reply.Null()
		return nil
	}
	message := o.message
	if o.producer != nil {
		if message == nil {
			digest := digestFields(o.fields)
			message = digest[:]
		}
		if o.dropDuplicate(c, s.Stream, message) {
			return nil
		}
	}
	if err := o.resolveID(s.Stream, c.Now()); err != nil {
		return err
	}
	s.editOrCreate(c)
	s.Append(o.id, o.fields)
	c.SignalKey(s.key)
	if o.producer != nil {
		s.recordMessage(c, o.producer, message, o.id)
	}
	s.notify(c, "xadd")
	o.trims = o.trims && s.Trim(&o.trim, s.edit) > 0
	if o.trims {
		s.notify(c, "xtrim")
	}
	o.finishAdd(c, s.Len())
	return nil
}

// finishAdd replies with the ID, and journals an XADD that names it.
func (o *addOptions) finishAdd(c *engine.Call, length int) {
	mark := c.Reply.Mark()
	writeStreamID(c.Reply, o.id)
	w := c.Effect(3 + o.countTrimArgs() + o.countProducerArgs() + len(o.fields))
	if w == nil {
		return
	}
	w.String("XADD")
	w.Bulk(c.Args[1])
	o.writeProducer(w)
	o.writeTrim(w, length)
	w.Buf = append(w.Buf, c.Reply.Buf[mark:]...)
	for _, field := range o.fields {
		w.Bulk(field)
	}
}

func (o *addOptions) countTrimArgs() int {
	switch {
	case !o.trims:
		return 0
	case o.trim.Policy == KeepRefs:
		return 2
	}
	return 3
}

// writeTrim writes an exact trim that removes the same entries wherever a
// replica's chunks end.
func (o *addOptions) writeTrim(w *resp.Writer, length int) {
	if !o.trims {
		return
	}
	switch next, ok := o.trim.Reached.Next(); {
	case o.trim.Policy != OnlyAcked:
		w.String("MAXLEN")
		w.BulkInt(int64(length))
	case ok:
		w.String("MINID")
		writeStreamID(w, next)
	default:
		w.String("MAXLEN")
		w.String("0")
	}
	if o.trim.Policy != KeepRefs {
		w.String(streamPolicyNames[o.trim.Policy])
	}
}

func xtrim(c *engine.Call) error {
	var o addOptions
	for i := 2; i < len(c.Args); {
		consumed, err := o.parseTrimOption(c, i)
		if err != nil {
			return err
		}
		i += consumed
		if consumed == 0 {
			return command.ErrSyntax
		}
	}
	if err := o.resolveLimit(c, true); err != nil {
		return err
	}
	s, err := openStream(c, 1, engine.Writing)
	if err != nil {
		return err
	}
	removed := 0
	if s.Stream != nil {
		removed = s.Trim(&o.trim, s.edit)
	}
	c.Reply.Int(removed)
	if removed == 0 {
		return nil
	}
	s.notify(c, "xtrim")
	if w := c.Effect(2 + o.countTrimArgs()); w != nil {
		w.String("XTRIM")
		w.Bulk(c.Args[1])
		o.writeTrim(w, s.Len())
	}
	return nil
}

func parseSetID(c *engine.Call) (expected Counters, err error) {
	expected.Added = math.MinInt64
	expected.LastID, err = parseStreamID(c.Args[2], 0)
	for i := 3; i < len(c.Args) && err == nil; i += 2 {
		switch hasValue := i+1 < len(c.Args); {
		case hasValue && c.Is(i, "entriesadded"):
			expected.Added, err = parseNonNegative(c, i+1, "ERR entries_added must be positive")
		case hasValue && c.Is(i, "maxdeletedid"):
			if expected.MaxDeleted, err = parseStreamID(c.Args[i+1], 0); err == nil && expected.LastID.Less(expected.MaxDeleted) {
				err = command.Error("ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id")
			}
		default:
			err = command.ErrSyntax
		}
	}
	return expected, err
}

func xsetid(c *engine.Call) error {
	expected, err := parseSetID(c)
	if err != nil {
		return err
	}
	s, err := openExistingStream(c, 1, engine.Writing)
	if err != nil {
		return err
	}
	if expected.Added < 0 {
		expected.Added = s.Added
	}
	if expected.MaxDeleted == (ID{}) {
		expected.MaxDeleted = s.MaxDeleted
	}
	if err := s.checkCounters(expected); err != nil {
		return err
	}
	s.edit()
	s.SetCounters(expected)
	s.notify(c, "xsetid")
	c.Reply.OK()
	return nil
}

// checkCounters returns the error with which XSETID refuses counters, if it does.
func (s *streamKey) checkCounters(counters Counters) error {
	switch {
	case counters.LastID.Less(s.MaxDeleted):
		return command.Error("ERR The ID specified in XSETID is smaller than current max_deleted_entry_id")
	case s.HasAfter(counters.LastID):
		return command.Error("ERR The ID specified in XSETID is smaller than the target stream top item")
	case counters.Added < int64(s.Len()):
		return command.Error("ERR The entries_added specified in XSETID is smaller than the target stream length")
	}
	return nil
}

// journalEntriesAdded journals an XSETID that changes only entries-added.
func (s *streamKey) journalEntriesAdded(c *engine.Call, entriesAdded int64) {
	if w := c.Effect(5); w != nil {
		w.String("XSETID")
		w.Bulk(s.key.Name)
		writeStreamID(w, s.LastID)
		w.String("ENTRIESADDED")
		w.BulkInt(entriesAdded)
	}
}
