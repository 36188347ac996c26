// Package testhook lets package redstarttest reach a server's clock, which is no
// part of package redstart's API.
package testhook

import "github.com/redstart-db/redstart/internal/clock"

// Options are what only tests may choose.
type Options struct {
	Clock clock.Clock
}

// Package redstart sets these as it is initialised.
var (
	// Set stores h in a *redstart.Options.
	Set func(options any, h Options)
	// Tick does the background work that is due in a *redstart.Server.
	Tick func(server any)
)
