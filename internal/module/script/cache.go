package script

import (
	"bytes"
	"container/list"
)

// Scripts from EVAL are evicted, least recently used first, past either
// of the first two limits. Those from SCRIPT LOAD stay, and are refused past the third.
const (
	maxRecentScripts = 500
	maxRecentBytes   = 64 << 20
	maxLoadedBytes   = 1 << 30

	shaLength = 40
)

// cachedScript is a compiled script.
type cachedScript struct {
	program
	source string
	size   int
	recent *list.Element // nil if it is pinned, as by SCRIPT LOAD
}

// cache finds scripts by their text too, so that EVAL computes no SHA-1.
type cache struct {
	bySHA, bySource          map[string]*cachedScript
	recent                   list.List
	recentBytes, loadedBytes int
	evicted                  int64
}

func (c *cache) findSHA(sha []byte) *cachedScript {
	if script := c.bySHA[string(sha)]; script != nil || len(sha) != shaLength {
		return script
	}
	return c.bySHA[string(bytes.ToLower(sha))]
}

func (c *cache) touch(script *cachedScript) {
	if script.recent != nil {
		c.recent.MoveToBack(script.recent)
	}
}

// add keeps a script as the most recent. It stays even if it is over the limit
// alone, since an EVALSHA may follow.
func (c *cache) add(script *cachedScript) {
	for n := c.recent.Len(); n >= maxRecentScripts || n > 0 && c.recentBytes+script.size > maxRecentBytes; n-- {
		oldest, _ := c.recent.Front().Value.(*cachedScript)
		c.removeFromRecent(oldest)
		delete(c.bySHA, oldest.name)
		delete(c.bySource, oldest.source)
		c.evicted++
	}
	c.index(script)
	script.recent = c.recent.PushBack(script)
	c.recentBytes += script.size
}

// pin keeps a script, new or not, until the cache is flushed.
func (c *cache) pin(script *cachedScript) (ok bool) {
	if script.recent == nil && c.bySHA[script.name] != nil {
		return true
	}
	if c.loadedBytes+script.size > maxLoadedBytes {
		return false
	}
	if script.recent != nil {
		c.removeFromRecent(script)
	}
	c.index(script)
	c.loadedBytes += script.size
	return true
}

func (c *cache) index(script *cachedScript) {
	if c.bySHA == nil {
		c.bySHA, c.bySource = map[string]*cachedScript{}, map[string]*cachedScript{}
	}
	c.bySHA[script.name], c.bySource[script.source] = script, script
}

func (c *cache) removeFromRecent(script *cachedScript) {
	c.recent.Remove(script.recent)
	c.recentBytes -= script.size
	script.recent = nil
}
