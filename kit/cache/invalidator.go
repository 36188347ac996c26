package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart/kit"
)

// remoteCache names the keys of one cache on the server.
type remoteCache struct {
	client *kit.Client
	name   string
}

func (e remoteCache) check() error {
	if e.client == nil || e.name == "" || strings.ContainsAny(e.name, ":{}") {
		return fmt.Errorf("cache %q: it needs a client, and a name with no colon or brace", e.name)
	}
	return nil
}

// keysOf returns a key's hash and its lease.
func (e remoteCache) keysOf(text string) []string {
	return []string{e.client.Key("cache:"+e.name, text), e.client.Key("cache-load:"+e.name, text)}
}

// An Invalidator drops a cache's keys from a program that never reads them, and so
// has no loader for New.
type Invalidator[K Key] struct {
	remoteCache
	filter *Filter[K]
}

// NewInvalidator returns one for the cache of that name. The filter is the cache's
// own, or nil if it has none.
func NewInvalidator[K Key](client *kit.Client, name string, filter *Filter[K]) (*Invalidator[K], error) {
	e := remoteCache{client, name}
	if err := e.check(); err != nil {
		return nil, err
	}
	return &Invalidator[K]{e, filter}, nil
}

// invalidateScript takes hashes and their leases in turn, and the publish command.
var invalidateScript = kit.NewScript(`
for i = 1, #KEYS, 2 do
	redis.call('UNLINK', KEYS[i])
	if redis.call('DEL', KEYS[i + 1]) == 1 then redis.call(ARGV[1], KEYS[i + 1], '') end
end
return 1`)

// Invalidate drops keys, prevents their in-progress loads from storing, and adds them to the filter.
func (v *Invalidator[K]) Invalidate(ctx context.Context, keys ...K) error {
	var filterErr error
	if v.filter != nil {
		// The filter comes first, or a Get in between would keep the key as not found.
		filterErr = v.filter.Add(ctx, keys...)
	}
	keysPerScript, args := batchSize, []string{v.client.PublishCommand()}
	if v.client.Redis().Mode() == rueidis.ClientModeCluster {
		keysPerScript = 1
	}
	for batch := range slices.Chunk(keys, 16*batchSize) {
		var steps []rueidis.LuaExec
		for group := range slices.Chunk(batch, keysPerScript) {
			step := rueidis.LuaExec{Keys: make([]string, 0, 2*len(group)), Args: args}
			for _, key := range group {
				step.Keys = append(step.Keys, v.keysOf(keyText(key))...)
			}
			steps = append(steps, step)
		}
		if err := firstError(v.client.RunAll(ctx, invalidateScript, steps...)); err != nil {
			return errors.Join(filterErr, err)
		}
	}
	return filterErr
}

// Prefixes returns the key prefix of the cache's leases, and then that of its values. To drop a
// whole cache, scan for each in that order and invalidate the kit.Name of what is found: a load
// that ends during the first scan leaves a value for the second.
func (v *Invalidator[K]) Prefixes() []string {
	keys := v.keysOf("")
	hash, _, _ := strings.Cut(keys[0], "{")
	lease, _, _ := strings.Cut(keys[1], "{")
	return []string{lease, hash}
}
