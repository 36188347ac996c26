package handler

import (
	"math"
	"strconv"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/storage/buffer"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

// This file has the commands that sets, hashes and sorted sets share.

// PrefetchMembers prefetches every step-th of args in a large value, so that their cache
// misses overlap. The engine has already prefetched the first.
func PrefetchMembers(k *keyspace.Key, args [][]byte, step int) {
	if len(args) > 2*step && k.Object() != nil {
		members.ViewOf(k).Table.PrefetchEach(args[step:], step)
	}
}

// ScanMembers is SSCAN, HSCAN and ZSCAN.
func ScanMembers(c *engine.Call, kind value.Kind) error {
	cursor, err := ParseCursor(c, 2)
	if err != nil {
		return err
	}
	k, err := c.ReadAs(1, kind)
	if err != nil {
		return err
	}
	mark, n := c.Reply.Mark(), 0
	if !k.Exists() {
		ReplyScan(c, mark, 0, 0)
		return nil
	}
	o, err := ParseScanOptions(c, 3, kind)
	if err != nil {
		return err
	}
	cursor = members.ViewOf(k).Scan(cursor, o.Count, func(item value.Item) {
		if !o.Matches(item.Member) || c.Engine.Keys.Expired(item.ExpiresAt) {
			return
		}
		c.Reply.Bulk(item.Member)
		n++
		switch {
		case kind == value.ZSet && (k.Object() == nil || math.IsInf(item.Score, 0)):
			c.Reply.BulkFloat(item.Score)
			n++
		case kind == value.ZSet: // Redis gives a large set's scores 17 digits here
			c.Reply.Bulk(strconv.AppendFloat(make([]byte, 0, 32), item.Score, 'g', 17, 64))
			n++
		case kind == value.Hash && !o.noValues:
			c.Reply.Bulk(item.Value)
			n++
		}
	})
	ReplyScan(c, mark, n, cursor)
	return nil
}

// SampleRequest is the arguments of SRANDMEMBER, HRANDFIELD or ZRANDMEMBER.
type SampleRequest struct {
	kind       value.Kind
	single     bool // no count was given
	count      int  // negative to allow repeats
	withValues bool // with values or scores
}

// ReplyRandomMembers is SRANDMEMBER and ZRANDMEMBER.
func ReplyRandomMembers(c *engine.Call, kind value.Kind) error {
	d, k, err := ParseSampleRequest(c, kind)
	if err != nil {
		return err
	}
	return d.Reply(c, members.ViewOf(k))
}

// ParseSampleRequest reads the arguments, and then opens the key.
func ParseSampleRequest(c *engine.Call, kind value.Kind) (d SampleRequest, k *keyspace.Key, err error) {
	d = SampleRequest{kind: kind, single: len(c.Args) == 2, count: 1, withValues: len(c.Args) > 3}
	if d.withValues && kind == value.Set {
		return d, nil, command.ErrSyntax
	}
	if !d.single {
		count, err := c.IntIn(2, -math.MaxInt64, math.MaxInt64, "")
		if err != nil {
			return d, nil, err
		}
		d.count = int(count)
	}
	if d.withValues {
		if len(c.Args) > 4 || kind == value.Hash && !c.Is(3, "withvalues") || kind == value.ZSet && !c.Is(3, "withscores") {
			return d, nil, command.ErrSyntax
		}
		if max(d.count, -d.count) > math.MaxInt64/2 {
			return d, nil, command.Error("ERR value is out of range")
		}
	}
	k, err = c.ReadAs(1, kind)
	return d, k, err
}

// itemSize returns the bytes that item takes in the reply.
func (d SampleRequest) itemSize(c *engine.Call, item value.Item) int {
	size := engine.BulkSize(len(item.Member))
	if d.withValues && c.Reply.RESP3 {
		size += len("*2\r\n")
	}
	switch {
	case d.withValues && d.kind == value.ZSet:
		size += c.MeasureReply(func() { c.Reply.Float(item.Score) })
	case d.withValues:
		size += engine.BulkSize(len(item.Value))
	}
	return size
}

// measureReply yields, in parts, the expected reply size for replyCount members with
// duplicates. It measures at most replyCount members. If the total is accepted, it grows the
// reply buffer to that size in one step.
func (d SampleRequest) measureReply(c *engine.Call, from members.View, replyCount int, yield func(int) bool) {
	sampleCount := min(replyCount, from.Len())
	weight, expected, accepted := float64(replyCount)/float64(sampleCount), 0.0, true
	from.Sample(sampleCount, sampleCount == from.Len(), func(item value.Item) bool {
		before := int(expected)
		expected += weight * float64(d.itemSize(c, item))
		accepted = yield(int(expected) - before)
		return accepted
	})
	const margin = 1.03 // for the variance of the sample
	if size := int(expected * margin); accepted && size > cap(c.Reply.Buf) {
		c.Reply.Buf = buffer.Larger(c.Reply.Buf, size-len(c.Reply.Buf))
	}
}

// Reply writes the sampled members.
func (d SampleRequest) Reply(c *engine.Call, from members.View) (err error) {
	n, allowsDuplicates := min(d.count, from.Len()), d.count < 0 && from.Len() > 0
	n = max(n, 0)
	if allowsDuplicates {
		n = -d.count
		if err := c.CheckReplyCount(n); err != nil {
			return err
		}
	}
	switch {
	case d.single && n == 0:
		c.Reply.Null()
	case d.withValues && !c.Reply.RESP3:
		c.Reply.Array(2 * n)
	case !d.single:
		c.Reply.Array(n)
	}
	from.Sample(n, !allowsDuplicates, func(item value.Item) bool {
		if d.withValues && c.Reply.RESP3 {
			c.Reply.Array(2)
		}
		c.Reply.Bulk(item.Member)
		switch {
		case d.withValues && d.kind == value.ZSet:
			c.Reply.Float(item.Score)
		case d.withValues:
			c.Reply.Bulk(item.Value)
		}
		if allowsDuplicates {
			err = c.CheckReplyAhead(func(yield func(int) bool) { d.measureReply(c, from, n, yield) })
		}
		return err == nil
	})
	return err
}
