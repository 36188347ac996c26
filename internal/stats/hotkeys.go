package stats

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// MaxName bounds the name of a key in a list. A longer one is truncated to this.
	MaxName = maxKeyLen - 2

	hotWindow        = 10 * time.Second
	hotCapacity      = 512
	samplesPerSecond = 1000
	// A key seen fewer times than this may have been sampled by chance.
	minSamples = 3
)

// KeyName is a key in a database.
type KeyName struct {
	DB   int
	Name string
}

// IsTruncated reports whether the name may have been truncated.
func (k KeyName) IsTruncated() bool { return len(k.Name) == MaxName }

func (k KeyName) compare(other KeyName) int {
	return cmp.Or(cmp.Compare(k.DB, other.DB), cmp.Compare(k.Name, other.Name))
}

// HotKey is a key and how often it is used.
type HotKey struct {
	KeyName
	PerSecond float64
}

// HotKeys estimates which keys were used most in the last 10 to 20 seconds. It samples
// commands at about samplesPerSecond, so its cost does not grow with the load. The zero value
// is ready, once Advance has given it the time.
type HotKeys struct {
	current, previous hotPeriod
	now               time.Duration
	callCount         int64 // calls since the last Advance
	callsPerSample    int64 // calls for each sample
	random            rand.PCG
	name              []byte
}

type hotPeriod struct {
	start time.Duration
	keys  *TopKeys // nil until there is one
}

// Advance sets the time. It is to be called several times a second.
func (h *HotKeys) Advance(now time.Duration) {
	if now <= h.now {
		return
	}
	h.callsPerSample = int64(float64(h.callCount) / (now - h.now).Seconds() / samplesPerSecond)
	h.now, h.callCount = now, 0
	switch age := now - h.current.start; {
	case age >= 2*hotWindow:
		h.previous, h.current = hotPeriod{start: now}, hotPeriod{start: now}
	case age >= hotWindow:
		h.previous, h.current = h.current, hotPeriod{start: now}
	}
}

// Sample decides whether to sample a command that represents the given number of calls. It
// returns the weight to give its keys in Add, or zero if it is not sampled.
func (h *HotKeys) Sample(calls int64) int64 {
	h.callCount += calls
	if calls >= h.callsPerSample {
		return calls
	}
	if int64(h.random.Uint64()%uint64(h.callsPerSample)) < calls {
		return h.callsPerSample
	}
	return 0
}

// Add counts uses of a key.
func (h *HotKeys) Add(db int, name []byte, weight int64) {
	if h.current.keys == nil {
		h.current.keys = NewTopKeys(hotCapacity)
	}
	h.name = append(binary.BigEndian.AppendUint16(h.name[:0], uint16(db)), name[:min(len(name), MaxName)]...)
	h.current.keys.Add(h.name, weight)
}

// List returns the keys with at least minSamples samples, hottest first.
func (h *HotKeys) List() []HotKey {
	weights, samples := map[string]int64{}, map[string]int64{}
	for _, period := range []hotPeriod{h.previous, h.current} {
		if period.keys == nil {
			continue
		}
		for _, k := range period.keys.Top(hotCapacity) {
			weights[k.Key] += k.Weight
			samples[k.Key] += period.keys.addCount(k.Key)
		}
	}
	var list []HotKey
	seconds := max(h.now-h.previous.start, time.Second).Seconds()
	for key, weight := range weights {
		if samples[key] >= minSamples {
			list = append(list, HotKey{KeyName{int(key[0])<<8 | int(key[1]), key[2:]}, float64(weight) / seconds})
		}
	}
	slices.SortFunc(list, func(a, b HotKey) int {
		return cmp.Or(cmp.Compare(b.PerSecond, a.PerSecond), a.compare(b.KeyName))
	})
	return list
}
