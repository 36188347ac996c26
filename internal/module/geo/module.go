package geo

import (
	"github.com/redstart-db/redstart/internal/engine"
)

// NewModule returns the commands.
func NewModule() *engine.Module {
	m := &engine.Module{Name: "geo"}
	addGeoCommands(m)
	addSearchCommands(m)
	return m
}
