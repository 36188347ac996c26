package admin

import (
	"slices"
	"time"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/stats"
)

// Key statistics are always on, and have two sources. The commands that the profiler samples
// give the hot keys, and the sizes of written keys. A slow scan of every database gives the
// other big keys, and the prefixes. A request for either of those starts a fast scan, and the
// next one waits fastScanIdleRatio times its duration, which bounds the share of time spent
// scanning.
const (
	slowScanBatch     = 256 // keys at each tick
	slowScanInterval  = 10 * time.Second
	fastScanBatch     = 512
	fastScanPause     = 500 * time.Microsecond
	fastScanIdleRatio = 10
	keysPerSample     = 8
	maxRetainedArgs   = 1024
)

type keyStats struct {
	hot stats.HotKeys
	big stats.BigKeys

	keyScan, finished keyScan
	scanning, fast    bool
	// end is when the last scan ended, and nextFastScan when a fast one may begin, by the clock's Elapsed.
	end, nextFastScan time.Duration

	args []command.KeyArg // scratch, as is key
	key  keyspace.Key
}

// keyScan is one pass over all the keys.
type keyScan struct {
	start    time.Duration
	db       int
	cursor   uint64
	prefixes stats.Prefixes
}

// sampleKeys counts a script or transaction as the commands that it runs.
func (s *Service) sampleKeys(c *engine.Call, calls int64) {
	cmd, v := c.Command, &s.keyStats
	if len(cmd.Keys) == 0 || cmd.Flags&command.Nests != 0 {
		return
	}
	weight, writes := v.hot.Sample(calls), cmd.Flags&command.Write != 0
	if weight == 0 && (!writes || !c.IsLarge()) {
		return
	}
	v.args, _ = cmd.KeysIn(c.Args, v.args[:0])
	stride := (len(v.args) + keysPerSample - 1) / keysPerSample
	for i := int(c.Engine.Stats.Cycles % int64(max(stride, 1))); i < len(v.args); i += stride {
		if v.args[i].Flags&command.NotKey != 0 {
			continue
		}
		name := c.Args[v.args[i].Index]
		if weight > 0 {
			v.hot.Add(c.Client.DB, name, weight*int64(stride))
		}
		if writes && c.Engine.Keys.DB(c.Client.DB).Peek(&v.key, name) {
			v.big.Offer(c.Client.DB, name, v.key.Type().Name, v.key.Memory())
		}
	}
	if cap(v.args) > maxRetainedArgs {
		v.args = nil
	}
}

// advanceKeyStats runs at every tick.
func (s *Service) advanceKeyStats(now time.Duration) {
	v := &s.keyStats
	v.hot.Advance(now - s.started)
	if !v.scanning && now-v.end >= slowScanInterval {
		s.beginScan()
	}
	if v.scanning && !v.fast {
		s.stepScan(slowScanBatch)
	}
}

func (s *Service) beginScan() {
	v := &s.keyStats
	v.keyScan, v.scanning = keyScan{start: s.engine.Clock.Elapsed()}, true
	// A truncated name cannot be looked up, so the scan has to find it again.
	v.big.Refresh(func(k *stats.BigKey) bool { return !k.IsTruncated() && s.refreshSize(k) })
}

func (s *Service) refreshSize(k *stats.BigKey) bool {
	key := &s.keyStats.key
	if !s.engine.Keys.DB(k.DB).Peek(key, []byte(k.Name)) {
		return false
	}
	k.Type, k.Bytes = key.Type().Name, key.Memory()
	return true
}

// stepScan visits about n keys.
func (s *Service) stepScan(n int) {
	v, keys := &s.keyStats, s.engine.Keys
	w := &v.keyScan
	for ; w.db < keys.Databases(); w.db++ {
		db := keys.DB(w.db)
		if n <= 0 {
			return
		}
		w.cursor = db.Scan(w.cursor, n, func(k *keyspace.Key) {
			size := k.Memory()
			w.prefixes.Add(k.Name, size)
			v.big.Offer(w.db, k.Name, k.Type().Name, size)
		})
		if w.cursor != 0 {
			return
		}
		n -= min(db.Len(), n)
	}
	v.end = s.engine.Clock.Elapsed()
	if v.fast {
		v.nextFastScan = v.end + fastScanIdleRatio*(v.end-w.start)
	}
	v.finished, v.keyScan, v.scanning, v.fast = *w, keyScan{}, false, false
}

// startFastScan begins a fast scan if one is due. With few keys it completes before returning.
func (s *Service) startFastScan() {
	v := &s.keyStats
	if v.fast || s.engine.Clock.Elapsed() < v.nextFastScan {
		return
	}
	s.beginScan()
	v.fast = true
	s.stepScan(fastScanBatch)
	if !v.fast {
		return
	}
	go func() {
		for more := true; more; {
			time.Sleep(fastScanPause)
			more = false
			_ = s.engine.Do(func() { // an error means that the server has stopped
				s.stepScan(fastScanBatch)
				more = v.fast
			})
		}
	}()
}

// Viewer is a user who requests key names with a command. It sees only the keys
// that it may read. The zero value sees all.
type Viewer struct {
	User    *acl.User
	Command *engine.Command
}

// CanSee reports whether the viewer may see a key, or all the keys with a prefix.
func (v Viewer) CanSee(name string, isPrefix bool) bool {
	return v.User == nil || v.User.CanRevealKey(v.Command.ID, name, isPrefix)
}

func firstVisible[T any](list []T, n int, visible func(T) bool) []T {
	list = slices.DeleteFunc(list, func(item T) bool { return !visible(item) })
	return list[:min(n, len(list))]
}

// HotKeys returns up to n of the most used keys. The caller holds the lock.
func (s *Service) HotKeys(viewer Viewer, n int) []stats.HotKey {
	return firstVisible(s.keyStats.hot.List(), n, func(k stats.HotKey) bool { return viewer.CanSee(k.Name, k.IsTruncated()) })
}

// BigKeys returns up to n of the largest keys known, as they are now. The caller
// holds the lock.
func (s *Service) BigKeys(viewer Viewer, n int) []stats.BigKey {
	s.startFastScan()
	list := s.keyStats.big.Refresh(func(k *stats.BigKey) bool { return k.IsTruncated() || s.refreshSize(k) })
	return firstVisible(list, n, func(k stats.BigKey) bool { return viewer.CanSee(k.Name, k.IsTruncated()) })
}

// PrefixReport is memory by prefix, from one scan.
type PrefixReport struct {
	Prefixes []stats.Prefix
	// Complete is false if the scan is still in progress. Age is the time since it began.
	Complete bool
	Age      time.Duration
}

// Prefixes returns up to n of the prefixes that take the most memory. The caller
// holds the lock.
func (s *Service) Prefixes(viewer Viewer, n int) PrefixReport {
	s.startFastScan()
	v := &s.keyStats
	w := &v.finished
	if v.keyScan.prefixes.Keys > w.prefixes.Keys {
		w = &v.keyScan
	}
	return PrefixReport{
		Prefixes: firstVisible(w.prefixes.List(), n, func(p stats.Prefix) bool { return viewer.CanSee(p.Name, true) }),
		Complete: w == &v.finished, Age: s.engine.Clock.Elapsed() - w.start,
	}
}
