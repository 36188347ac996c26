package watch

import (
	"math/bits"
	"math/rand/v2"
	"testing"
)

func TestRegistryMatchesAModel(t *testing.T) {
	random, registry := rand.New(rand.NewPCG(1, 2)), NewRegistry(nil)
	var watchers [8]Watcher
	var watched [8]uint // a bit for each key
	var dirty [8]bool
	for step := range 5000 {
		i, key := random.IntN(len(watchers)), random.IntN(5)
		switch random.IntN(4) {
		case 0:
			registry.Reset(&watchers[i])
			watched[i], dirty[i] = 0, false
		case 1:
			registry.MarkDirty(key, []byte("k"))
			for j := range watchers {
				dirty[j] = dirty[j] || watched[j]&(1<<key) != 0
			}
		default:
			registry.Add(&watchers[i], Key{key, "k"})
			watched[i] |= 1 << key
		}
		var listed uint
		for j := range watchers {
			if w := &watchers[j]; w.Dirty != dirty[j] || w.Len() != bits.OnesCount(watched[j]) {
				t.Fatalf("step %d, watcher %d: dirty = %v with %d keys, expected %v with keys %b", step, j, w.Dirty, w.Len(), dirty[j], watched[j])
			} else if !w.Dirty {
				listed |= watched[j]
			}
		}
		if registry.Len() != bits.OnesCount(listed) {
			t.Fatalf("step %d: %d keys are listed, expected %b", step, registry.Len(), listed)
		}
	}
}
