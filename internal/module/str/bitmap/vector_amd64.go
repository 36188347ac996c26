package bitmap

import "golang.org/x/sys/cpu"

// stride is how many bytes each loop in assembly takes at a time. Their inputs are
// a positive multiple of it.
const stride = 128

//go:noescape
func countAVX512(b []byte) int

//go:noescape
func countAVX2(b []byte) int

//go:noescape
func applyAVX2(op Operator, out, in []byte)

func count(b []byte) int {
	// Assembly cannot be preempted, and the collector must not wait long for it.
	const maxBytesPerCall = 1 << 20
	n := 0
	for len(b) >= stride && cpu.X86.HasAVX2 {
		length := min(len(b)-len(b)%stride, maxBytesPerCall)
		if cpu.X86.HasAVX512VPOPCNTDQ {
			n += countAVX512(b[:length])
		} else {
			n += countAVX2(b[:length])
		}
		b = b[length:]
	}
	return n + countWords(b)
}

// applyVectors is applyWords for the longest prefix of in that is a multiple of stride.
func applyVectors(op Operator, out, in []byte) (done int) {
	if len(in) < stride || !cpu.X86.HasAVX2 {
		return 0
	}
	done = len(in) - len(in)%stride
	applyAVX2(op, out[:done], in[:done])
	return done
}
