//go:build !race && !arenacheck

package arena

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

func mapMemory(size int) ([]byte, error) {
	address, err := windows.VirtualAlloc(0, uintptr(size), windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), size), nil
}

func addressOf(memory []byte) uintptr { return uintptr(unsafe.Pointer(&memory[0])) }

// A refusal here or below leaves memory resident, and nothing else is wrong.
func unmapMemory(memory []byte) { _ = windows.VirtualFree(addressOf(memory), 0, windows.MEM_RELEASE) }

func releaseMemory(memory []byte) {
	_, _ = windows.VirtualAlloc(addressOf(memory), uintptr(len(memory)), windows.MEM_RESET, windows.PAGE_READWRITE)
}

func preferHugePages([]byte, bool) {}

func growMemory([]byte, int) ([]byte, bool) { return nil, false }
