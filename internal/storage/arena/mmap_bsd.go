//go:build unix && !linux && !race && !arenacheck

package arena

import "golang.org/x/sys/unix"

const releaseAdvice = unix.MADV_FREE

func preferHugePages([]byte, bool) {}

func growMemory([]byte, int) ([]byte, bool) { return nil, false }
