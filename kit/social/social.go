// Package social keeps follows, feeds, likes, leaderboards, check-ins and daily
// actives.
//
// Each change is one atomic step that takes effect once, even if its reply is lost
// and it is sent again. Lists are paged by a cursor that names a position and not
// an offset, so a page neither skips nor repeats when the list changes.
package social

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redstart-db/redstart/kit"
)

// MaxPage is the maximum number of items that one call returns.
const MaxPage = 1000

// ErrCursor means that a cursor is not one that this kind of list returned.
var ErrCursor = errors.New("social: invalid cursor")

// A Page is part of a list.
type Page[T any] struct {
	Items []T
	// Next is the cursor of the following page, or empty if there is none. The first
	// page's cursor is empty too. A cursor is safe in a URL.
	Next string
}

// An Entry is a user in a list, and the server's time when they joined it.
type Entry struct {
	User string
	At   time.Time
}

func checkName(c *kit.Client, name string) error {
	if c == nil || name == "" {
		return errors.New("social: a client and a name are required")
	}
	return nil
}

func checkPage(n int) error {
	if n < 1 || n > MaxPage {
		return fmt.Errorf("social: asked for %d items; ask for 1 to %d", n, MaxPage)
	}
	return nil
}

// luaJoin adds a user to a sorted set unless they are in it. The score is the time in
// microseconds, raised above the last one if necessary, so scores are unique and in order of
// arrival, and one of them is a cursor.
const luaJoin = `
local function join(key, user)
	local t, last = redis.call('TIME'), redis.call('ZRANGE', key, -1, -1, 'WITHSCORES')[2]
	return redis.call('ZADD', key, 'NX', string.format('%.0f', math.max(t[1] * 1e6 + t[2], (last or 0) + 1)), user)
end
`

type direction bool

const (
	oldestFirst direction = false
	newestFirst direction = true
)

// listEntries pages through a set that luaJoin filled.
func listEntries(ctx context.Context, c *kit.Client, key string, order direction, cursor string, n int) (page Page[Entry], err error) {
	if err := checkPage(n); err != nil {
		return page, err
	}
	from, to := "-inf", "+inf"
	if order == newestFirst {
		from, to = to, from
	}
	if cursor != "" {
		if _, err := strconv.ParseUint(cursor, 10, 63); err != nil {
			return page, ErrCursor
		}
		from = "(" + cursor
	}
	read := c.B().Arbitrary("ZRANGE").Keys(key).Args(from, to, "BYSCORE", "LIMIT", "0", kit.Int(n+1), "WITHSCORES")
	if order == newestFirst {
		read = read.Args("REV")
	}
	found, err := c.Retry(ctx, read.Build()).AsZScores()
	if len(found) > n {
		found, page.Next = found[:n], kit.Int(int64(found[n-1].Score))
	}
	for _, f := range found {
		page.Items = append(page.Items, Entry{f.Member, time.UnixMicro(int64(f.Score))})
	}
	return page, err
}
