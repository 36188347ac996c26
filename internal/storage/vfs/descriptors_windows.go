package vfs

import (
	"math"
	"syscall"
)

// DescriptorLimit returns the largest limit, since Windows has none for handles.
func DescriptorLimit() int { return math.MaxInt32 }

// HasFreeDescriptors always reports true on Windows.
func HasFreeDescriptors(syscall.RawConn, int) bool { return true }
