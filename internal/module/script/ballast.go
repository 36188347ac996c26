package script

import (
	"time"

	"github.com/redstart-db/redstart/internal/engine"
)

// Keys are outside Go's heap, which is therefore small, and Go collects whenever it has doubled. A
// script that allocates would run mostly during a collection. So while scripts allocate, the service
// holds an unused block, which makes collections rarer. Unlike GOGC, that costs nothing at other times
// and changes no setting of a program that embeds the server.
const (
	ballastBytes = 24 << 20
	// The ballast is held once scripts have allocated ballastTrigger more bytes, and released
	// when they have not done so for ballastIdleTimeout.
	ballastTrigger     = 4 << 20
	ballastIdleTimeout = 5 * time.Second
)

type ballast struct {
	block           []byte
	pending         int // bytes allocated since it was last needed
	neededAt        time.Duration
	hasPeriodicTask bool
}

// recordAllocation counts the bytes that a script has allocated.
func (h *ballast) recordAllocation(e *engine.Engine, bytes int) {
	h.pending += bytes
	if h.pending >= ballastTrigger {
		h.hold(e)
	}
}

func (h *ballast) hold(e *engine.Engine) {
	h.pending, h.neededAt = 0, e.Clock.Elapsed()
	if h.block == nil {
		h.block = make([]byte, ballastBytes)
	}
	if h.hasPeriodicTask {
		return
	}
	h.hasPeriodicTask = true
	e.AddPeriodicTask(func() {
		if h.block != nil && e.Clock.Elapsed()-h.neededAt > ballastIdleTimeout {
			h.block = nil
		}
	})
}
