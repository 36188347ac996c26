package stats

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestHotKeysAreFoundInHeavyTrafficAndThenAgeOut(t *testing.T) {
	var hot HotKeys
	random, picked, now := rand.New(rand.NewPCG(1, 2)), 0, time.Duration(0)
	for range 150 { // 15 s at 100,000 calls a second, a tenth of them on one key
		for range 10_000 {
			if weight := hot.Sample(1); weight > 0 && random.IntN(10) == 0 {
				hot.Add(300, []byte("hot"), weight)
			} else if weight > 0 {
				hot.Add(0, fmt.Append(nil, random.Int()), weight)
				picked++
			}
		}
		now += 100 * time.Millisecond
		hot.Advance(now)
	}
	list := hot.List()
	if len(list) != 1 || list[0].KeyName != (KeyName{300, "hot"}) || math.Abs(list[0].PerSecond-10_000) > 1000 {
		t.Errorf("got %v, expected one key at about 10,000 a second", list)
	}
	if picked > 25*samplesPerSecond {
		t.Errorf("took %d samples in 15 s", picked)
	}
	hot.Advance(now + 2*hotWindow)
	if len(hot.List()) != 0 {
		t.Errorf("still hot: %v", hot.List())
	}
}

func TestBigKeysKeepTheLargestInBoundedMemory(t *testing.T) {
	var big BigKeys
	for size := range 10_000 {
		big.Offer(0, fmt.Append(nil, size), "string", size)
		if len(big.keys) > 2*bigKeyCapacity {
			t.Fatalf("holds %d keys", len(big.keys))
		}
	}
	big.Offer(1, []byte(strings.Repeat("k", 5000)), "list", 20_000)
	list := big.Refresh(func(k *BigKey) bool { return k.Name != "9999" })
	if len(list) != bigKeyCapacity || !list[0].IsTruncated() || list[1].Name != "9998" {
		t.Errorf("got %d keys, starting with %.20v", len(list), list[:2])
	}
	big.Refresh(func(*BigKey) bool { return false })
	big.Offer(0, []byte("small"), "set", 1)
	if len(big.keys) != 1 {
		t.Error("a small key did not enter an emptied list")
	}
}

func TestPrefixesGroupByUpToTwoPartsThatAreNotIDs(t *testing.T) {
	var p Prefixes
	for name, size := range map[string]int{"app:cart:1": 100, "app:cart:2": 50, "app:x": 5, "user:17:name": 30, "plain": 1} {
		p.Add([]byte(name), size)
	}
	expected := []Prefix{{"app:", 3, 155}, {"app:cart:", 2, 150}, {"user:", 1, 30}, {"", 1, 1}}
	if got := p.List(); !slices.Equal(got, expected) {
		t.Errorf("got %v, expected %v", got, expected)
	}
	for i := range 5000 {
		p.Add(fmt.Appendf(nil, "%d:x", i), 1)
	}
	if got := p.List(); len(got) > 2*prefixCapacity || got[0] != expected[0] {
		t.Errorf("among many prefixes: got %d, starting with %v", len(got), got[0])
	}
}
