package cache

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/redis/rueidis"
	"github.com/zeebo/xxh3"

	"github.com/redstart-db/redstart/kit"
)

// Fill sets one bit as it begins and one as it ends. A bitmap that lacks either is
// incomplete, having been evicted or never filled, and lets every key pass.
const (
	begunBit = iota
	filledBit
	firstBit
)

// A Filter is a Bloom filter of the keys that exist, in a bitmap that all processes share. It
// has false positives, but no false negatives. It needs no server module, and is safe for
// concurrent use.
type Filter[K Key] struct {
	client *kit.Client
	key    string
	bits   uint64
	hashes int
}

// NewFilter returns a filter whose false positive rate is falsePositives once capacity keys are
// added. It passes every key until Fill has run. Another size makes another filter.
func NewFilter[K Key](client *kit.Client, name string, capacity int, falsePositives float64) (*Filter[K], error) {
	if client == nil || name == "" {
		return nil, errors.New("cache: a Filter needs a client and a name")
	}
	if inRange := falsePositives >= 1e-9 && falsePositives <= 0.5; capacity < 1 || !inRange {
		return nil, fmt.Errorf("cache: filter %q needs a positive capacity, and a false positive rate from 1e-9 to 0.5", name)
	}
	hashes := -math.Log2(falsePositives)
	bits := math.Ceil(float64(capacity) * hashes / math.Ln2)
	if bits+firstBit > 1<<32 {
		return nil, fmt.Errorf("cache: filter %q would be over the 512 MB that a string can hold", name)
	}
	f := &Filter[K]{client: client, bits: uint64(bits), hashes: int(math.Round(hashes))}
	f.key = client.Key("filter", name, kit.Int(int64(bits)), kit.Int(f.hashes))
	return f, nil
}

// Fill adds every key that exists, and then turns the filter on.
func (f *Filter[K]) Fill(ctx context.Context, keys iter.Seq[K]) error {
	if err := f.client.Run(ctx, beginFill, []string{f.key}).Error(); err != nil {
		return err
	}
	if err := inBatches(keys, func(batch []K) error { return f.Add(ctx, batch...) }); err != nil {
		return err
	}
	return f.client.Retry(ctx, f.client.B().Setbit().Key(f.key).Offset(filledBit).Value(1).Build()).Error()
}

// beginFill clears the end mark of a fill whose beginning was evicted.
var beginFill = kit.NewScript(fmt.Sprintf(`
if redis.call('SETBIT', KEYS[1], %d, 1) == 0 then redis.call('SETBIT', KEYS[1], %d, 0) end
return 1`, begunBit, filledBit))

// Add adds keys. A Cache does so itself in Invalidate and Update.
func (f *Filter[K]) Add(ctx context.Context, keys ...K) error {
	for batch := range slices.Chunk(keys, batchSize) {
		var args []string
		for bit := range f.positions(batch) {
			args = append(args, "SET", "u1", kit.Int(bit), "1")
		}
		if err := f.bitfield(ctx, args).Error(); err != nil {
			return err
		}
	}
	return nil
}

// MayContain reports for each key whether it may have been added.
func (f *Filter[K]) MayContain(ctx context.Context, keys ...K) ([]bool, error) {
	passes := make([]bool, 0, len(keys))
	for batch := range slices.Chunk(keys, batchSize) {
		args := []string{"GET", "u1", kit.Int(begunBit), "GET", "u1", kit.Int(filledBit)}
		for bit := range f.positions(batch) {
			args = append(args, "GET", "u1", kit.Int(bit))
		}
		bits, err := f.bitfield(ctx, args).AsIntSlice()
		if err != nil {
			return nil, err
		}
		incomplete := slices.Contains(bits[:firstBit], 0)
		for keyBits := range slices.Chunk(bits[firstBit:], f.hashes) {
			passes = append(passes, incomplete || !slices.Contains(keyBits, 0))
		}
	}
	return passes, nil
}

func (f *Filter[K]) bitfield(ctx context.Context, args []string) rueidis.RedisResult {
	return f.client.Retry(ctx, f.client.B().Arbitrary("BITFIELD").Keys(f.key).Args(args...).Build())
}

// positions yields the bits of each key in turn, by double hashing.
func (f *Filter[K]) positions(keys []K) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for _, key := range keys {
			h := xxh3.HashString128(keyText(key))
			for i := range uint64(f.hashes) {
				if !yield(int64(firstBit + (h.Lo+i*h.Hi)%f.bits)) {
					return
				}
			}
		}
	}
}
