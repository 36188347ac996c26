package murmur

import (
	"encoding/binary"
	"testing"
)

// SMHasher verifies a function by hashing the concatenated hashes of 256 keys.
func TestMatchesSMHasherVerificationValues(t *testing.T) {
	var key, hashes32, hashes64 []byte
	for i := range 256 {
		hashes32 = binary.LittleEndian.AppendUint32(hashes32, Sum32(key, uint32(256-i)))
		hashes64 = binary.LittleEndian.AppendUint64(hashes64, Sum64(key, uint64(256-i)))
		key = append(key, byte(i))
	}
	if actual, expected := Sum32(hashes32, 0), uint32(0x27864c1e); actual != expected {
		t.Errorf("Sum32: verification value %#x, expected %#x", actual, expected)
	}
	if actual, expected := uint32(Sum64(hashes64, 0)), uint32(0x1f0d3804); actual != expected {
		t.Errorf("Sum64: verification value %#x, expected %#x", actual, expected)
	}
}
