//go:build race || arenacheck

package arena

import "testing"

func TestMisusePanics(t *testing.T) {
	for name, misuse := range map[string]func(a *Arena, ref Ref){
		"double free":      func(a *Arena, ref Ref) { a.Free(ref); a.Free(ref) },
		"read after free":  func(a *Arena, ref Ref) { a.Free(ref); a.Bytes(ref, 1) },
		"double unpin":     func(a *Arena, _ Ref) { pin := a.Pin(a.Alloc(MinPinSize)); pin.Unpin(); pin.Unpin() },
		"read past end":    func(a *Arena, ref Ref) { a.At(ref, 30, 3) },
		"write after free": func(a *Arena, ref Ref) { b := a.Bytes(ref, 32); a.Free(ref); b[20] = 1; a.Alloc(32) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			a := New()
			misuse(a, a.Alloc(32))
		})
	}
}
