//go:build !amd64

package bitmap

func count(b []byte) int { return countWords(b) }

func applyVectors(Operator, []byte, []byte) (done int) { return 0 }
