//go:build !race && !arenacheck

package arena

const (
	checking  = false
	chunkBits = 25
)

type checkedBlocks = [0]bool //nolint:unused // it stands for what only the checking build uses

func (*Arena) checkAlloc(*span, Ref)     {}
func (*Arena) checkFree(*span, Ref)      {}
func (*Arena) checkAccess(Ref, int, int) {}
