//go:build unix && !race && !arenacheck

package arena

import "golang.org/x/sys/unix"

func mapMemory(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
}

// A refusal here or below leaves memory resident, and nothing else is wrong.
func unmapMemory(memory []byte)   { _ = unix.Munmap(memory) }
func releaseMemory(memory []byte) { _ = unix.Madvise(memory, releaseAdvice) }
