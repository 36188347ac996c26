package server

import (
	"cmp"
	"runtime/debug"
)

// RedisVersion is the version of Redis whose behaviour Redstart has.
const RedisVersion = "8.8.0"

// release is the version that make release has the linker set.
var release string

// Version returns Redstart's own version: that, or else what the Go tool stamped.
func Version() string {
	if release != "" {
		return release
	}
	const module = "github.com/redstart-db/redstart"
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(build.Deps, &build.Main) {
			if m.Path == module && m.Version != "(devel)" {
				return cmp.Or(m.Version, "devel")
			}
		}
	}
	return "devel"
}
