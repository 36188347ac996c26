package stats

import (
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/host"
	"github.com/shirou/gopsutil/v4/mem"
	"github.com/shirou/gopsutil/v4/process"
)

// The functions here report zero for a value that is unavailable: a sandbox
// that hides /proc should not make INFO fail.

func currentProcess() *process.Process { return &process.Process{Pid: int32(os.Getpid())} }

// ResidentBytes returns the memory that the process has in RAM.
func ResidentBytes() int64 {
	info, err := currentProcess().MemoryInfo()
	if err != nil {
		return 0
	}
	return int64(info.RSS)
}

// CPUTime returns the processor time that the process has used.
func CPUTime() (user, system time.Duration) {
	times, err := currentProcess().Times()
	if err != nil {
		return 0, 0
	}
	return time.Duration(times.User * float64(time.Second)), time.Duration(times.System * float64(time.Second))
}

// SystemBytes returns the machine's RAM.
var SystemBytes = sync.OnceValue(func() int64 {
	info, err := mem.VirtualMemory()
	if err != nil {
		return 0
	}
	return int64(info.Total)
})

// OS names the system as "uname -srm" does.
var OS = sync.OnceValue(func() string {
	release, _ := host.KernelVersion()
	machine, _ := host.KernelArch()
	return strings.ToUpper(runtime.GOOS[:1]) + runtime.GOOS[1:] + " " + release + " " + machine
})
