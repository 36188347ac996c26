//go:build (amd64 || arm64) && !purego

package arena

// prefetch starts to load the cache lines at address and at address+reach. It
// never faults.
func prefetch(address, reach uintptr)
