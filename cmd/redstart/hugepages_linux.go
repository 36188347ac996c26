package main

import "golang.org/x/sys/unix"

// disableHugePages applies disable-thp to the whole process, as Redis does. The
// arena applies it to its own mappings, which is all that the library may do.
func disableHugePages() error { return unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0) }
