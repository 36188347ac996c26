package vfs

import (
	"errors"
	"io/fs"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// ownerOnly grants access to the file's owner and the system, and inherits none.
const ownerOnly = "D:P(A;;FA;;;OW)(A;;FA;;;SY)"

func openPrivate(name string, flag int) (*os.File, error) {
	descriptor, err := windows.SecurityDescriptorFromString(ownerOnly)
	if err != nil {
		return nil, err
	}
	security := &windows.SecurityAttributes{SecurityDescriptor: descriptor}
	security.Length = uint32(unsafe.Sizeof(*security))
	var disposition uint32 = windows.OPEN_ALWAYS
	if flag&os.O_TRUNC != 0 {
		disposition = windows.CREATE_ALWAYS
	}
	return createFile(name, security, disposition, windows.FILE_ATTRIBUTE_NORMAL)
}

// openDir opens a directory with the write access that FlushFileBuffers needs.
func openDir(dir string) (*os.File, error) {
	return createFile(dir, nil, windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS)
}

func createFile(name string, security *windows.SecurityAttributes, disposition, attributes uint32) (*os.File, error) {
	path, err := windows.UTF16PtrFromString(name)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	handle, err := windows.CreateFile(path, windows.GENERIC_READ|windows.GENERIC_WRITE,
		windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE|windows.FILE_SHARE_DELETE,
		security, disposition, attributes, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(handle), name), nil
}

func lockFile(f *os.File) error {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err := windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, new(windows.Overlapped))
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return ErrLocked
	}
	return err
}

func unlockFile(f *os.File) error {
	return windows.UnlockFileEx(windows.Handle(f.Fd()), 0, 1, 0, new(windows.Overlapped))
}
