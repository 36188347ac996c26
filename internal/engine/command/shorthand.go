package command

import "slices"

// Combinations of flags that many commands have.
const (
	ReadSlow  = ReadOnly
	ReadFast  = ReadOnly | Fast
	WriteSlow = Write
	WriteFast = Write | Fast
	GrowSlow  = Write | DenyOOM
	GrowFast  = Write | DenyOOM | Fast
	// AnyState marks a command that does not depend on the data.
	AnyState = Loading | Stale
)

// Key specs that many commands have. Nobody may change them.
var (
	KeyRead      = KeyAt(1, RO|Access)
	KeyInspected = KeyAt(1, RO)
	KeyUpdated   = KeyAt(1, RW|Update)
	KeyInserted  = KeyAt(1, RW|Insert)
	KeyTrimmed   = KeyAt(1, RW|Delete)
	KeyChanged   = KeyAt(1, RW|Access|Update)
	KeyPopped    = KeyAt(1, RW|Access|Delete)

	KeysTargetAndSource = slices.Concat(KeyAt(1, OW|Update), KeyAt(2, RO|Access))
)
