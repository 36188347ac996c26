package handler

import (
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
)

// A command that combines keys reads one as often as it is named, so a short request could run
// for hours. It is refused if it would read more than both maxUncheckedBytes and maxReadFactor
// times the size of its distinct keys.
const (
	maxUncheckedBytes = 64 << 20
	maxReadFactor     = 16
)

const errRepeatedKeys command.Error = "ERR the same large keys are named too many times"

// CheckRepeatedKeys applies that limit to the keys in Args[from:to].
func CheckRepeatedKeys(c *engine.Call, from, to int) error {
	if to-from <= maxReadFactor || c.Context == engine.Replayed {
		return nil
	}
	sizes := make(map[string]int, to-from)
	var total, distinct int
	for i := from; i < to; i++ {
		size, known := sizes[string(c.Args[i])]
		if !known {
			k := c.Key(i, engine.Peeking)
			if k.Exists() {
				size = k.Memory()
			}
			c.Release(k)
			sizes[string(c.Args[i])], distinct = size, distinct+size
		}
		total += size
	}
	if total > maxUncheckedBytes && total/maxReadFactor > distinct {
		return errRepeatedKeys
	}
	return nil
}
