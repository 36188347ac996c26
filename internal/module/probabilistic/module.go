// Package probabilistic implements the Bloom filter type and the BF.* commands. Its
// hashing, sizing and encodings are those of Redis 8, so filters move between the two
// servers. The journal records the dimensions of a new filter, never a default.
package probabilistic

import (
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/value"
)

// NewModule returns the type, commands and settings, under Redis's name for the module.
func NewModule() *engine.Module {
	m := &engine.Module{
		Name: "bf", Types: []*value.Type{newBloomType()}, ACLCategory: "bloom",
		Settings: []config.ModuleSetting{defaultErrorRate, defaultCapacity, defaultExpansion},
	}
	m.AddCommands("module", listBloomCommands())
	return m
}
