package handler

import (
	"math"
	"slices"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/blocking"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/value"
)

// openFirstExisting opens the first key that exists in Args[from:to], or returns nil.
func openFirstExisting(c *engine.Call, kind value.Kind, from, to int) (*keyspace.Key, error) {
	for i := from; i < to; i++ {
		k, err := c.WriteAs(i, kind)
		if err != nil || k.Exists() {
			return k, err
		}
		c.Release(k)
	}
	return nil, nil
}

// OpenFirstOrBlock serves a command of keys and a timeout. It returns the first key that
// exists, or else nil and the error that the handler must return.
func OpenFirstOrBlock(c *engine.Call, kind value.Kind) (*keyspace.Key, error) {
	last := len(c.Args) - 1
	timeout, err := c.TimeoutSeconds(last)
	if err != nil {
		return nil, err
	}
	k, err := openFirstExisting(c, kind, 1, last)
	if k == nil && err == nil {
		err = c.Block(blocking.Wait{Keys: c.Args[1:last], Kind: kind, Timeout: timeout})
	}
	return k, err
}

// ParseEnd returns which of two words argument i is.
func ParseEnd(c *engine.Call, i int, words [2]string) (int, error) {
	end := slices.IndexFunc(words[:], func(word string) bool { return c.Is(i, word) })
	if end < 0 {
		return 0, command.ErrSyntax
	}
	return end, nil
}

// MultiPop is LMPOP or ZMPOP, with its blocking form.
type MultiPop struct {
	Kind value.Kind
	Ends [2]string
	// Pop pops up to count elements from an end, and replies with an array of them.
	Pop func(c *engine.Call, k *keyspace.Key, end, count int)
}

// parse reads numkeys at keyCountIndex and the arguments after it. keysEnd is the index after
// the last key.
func (p *MultiPop) parse(c *engine.Call, keyCountIndex int) (keysEnd, end int, count int64, err error) {
	keyCount, err := c.IntIn(keyCountIndex, 1, math.MaxInt64, "ERR numkeys should be greater than 0")
	if err != nil {
		return 0, 0, 0, err
	}
	if keyCount >= int64(len(c.Args)-keyCountIndex-1) {
		return 0, 0, 0, command.ErrSyntax
	}
	keysEnd, count = keyCountIndex+1+int(keyCount), 1
	end, err = ParseEnd(c, keysEnd, p.Ends)
	next := keysEnd + 1
	if err == nil && next+1 < len(c.Args) && c.Is(next, "count") {
		count, err = c.IntIn(next+1, 1, math.MaxInt64, "ERR count should be greater than 0")
		next += 2
	}
	if err == nil && next < len(c.Args) {
		err = command.ErrSyntax
	}
	return keysEnd, end, count, err
}

// Run is the handler.
func (p *MultiPop) Run(c *engine.Call) error {
	keyCountIndex, isBlocking := 1, c.Command.Flags&command.Blocking != 0
	if isBlocking {
		keyCountIndex++
	}
	keysEnd, end, count, err := p.parse(c, keyCountIndex)
	var timeout time.Duration
	if err == nil && isBlocking {
		timeout, err = c.TimeoutSeconds(1)
	}
	if err != nil {
		return err
	}
	switch k, err := openFirstExisting(c, p.Kind, keyCountIndex+1, keysEnd); {
	case err != nil:
		return err
	case k != nil:
		c.Reply.Array(2)
		c.Reply.Bulk(k.Name)
		p.Pop(c, k, end, int(count))
	case isBlocking:
		return c.Block(blocking.Wait{Keys: c.Args[keyCountIndex+1 : keysEnd], Kind: p.Kind, Timeout: timeout})
	default:
		c.Reply.NullArray()
	}
	return nil
}
