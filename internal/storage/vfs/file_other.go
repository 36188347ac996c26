//go:build !linux

package vfs

import "os"

// osFile relies on os.File.Sync, which reaches the medium: it is F_FULLFSYNC on
// macOS and FlushFileBuffers on Windows.
type osFile struct{ *os.File }

func (f *osFile) Commit(p []byte, off int64) error { return writeAndSync(f, p, off) }

func (f *osFile) WriteVectorAt(parts [][]byte, off int64) error { return writeEach(f, parts, off) }
