//go:build (!amd64 && !arm64) || purego

package arena

func prefetch(_, _ uintptr) {}
