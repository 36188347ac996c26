//go:build !race && !arenacheck

package arena

import "golang.org/x/sys/unix"

const releaseAdvice = unix.MADV_DONTNEED

func preferHugePages(memory []byte, huge bool) {
	advice := unix.MADV_NOHUGEPAGE
	if huge {
		advice = unix.MADV_HUGEPAGE
	}
	_ = unix.Madvise(memory, advice) // refused by kernels without huge pages
}

// growMemory has the kernel move page tables instead of bytes.
func growMemory(memory []byte, size int) ([]byte, bool) {
	grown, err := unix.Mremap(memory, size, unix.MREMAP_MAYMOVE)
	return grown, err == nil
}
