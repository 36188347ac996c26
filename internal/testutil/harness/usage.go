//go:build unix

package harness

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// ReadUsage returns a Linux process's CPU time and its peak resident bytes.
func ReadUsage(pid int) (cpu time.Duration, peak int) {
	const tick = 10 * time.Millisecond
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if fields := strings.Fields(string(stat)); len(fields) > 14 {
		user, _ := strconv.Atoi(fields[13])
		system, _ := strconv.Atoi(fields[14])
		cpu = time.Duration(user+system) * tick
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(rest, &peak)
	return cpu, peak << 10
}
