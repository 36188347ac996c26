//go:build !linux

package main

// disableHugePages does nothing, since only Linux has transparent huge pages.
func disableHugePages() error { return nil }
