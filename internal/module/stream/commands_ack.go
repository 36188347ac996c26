package stream

import (
	"math"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
)

// The per-ID results of XDELEX and XACKDEL.
const (
	entryMissing    = -1
	entryDeleted    = 1
	entryReferenced = 2
)

// delete removes an entry, and reports whether it existed.
func (s *streamKey) delete(id ID) bool {
	if !s.Has(id) {
		return false
	}
	s.edit()
	return s.Delete(id)
}

// ack acknowledges an entry, and reports whether it was pending.
func (g *streamGroup) ack(id ID) bool {
	if _, found := g.Pending(id); !found {
		return false
	}
	g.stream.edit()
	return g.Ack(id)
}

func xdel(c *engine.Call) error {
	s, err := openStream(c, 1, engine.Writing)
	if err != nil {
		return err
	}
	deleted := 0
	if s.Stream != nil {
		ids, err := parseStreamIDs(make([]ID, 0, inlineIDCount), c.Args[2:])
		if err != nil {
			return err
		}
		for _, id := range ids {
			if s.delete(id) {
				deleted++
			}
		}
	}
	c.Reply.Int(deleted)
	if deleted > 0 {
		s.notify(c, "xdel")
	}
	return nil
}

func xack(c *engine.Call) error {
	g, err := openGroup(c, 1, c.Args[2], engine.Reading)
	if err != nil {
		return err
	}
	acknowledged := 0
	if g.Group != nil {
		ids, err := parseStreamIDs(make([]ID, 0, inlineIDCount), c.Args[3:])
		if err != nil {
			return err
		}
		for _, id := range ids {
			if g.ack(id) {
				acknowledged++
			}
		}
	}
	c.Reply.Int(acknowledged)
	return nil
}

// parseCountedIDs returns the arguments after the count in argument i.
func parseCountedIDs(c *engine.Call, i int, notPositive, tooFew command.Error) ([][]byte, error) {
	n, err := c.IntIn(i, 1, math.MaxInt64, notPositive)
	if err != nil {
		return nil, err
	}
	if rest := c.Args[i+1:]; n <= int64(len(rest)) {
		return rest[:n], nil
	}
	return nil, tooFew
}

// parseDeletion parses the options of XDELEX or XACKDEL from argument i on.
func parseDeletion(c *engine.Call, i int) (policy Policy, texts [][]byte, err error) {
	for hasPolicy := false; i < len(c.Args) && err == nil; i++ {
		if named, isPolicy := parseStreamPolicy(c, i); isPolicy && !hasPolicy {
			policy, hasPolicy = named, true
		} else if c.Is(i, "ids") && i+1 < len(c.Args) {
			texts, err = parseCountedIDs(c, i+1, "ERR Number of IDs must be a positive integer",
				"ERR The `numids` parameter must match the number of arguments")
			i += 1 + len(texts)
		} else {
			err = command.ErrSyntax
		}
	}
	if err == nil && texts == nil {
		err = command.Error("ERR IDS option is required")
	}
	return policy, texts, err
}

// deleteWithPolicy removes an entry as a policy allows, and returns the outcome.
func (s *streamKey) deleteWithPolicy(policy Policy, id ID) int {
	switch {
	case policy == OnlyAcked && s.IsReferenced(id):
		return entryReferenced
	case policy == DeleteRefs && s.IsPending(id):
		s.edit()
		s.AckAll(id)
	}
	if s.delete(id) {
		return entryDeleted
	}
	return entryMissing
}

// deleteEach replies with the outcome for each ID, which is entryMissing for all
// if there is nothing to delete from.
func (s *streamKey) deleteEach(c *engine.Call, texts [][]byte, exists bool, outcome func(ID) int) error {
	if !exists {
		c.Reply.Array(len(texts))
		for range texts {
			c.Reply.Int(entryMissing)
		}
		return nil
	}
	ids, err := parseStreamIDs(make([]ID, 0, inlineIDCount), texts)
	if err != nil {
		return err
	}
	before := s.Len()
	c.Reply.Array(len(ids))
	for _, id := range ids {
		c.Reply.Int(outcome(id))
	}
	if s.Len() < before {
		c.AbortWatchers(s.key)
		s.notify(c, "xdel")
	}
	return nil
}

func xdelex(c *engine.Call) error {
	s, err := openStream(c, 1, engine.Writing)
	if err != nil {
		return err
	}
	policy, texts, err := parseDeletion(c, 2)
	if err != nil {
		return err
	}
	return s.deleteEach(c, texts, s.Stream != nil, func(id ID) int { return s.deleteWithPolicy(policy, id) })
}

func xackdel(c *engine.Call) error {
	g, err := openGroup(c, 1, c.Args[2], engine.Reading)
	if err != nil {
		return err
	}
	policy, texts, err := parseDeletion(c, 3)
	if err != nil {
		return err
	}
	return g.stream.deleteEach(c, texts, g.Group != nil, func(id ID) int {
		if !g.ack(id) {
			return entryMissing
		}
		return max(g.stream.deleteWithPolicy(policy, id), entryDeleted)
	})
}

// nackOptions are the options of XNACK. An entry's count of deliveries becomes
// count, or if that is negative, decreases by decrement.
type nackOptions struct {
	texts            [][]byte
	count, decrement int64
	force            bool
}

func (o *nackOptions) parse(c *engine.Call) (err error) {
	o.count = -1
	switch {
	case c.Is(3, "silent"):
		o.decrement = 1
	case c.Is(3, "fatal"):
		o.count = math.MaxInt64
	case !c.Is(3, "fail"):
		return command.Error("ERR mode must be SILENT, FAIL, or FATAL")
	}
	for i := 4; i < len(c.Args) && err == nil; i++ {
		switch hasValue := i+1 < len(c.Args); {
		case hasValue && c.Is(i, "ids"):
			o.texts, err = parseCountedIDs(c, i+1, "ERR numids must be a positive integer", "ERR number of IDs doesn't match numids")
			i += 1 + len(o.texts)
		case hasValue && c.Is(i, "retrycount"):
			i++
			o.count, err = parseNonNegative(c, i, "ERR Invalid RETRYCOUNT value, must be >= 0")
		case c.Is(i, "force"):
			o.force = true
		default:
			err = command.Errorf("ERR Unrecognized XNACK option '%s'", c.Args[i])
		}
	}
	if err == nil && o.texts == nil {
		err = command.Error("ERR syntax error, expected IDS keyword")
	}
	return err
}

func xnack(c *engine.Call) error {
	g, err := openExistingGroup(c, engine.Writing)
	if err != nil {
		return err
	}
	var o nackOptions
	if err := o.parse(c); err != nil {
		return err
	}
	ids, err := parseStreamIDs(make([]ID, 0, inlineIDCount), o.texts)
	if err != nil {
		return err
	}
	released := 0
	for _, id := range ids {
		p, found := g.Pending(id)
		if !found && (!o.force || !g.stream.Has(id)) {
			continue
		}
		p.Count = max(p.Count-o.decrement, 0)
		if o.count >= 0 {
			p.Count = o.count
		}
		g.stream.edit()
		g.Put(Pending{ID: id, Count: p.Count})
		released++
	}
	if released > 0 {
		g.signalClaimers(c)
	}
	c.Reply.Int(released)
	return nil
}
