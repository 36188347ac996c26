package kittest

import (
	"testing"

	"github.com/redstart-db/redstart/redstarttest"
)

// NewFillable is New with a server that is always the test's own. After fill, it
// is out of memory and evicts nothing.
func NewFillable(t testing.TB) (e *Env, fill func()) {
	e = newEnv(t)
	e.manual = redstarttest.New(t)
	e.URL = "redis://" + e.manual.Addr()
	return e, func() {
		Must(e.manual.Do(t.Context(), "CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", 1))
	}
}
