package social_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/social"
	"github.com/redstart-db/redstart/test/kittest"
)

func post(id, author string, ms int) social.Post {
	return social.Post{ID: id, Author: author, At: time.UnixMilli(int64(ms))}
}

func ids(page social.Page[social.Post], err error) (all []string) {
	for _, p := range kittest.Must(page, err).Items {
		all = append(all, p.ID)
	}
	return all
}

// Most posts share a time. Authors cross the FanOut limit as they gain followers,
// and posts come and go between one page and the next.
func TestScrollingNeitherSkipsNorRepeats(t *testing.T) {
	f, ctx := newGraph(t, kittest.New(t).Client(), "me>a me>b: me>{c} x>a x>stranger"), t.Context()
	feed := kittest.Must(social.NewFeed(f, social.FeedOptions{FanOut: 2}))
	random, authors := rand.New(rand.NewPCG(3, 4)), []string{"a", "b:", "{c}", "stranger"}
	var expected []social.Post
	for i := range 150 {
		if i == 75 {
			kittest.Must(f.Follow(ctx, "y", "a"))
		}
		p := post(kit.Int(i), authors[random.IntN(4)], random.IntN(3))
		kittest.Check(t, feed.Publish(ctx, p))
		if random.IntN(4) == 0 {
			kittest.Check(t, feed.Remove(ctx, p))
		} else if p.Author != "stranger" {
			expected = append(expected, p)
		}
	}

	var got []social.Post
	for cursor := ""; ; {
		n := 1 + random.IntN(7)
		page := kittest.Must(feed.Read(ctx, "me", cursor, n))
		got = append(got, page.Items...)
		if cursor = page.Next; cursor == "" {
			break
		}
		kittest.Equal(t, len(page.Items), n)
		kittest.Check(t, feed.Remove(ctx, got[len(got)-1]))
		kittest.Check(t, feed.Publish(ctx, post("new"+kit.Int(len(got)), authors[random.IntN(3)], 9)))
	}
	if !slices.IsSortedFunc(got, func(a, b social.Post) int { return b.At.Compare(a.At) }) {
		t.Errorf("not newest first: %v", got)
	}
	byID := func(a, b social.Post) int { return cmp.Compare(a.ID, b.ID) }
	kittest.Equal(t, slices.SortedFunc(slices.Values(got), byID), slices.SortedFunc(slices.Values(expected), byID))
}

func TestFeedFollowsTheGraph(t *testing.T) {
	f, ctx := newGraph(t, kittest.New(t).Client(), "me>ann me>star x>star"), t.Context()
	feed := kittest.Must(social.NewFeed(f, social.FeedOptions{FanOut: 1}))
	for i, author := range []string{"ann", "bob", "star", "ann"} {
		kittest.Check(t, feed.Publish(ctx, post(kit.Int(i), author, i)))
		kittest.Check(t, feed.Publish(ctx, post(kit.Int(i), author, i)))
	}
	kittest.Must(f.Follow(ctx, "me", "bob"))
	kittest.Equal(t, ids(feed.Read(ctx, "me", "", 9)), strings.Fields("3 2 0"))
	kittest.Check(t, feed.Backfill(ctx, "me", "bob"))
	kittest.Check(t, feed.Backfill(ctx, "me", "star"))
	kittest.Equal(t, ids(feed.Read(ctx, "me", "", 9)), strings.Fields("3 2 1 0"))
	kittest.Must(f.Unfollow(ctx, "me", "ann"))
	kittest.Must(f.Unfollow(ctx, "me", "star"))
	kittest.Equal(t, ids(feed.Read(ctx, "me", "", 1)), []string{"1"})
}

func TestFollowingThroughTheFeedBringsEarlierPosts(t *testing.T) {
	f, ctx := newGraph(t, kittest.New(t).Client(), "x>ann"), t.Context()
	feed := kittest.Must(social.NewFeed(f, social.FeedOptions{}))
	kittest.Check(t, feed.Publish(ctx, post("1", "ann", 1)))
	kittest.Must(f.Follow(ctx, "halfway", "ann"))
	for user, added := range map[string]bool{"me": true, "halfway": false} {
		kittest.Equal(t, kittest.Must(feed.Follow(ctx, user, "ann")), added)
		kittest.Equal(t, ids(feed.Read(ctx, user, "", 9)), []string{"1"})
	}
	_, err := feed.Follow(ctx, "ann", "ann")
	kittest.ErrorIs(t, err, social.ErrSelf)
}

func TestOnlyTheLatestPostsAreKept(t *testing.T) {
	f, ctx := newGraph(t, kittest.New(t).Client(), "me>ann me>bob"), t.Context()
	feed := kittest.Must(social.NewFeed(f, social.FeedOptions{Keep: 2}))
	for i, author := range []string{"ann", "ann", "ann", "bob"} {
		kittest.Check(t, feed.Publish(ctx, post(kit.Int(i), author, i)))
	}
	kittest.Equal(t, ids(feed.Read(ctx, "me", "", 9)), []string{"3", "2"})
	first := kittest.Must(feed.Timeline(ctx, "ann", "", 1))
	kittest.Equal(t, ids(feed.Timeline(ctx, "ann", first.Next, 9)), []string{"1"})
}
