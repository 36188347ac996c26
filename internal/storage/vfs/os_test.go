package vfs

import (
	"io/fs"
	"runtime"
	"syscall"
	"testing"
)

func TestSyncDirIgnoresOnlyUnsupportedFsync(t *testing.T) {
	for errno, expectedIgnored := range map[syscall.Errno]bool{
		syscall.EINVAL: true, syscall.ENOTSUP: true, syscall.ENOSYS: true, syscall.EIO: false, syscall.ENOSPC: false,
	} {
		if err := ignoreUnsupportedSync(&fs.PathError{Op: "sync", Err: errno}); (err == nil) != expectedIgnored {
			t.Errorf("errno %v: got %v", errno, err)
		}
	}
	if runtime.GOOS == "linux" { // procfs has no directory fsync, and returns EINVAL.
		if err := OS().SyncDir("/proc"); err != nil {
			t.Error(err)
		}
	}
}
