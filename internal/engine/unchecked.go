//go:build !race && !arenacheck

package engine

const checking = false
