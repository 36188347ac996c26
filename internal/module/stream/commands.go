package stream

import (
	"bytes"
	"math"
	"strconv"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value"
)

var streamCommands = []engine.Command{
	{Name: "xadd", Arity: -5, Flags: command.GrowFast, Run: xadd, Keys: command.KeyUpdated, Tips: "nondeterministic_output",
		Since: "5.0.0", Summary: "Adds an entry at the end of a stream."},
	{Name: "xtrim", Arity: -4, Flags: command.WriteSlow, Run: xtrim, Keys: command.KeyTrimmed, Tips: "nondeterministic_output",
		Since: "5.0.0", Summary: "Removes the oldest entries of a stream."},
	{Name: "xdel", Arity: -3, Flags: command.WriteFast, Run: xdel, Keys: command.KeyTrimmed,
		Since: "5.0.0", Summary: "Removes entries by ID."},
	{Name: "xdelex", Arity: -5, Flags: command.WriteFast, Run: xdelex, Keys: command.KeyTrimmed,
		Since: "8.2.0", Summary: "Removes entries by ID, with a policy for their consumer group references."},
	{Name: "xsetid", Arity: -3, Flags: command.GrowFast | command.KeepsWatch, Run: xsetid, Keys: command.KeyUpdated,
		Since: "5.0.0", Summary: "Sets a stream's last ID and counters."},
	{Name: "xcfgset", Arity: -2, Flags: command.WriteFast | command.KeepsWatch, Run: xcfgset, Keys: command.KeyUpdated,
		Since: "8.6.0", Summary: "Sets the duration and size of a stream's idempotency window."},
	{Name: "xidmprecord", Arity: 5, Flags: command.GrowFast | command.KeepsWatch, Run: xidmprecord, Keys: command.KeyUpdated,
		Since: "8.6.2", Summary: "Associates a producer's idempotent ID with an existing entry."},
	{Name: "xlen", Arity: 2, Flags: command.ReadFast, Run: xlen, Keys: command.KeyInspected,
		Since: "5.0.0", Summary: "Counts the entries of a stream."},
	{Name: "xrange", Arity: -4, Flags: command.ReadSlow, Run: xrange, Keys: command.KeyRead,
		Since: "5.0.0", Summary: "Returns the entries between two IDs."},
	{Name: "xrevrange", Arity: -4, Flags: command.ReadSlow, Run: xrevrange, Keys: command.KeyRead,
		Since: "5.0.0", Summary: "Returns the entries between two IDs, the newest first."},
	{Name: "xread", Arity: -4, Flags: command.ReadOnly | command.Blocking, Run: xread, Keys: keysAfterStreams(1),
		Since: "5.0.0", Summary: "Returns the entries after an ID in each stream, and can block."},
	{Name: "xreadgroup", Arity: -7, Flags: command.Write | command.Blocking | command.KeepsWatch, Run: xreadgroup,
		Keys: keysAfterStreams(4), FindKeys: findGroupReadKeys,
		Since: "5.0.0", Summary: "Delivers new, idle or pending entries to a consumer, and can block."},
	{Name: "xack", Arity: -4, Flags: command.WriteFast | command.KeepsWatch, Run: xack, Keys: command.KeyUpdated,
		Since: "5.0.0", Summary: "Acknowledges entries, which removes them from a group's pending list."},
	{Name: "xackdel", Arity: -6, Flags: command.WriteFast | command.KeepsWatch, Run: xackdel,
		Keys:  command.KeyAt(1, command.RW|command.Update|command.Delete),
		Since: "8.2.0", Summary: "Acknowledges entries and removes them from the stream."},
	{Name: "xnack", Arity: -7, Flags: command.WriteFast | command.KeepsWatch, Run: xnack, Keys: command.KeyUpdated,
		Since: "8.8.0", Summary: "Releases pending entries for any consumer to claim at once."},
	{Name: "xpending", Arity: -3, Flags: command.ReadSlow, Run: xpending, Keys: command.KeyRead, Tips: "nondeterministic_output",
		Since: "5.0.0", Summary: "Summarises or lists a group's pending entries."},
	{Name: "xclaim", Arity: -6, Flags: command.WriteFast | command.KeepsWatch, Run: xclaim, Keys: command.KeyUpdated, Tips: "nondeterministic_output",
		Since: "5.0.0", Summary: "Transfers the named pending entries to a consumer."},
	{Name: "xautoclaim", Arity: -6, Flags: command.WriteFast | command.KeepsWatch, Run: xautoclaim, Keys: command.KeyTrimmed, Tips: "nondeterministic_output",
		Since: "6.2.0", Summary: "Scans for idle pending entries and transfers them to a consumer."},

	{Name: "xgroup", Arity: -2, Since: "5.0.0", Summary: "Manages consumer groups."},
	{Name: "xgroup|create", Arity: -5, Flags: command.GrowSlow | command.KeepsWatch, Run: xgroupCreate,
		Keys:  command.KeyAt(2, command.RW|command.Insert),
		Since: "5.0.0", Summary: "Adds a consumer group to a stream."},
	{Name: "xgroup|setid", Arity: -5, Flags: command.WriteSlow | command.KeepsWatch, Run: xgroupSetID,
		Keys:  command.KeyAt(2, command.RW|command.Update),
		Since: "5.0.0", Summary: "Sets a group's last delivered ID."},
	{Name: "xgroup|destroy", Arity: 4, Flags: command.WriteSlow | command.KeepsWatch, Run: xgroupDestroy,
		Keys:  command.KeyAt(2, command.RW|command.Delete),
		Since: "5.0.0", Summary: "Removes a group with its consumers and pending list."},
	{Name: "xgroup|createconsumer", Arity: 5, Flags: command.GrowSlow | command.KeepsWatch, Run: xgroupCreateConsumer,
		Keys:  command.KeyAt(2, command.RW|command.Insert),
		Since: "6.2.0", Summary: "Adds a consumer to a group."},
	{Name: "xgroup|delconsumer", Arity: 5, Flags: command.WriteSlow | command.KeepsWatch, Run: xgroupDelConsumer,
		Keys:  command.KeyAt(2, command.RW|command.Delete),
		Since: "5.0.0", Summary: "Removes a consumer and its pending entries."},
	{Name: "xgroup|help", Arity: 2, Flags: command.AnyState, Run: xgroupHelp,
		Since: "5.0.0", Summary: "Lists the subcommands of XGROUP."},

	{Name: "xinfo", Arity: -2, Since: "5.0.0", Summary: "Describes streams, groups and consumers."},
	{Name: "xinfo|stream", Arity: -3, Flags: command.ReadSlow, Run: xinfoStream,
		Keys:  command.KeyAt(2, command.RO|command.Access),
		Since: "5.0.0", Summary: "Describes a stream."},
	{Name: "xinfo|groups", Arity: 3, Flags: command.ReadSlow, Run: xinfoGroups,
		Keys:  command.KeyAt(2, command.RO|command.Access),
		Since: "5.0.0", Summary: "Describes the groups of a stream."},
	{Name: "xinfo|consumers", Arity: 4, Flags: command.ReadSlow, Run: xinfoConsumers,
		Keys: command.KeyAt(2, command.RO|command.Access), Tips: "nondeterministic_output",
		Since: "5.0.0", Summary: "Describes the consumers of a group."},
	{Name: "xinfo|help", Arity: 2, Flags: command.AnyState, Run: xinfoHelp,
		Since: "5.0.0", Summary: "Lists the subcommands of XINFO."},
}

func keysAfterStreams(from int) []command.KeySpec {
	return []command.KeySpec{{Flags: command.RO | command.Access, Index: from, Keyword: "STREAMS", Last: -1, Limit: 2, Step: 1}}
}

const errStreamID command.Error = "ERR Invalid stream ID specified as stream command argument"

// streamKey is an open key and its stream, which is nil if the key is missing.
type streamKey struct {
	*Stream
	key  *keyspace.Key
	call *engine.Call
}

func openStream(c *engine.Call, i int, use engine.Use) (streamKey, error) {
	k := c.Key(i, use)
	if !k.Expect(value.Stream) {
		return streamKey{}, command.ErrWrongType
	}
	return streamKey{Of(k), k, c}, nil
}

func openExistingStream(c *engine.Call, i int, use engine.Use) (streamKey, error) {
	s, err := openStream(c, i, use)
	if err == nil && s.Stream == nil {
		err = command.ErrNoSuchKey
	}
	return s, err
}

// edit marks the key as changed. It retries no blocked reader, since most changes cannot serve
// one: the command signals those that it can serve.
func (s *streamKey) edit() { s.call.EditWithoutSignal(s.key) }

// editOrCreate is edit for a stream that may be missing. A new one takes its window from the settings. A
// replay must not depend on them, so it uses the default window, and any other window is journaled.
func (s *streamKey) editOrCreate(c *engine.Call) {
	s.edit()
	if s.Stream != nil {
		return
	}
	s.Stream = New(c.Heap())
	s.key.SetObject(s.Stream)
	window := Window{Seconds: int32(c.Config().StreamIdmpDuration), Size: int32(c.Config().StreamIdmpMaxsize)}
	if window == s.Window() || c.FromJournal() {
		return
	}
	s.SetWindow(window)
	// No single command makes an empty stream.
	c.EffectOf("XGROUP", []byte("CREATE"), s.key.Name, nil, []byte("0"), []byte("MKSTREAM"))
	c.EffectOf("XGROUP", []byte("DESTROY"), s.key.Name, nil)
	c.EffectOf("XCFGSET", s.key.Name, []byte("IDMP-DURATION"), strconv.AppendInt(nil, int64(window.Seconds), 10),
		[]byte("IDMP-MAXSIZE"), strconv.AppendInt(nil, int64(window.Size), 10))
}

func (s *streamKey) notify(c *engine.Call, event string) { c.Notify(s.key, config.EventStream, event) }

// parseIDPart parses half of an ID. Beyond plain integers, it takes what C's
// strtoull does: leading space, a sign and leading zeros.
func parseIDPart(text []byte) (uint64, bool) {
	if n, ok := resp.ParseInt(text); ok {
		return uint64(n), n >= 0
	}
	text, negative := bytes.CutPrefix(bytes.TrimLeft(text, " \t\n\v\f\r"), []byte("-"))
	if !negative {
		text = bytes.TrimPrefix(text, []byte("+"))
	}
	if len(text) == 0 || text[0]-'0' > 9 {
		return 0, false
	}
	n, err := strconv.ParseUint(string(text), 10, 64)
	if negative {
		n = -n
	}
	return n, err == nil
}

// parseStreamID parses "ms-seq", or "ms" with the given sequence number.
func parseStreamID(text []byte, seq uint64) (ID, error) {
	const maxLength = 127
	msText, seqText, hasSeq := bytes.Cut(text, []byte("-"))
	ms, ok := parseIDPart(msText)
	if ok && hasSeq {
		seq, ok = parseIDPart(seqText)
	}
	if !ok || len(text) > maxLength {
		return ID{}, errStreamID
	}
	return ID{Ms: ms, Seq: seq}, nil
}

// parseStreamBound is parseStreamID with "-" and "+" for the minimum and maximum.
func parseStreamBound(text []byte, seq uint64) (ID, error) {
	switch string(text) {
	case "-":
		return ID{}, nil
	case "+":
		return MaxID, nil
	}
	return parseStreamID(text, seq)
}

// parseIntervalBound parses an end of an interval. After "(" it applies stepInward, and
// returns overflowErr if that fails.
func parseIntervalBound(text []byte, seq uint64, stepInward func(ID) (ID, bool), overflowErr error) (ID, error) {
	if len(text) < 2 || text[0] != '(' {
		return parseStreamBound(text, seq)
	}
	id, err := parseStreamID(text[1:], seq)
	if err != nil {
		return id, err
	}
	if id, ok := stepInward(id); ok {
		return id, nil
	}
	return id, overflowErr
}

func parseStreamStart(text []byte) (ID, error) {
	return parseIntervalBound(text, 0, ID.Next, command.Error("ERR invalid start ID for the interval"))
}

func parseStreamInterval(start, end []byte) (from, to ID, err error) {
	if from, err = parseStreamStart(start); err == nil {
		to, err = parseIntervalBound(end, math.MaxUint64, ID.Previous, command.Error("ERR invalid end ID for the interval"))
	}
	return from, to, err
}

// inlineIDCount is how many IDs a command holds without allocating.
const inlineIDCount = 16

// parseStreamIDs appends IDs to ids until one is invalid.
func parseStreamIDs(ids []ID, texts [][]byte) ([]ID, error) {
	for _, text := range texts {
		id, err := parseStreamID(text, 0)
		if err != nil {
			return ids, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// parseStreamPolicy recognises argument i as KEEPREF, DELREF or ACKED.
func parseStreamPolicy(c *engine.Call, i int) (Policy, bool) {
	for policy, name := range streamPolicyNames {
		if c.Is(i, name) {
			return Policy(policy), true
		}
	}
	return KeepRefs, false
}

var streamPolicyNames = [...]string{KeepRefs: "keepref", DeleteRefs: "delref", OnlyAcked: "acked"}

func writeStreamID(w *resp.Writer, id ID) {
	var text [MaxIDLength]byte
	w.Bulk(id.Append(text[:0]))
}

// writeStreamEntry starts an array of an entry's ID, its fields and extra more
// elements.
func writeStreamEntry(w *resp.Writer, e Entry, extra int) {
	w.Array(2 + extra)
	writeStreamID(w, e.ID)
	w.Array(2 * e.Len())
	for name, value := range e.Fields {
		w.Bulk(name)
		w.Bulk(value)
	}
}
