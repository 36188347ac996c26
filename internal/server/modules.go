package server

import (
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/module/generic"
	"github.com/redstart-db/redstart/internal/module/geo"
	"github.com/redstart-db/redstart/internal/module/hash"
	"github.com/redstart-db/redstart/internal/module/list"
	"github.com/redstart-db/redstart/internal/module/probabilistic"
	"github.com/redstart-db/redstart/internal/module/script"
	"github.com/redstart-db/redstart/internal/module/set"
	"github.com/redstart-db/redstart/internal/module/str"
	"github.com/redstart-db/redstart/internal/module/stream"
	"github.com/redstart-db/redstart/internal/module/zset"
)

// NewModules returns the modules that are compiled in, for a caller that needs their
// types, commands or settings without a server.
func NewModules() engine.Modules { return newModules(new(script.Service)) }

func newModules(scripts *script.Service) engine.Modules {
	return engine.Modules{
		generic.NewModule(),
		str.NewModule(),
		list.NewModule(),
		set.NewModule(),
		zset.NewModule(),
		hash.NewModule(),
		stream.NewModule(),
		geo.NewModule(),
		probabilistic.NewModule(),
		scripts.NewModule(RedisVersion),
	}
}
