//go:build !race && !arenacheck

package buffer

// Poison overwrites bytes that nobody may read any longer, in the checking build only.
func Poison([]byte) {}

// CheckPin returns pin, which protects the given bytes. The checking build verifies that.
func CheckPin(pin Pin, _ []byte) Pin { return pin }

func checkPut([]byte) {}
func checkGet([]byte) {}
