//go:build !race && !arenacheck

package arena

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"unsafe"
)

// readVMFlags returns the kernel's flags of the mapping that holds the last byte of memory.
func readVMFlags(t *testing.T, memory []byte) string {
	t.Helper()
	smaps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Fatal(err)
	}
	address, isInside := uintptr(unsafe.Pointer(&memory[len(memory)-1])), false
	for line := range strings.Lines(string(smaps)) {
		var start, end uintptr
		if _, err := fmt.Sscanf(line, "%x-%x", &start, &end); err == nil {
			isInside = start <= address && address < end
		} else if flags, found := strings.CutPrefix(line, "VmFlags:"); found && isInside {
			return flags
		}
	}
	t.Fatalf("no mapping holds %#x", address)
	return ""
}

func TestHugePagesAreRequestedUnlessDisabled(t *testing.T) {
	if _, err := os.Stat("/sys/kernel/mm/transparent_hugepage"); err != nil {
		t.Skip("the kernel has no transparent huge pages")
	}
	for noHugePages, expected := range map[bool]string{false: " hg", true: " nh"} {
		a, c := New(), &chunk{}
		a.NoHugePages = noHugePages
		chunkIndex := a.addChunk(c, chunkPages*pageSize)
		if flags := readVMFlags(t, c.memory); !strings.Contains(flags, expected) {
			t.Errorf("NoHugePages %t: the flags are %s", noHugePages, flags)
		}
		a.dropChunk(chunkIndex)
	}
}
