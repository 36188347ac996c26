//go:build !amd64

package rdb

func checksum(crc uint64, p []byte) uint64 { return checksumPortable(crc, p) }
