//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// divideCores pins this process to the first core that it may use, and leaves the last to the
// servers. Servers with threads get all but the first, or both if there are only two.
func (s *session) divideCores() error {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return err
	}
	var cores []int
	for core := 0; len(cores) < set.Count(); core++ {
		if set.IsSet(core) {
			cores = append(cores, core)
		}
	}
	if len(cores) < 2 {
		return errors.New("two cores are needed: one for the server and one for the load")
	}
	set.Zero()
	set.Set(cores[0])
	// The load never yields, so whatever watches it needs a second thread.
	runtime.GOMAXPROCS(2)
	threads, err := numberedEntries("/proc/self/task")
	for _, thread := range threads {
		err = errors.Join(err, unix.SchedSetaffinity(thread, &set))
	}
	s.serverCore, s.ownCore, s.spareCores = cores[len(cores)-1], cores[0], cores[min(1, len(cores)-2):]
	return err
}

// cpuTime is the time that all the threads of a process have run, in the kernel too.
func cpuTime(pid int) (time.Duration, error) {
	const schedulerClock = 2 // the clock that clock_getcpuclockid(3) gives
	var t unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &t); err != nil {
		return 0, fmt.Errorf("CPU time of process %d: %w", pid, err)
	}
	return time.Duration(t.Nano()), nil
}

// isRunnable reports whether any thread of a process is on a core or waiting for one. Until none
// is, its CPU time lags by up to a tick of the kernel's clock.
func isRunnable(pid int) (bool, error) {
	threads, err := numberedEntries(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		// A thread that has ended meanwhile reads as empty.
		if stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/stat", pid, thread)); strings.Contains(string(stat), ") R ") {
			return true, nil
		}
	}
	return false, err
}

// residentBytes is the bytes of memory that a process occupies, with the pages that its forked
// children do not share with it.
func residentBytes(pid int) (int, error) {
	rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
	if err != nil {
		return 0, err
	}
	kilobytes := parseField(rollup, "Rss")
	processes, err := numberedEntries("/proc")
	for _, other := range processes {
		// A process that has ended meanwhile reads as empty and counts for nothing.
		if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", other)); parseField(status, "PPid") == pid {
			rollup, _ = os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", other))
			kilobytes += parseField(rollup, "Private_Dirty")
		}
	}
	return kilobytes << 10, err
}

func describeHardware() string {
	cpu, _ := os.ReadFile("/proc/cpuinfo")
	memory, _ := os.ReadFile("/proc/meminfo")
	return fmt.Sprintf("%d CPUs (%s), %d GB", runtime.NumCPU(), findField(cpu, "model name"), parseField(memory, "MemTotal")>>20)
}

// findField finds the first line "name: value" of a file in /proc.
func findField(text []byte, name string) string {
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func parseField(text []byte, name string) int {
	n, _ := strconv.Atoi(strings.TrimSuffix(findField(text, name), " kB"))
	return n
}

func numberedEntries(dir string) ([]int, error) {
	entries, err := os.ReadDir(dir)
	var numbers []int
	for _, entry := range entries {
		if n, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}
