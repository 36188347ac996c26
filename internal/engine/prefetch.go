package engine

import (
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/value"
)

// A lookup is a chain of cache misses: bucket, record, and for a member of a
// large value more of the same. Taking each step some requests early hides them.
const (
	recordsAhead   = 16
	prefetchWindow = 16 // requests whose members are probed together
)

type prefetcher struct {
	objects [prefetchWindow]value.Prefetcher
	probes  [prefetchWindow]value.Probe
	keys    [256]prefetchedKey // by argument
}

// prefetchedKey is a key of a command that has many.
type prefetchedKey struct {
	run  uint64 // that of its Call
	hash uint64
	hint keyspace.Hint
}

// db guesses the database of a request. A wrong guess costs only time.
func (x *Executor) db(r *Request) *keyspace.DB { return x.engine.Keys.DB(r.client.DB) }

func (r *Request) keyed() bool {
	return r.command != nil && r.command.FirstKey|r.command.LikelyKey != 0
}

// hashOtherKeys has the batch prefetch a request's second and third key too.
func (e *Engine) hashOtherKeys(r *Request) {
	r.otherHashes = [len(r.otherHashes)]uint64{}
	cmd, n := r.command, 0
	for i := range cmd.Keys {
		s := &cmd.Keys[i]
		first, last, ok := s.Locate(r.Args)
		for ; ok && first <= last && n < len(r.otherHashes); first += s.Step {
			if first != cmd.FirstKey && (first != cmd.LikelyKey || cmd.FirstKey != 0) {
				r.otherHashes[n] = e.Keys.Hash(r.Args[first])
				n++
			}
		}
	}
}

// prefetchWholeRecords is the second step for a request that needs more than the start of
// one record.
func (x *Executor) prefetchWholeRecords(r *Request) {
	r.hint.PrefetchWholeRecord(r.hash)
	for i := 0; i < len(r.otherHashes) && r.otherHashes[i] != 0 && r.command.Flags&command.ManyKeys != 0; i++ {
		var h keyspace.Hint
		x.db(r).TableOf(r.otherHashes[i]).PrefetchHint(&h, r.otherHashes[i])
		h.PrefetchWholeRecord(r.otherHashes[i])
	}
}

// prefetch keeps the steps ahead of request i, which is about to run. Usually
// that is one step each for two later requests, whose misses then overlap with
// the work on this one.
func (x *Executor) prefetch(b *Batch, i int) {
	all, ahead := b.Requests, recordsAhead
	probing := i >= b.membersPrefetched && all[i].command != nil && all[i].command.Member != 0
	if probing {
		ahead = prefetchWindow
	} else if i+recordsAhead/2 < b.recordsPrefetched {
		return
	}
	j := max(b.bucketsPrefetched, i)
	for end := min(i+ahead+recordsAhead, len(all)); j < end; j++ {
		if r := &all[j]; r.keyed() {
			x.db(r).TableOf(r.hash).PrefetchHint(&r.hint, r.hash)
			x.engine.Effects.PrefetchLastChange(r.hash)
			for k := 0; r.command.Flags&command.ManyKeys != 0 && k < len(r.otherHashes) && r.otherHashes[k] != 0; k++ {
				x.db(r).TableOf(r.otherHashes[k]).PrefetchBucket(r.otherHashes[k])
			}
		}
	}
	b.bucketsPrefetched, j = j, max(b.recordsPrefetched, i)
	for end := min(i+ahead, len(all)); j < end; j++ {
		if r := &all[j]; r.command != nil && r.command.Flags&(command.WholeValues|command.ManyKeys) != 0 {
			x.prefetchWholeRecords(r)
		} else {
			r.hint.PrefetchRecord(r.hash)
		}
	}
	b.recordsPrefetched = j
	if probing {
		b.membersPrefetched = min(i+prefetchWindow, len(all))
		x.prefetchMembers(all[i:b.membersPrefetched])
	}
}

func (x *Executor) prefetchMembers(window []Request) {
	p, n := &x.prefetcher, 0
	var last *Request
	var object value.Prefetcher
	for i := range window {
		r := &window[i]
		if !r.keyed() || r.command.Member == 0 || r.command.Member >= len(r.Args) {
			continue
		}
		if last == nil || last.hash != r.hash || last.client.DB != r.client.DB {
			object, _ = x.db(r).ObjectOf(r.Args[r.command.FirstKey], r.hash, &r.hint).(value.Prefetcher)
		}
		last = r
		if object != nil {
			p.objects[n] = object
			p.probes[n].Args, p.probes[n].Member = r.Args, r.Args[r.command.Member]
			n++
		}
	}
	for step, more := 0, n > 0; more; step++ {
		more = false
		for i, object := range p.objects[:n] {
			if object == nil {
				continue
			}
			p.probes[i].Step = step
			if object.Prefetch(&p.probes[i]) {
				more = true
			} else {
				p.objects[i] = nil
			}
		}
	}
}

// prefetchKeys readies the first keys of a command that has many.
func (x *Executor) prefetchKeys(c *Call) {
	keys, db := x.prefetcher.keys[:min(len(c.Args), len(x.prefetcher.keys))], c.DB()
	for i := range c.Command.Keys {
		s := &c.Command.Keys[i]
		first, last, ok := s.Locate(c.Args)
		for ; ok && first <= last && first < len(keys); first += s.Step {
			k := &keys[first]
			k.run, k.hash = c.run, c.hashOf(first)
			db.TableOf(k.hash).PrefetchHint(&k.hint, k.hash)
		}
	}
	for i := range keys {
		if k := &keys[i]; k.run == c.run {
			k.hint.PrefetchRecord(k.hash)
		}
	}
}

// prefetchedKey returns what prefetchKeys has found for an argument, or nil.
func (c *Call) prefetchedKey(i int) *prefetchedKey {
	if keys := &c.executor.prefetcher.keys; i < len(keys) && keys[i].run == c.run {
		return &keys[i]
	}
	return nil
}
