//go:build race || arenacheck

package buffer

import (
	"fmt"
	"strings"
	"testing"
)

func TestMisuseOfPinsAndPooledBuffersPanics(t *testing.T) {
	for expected, misuse := range map[string]func(b []byte){
		"put in the pool twice": func(b []byte) {
			Put(b)
			Put(b)
		},
		"written while it was in the pool": func(b []byte) {
			checkPut(b) // A sync.Pool need not return this buffer to a Get.
			b[100] = 1
			checkGet(b)
		},
		"pinned bytes were written": func(b []byte) {
			pin := CheckPin(NewShared(b), b)
			b[100]++
			pin.Unpin()
		},
		"released twice": func(b []byte) {
			pin := CheckPin(NewShared(b).Retain(), b)
			pin.Unpin()
			pin.Unpin()
		},
		"more often than Retain": func(b []byte) {
			shared := NewShared(b)
			shared.Unpin()
			shared.Unpin()
		},
	} {
		t.Run(expected, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, expected) {
					t.Errorf("the panic is %s", got)
				}
			}()
			misuse(make([]byte, 4096))
		})
	}
}
