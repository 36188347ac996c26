package social_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/social"
	"github.com/redstart-db/redstart/test/kittest"
)

func TestMain(m *testing.M) { kittest.Main(m, nil) }

// newGraph makes follows that are written "ann>bob".
func newGraph(t *testing.T, c *kit.Client, edges string) *social.Follows {
	f := kittest.Must(social.NewFollows(c, "site"))
	for edge := range strings.FieldsSeq(edges) {
		user, other, _ := strings.Cut(edge, ">")
		kittest.Must(f.Follow(t.Context(), user, other))
	}
	return f
}

func users(page social.Page[social.Entry], err error) (names []string) {
	for _, e := range kittest.Must(page, err).Items {
		names = append(names, e.User)
	}
	return names
}

func TestMutualCommonAndSuggested(t *testing.T) {
	f, ctx := newGraph(t, kittest.New(t).Client(), "ann>b:b ann>{cy} b:b>ann b:b>{cy} b:b>ed b:b>di {cy}>ed {cy}>ann"), t.Context()
	kittest.Equal(t, kittest.Must(f.Mutual(ctx, "ann")), []string{"b:b", "{cy}"})
	kittest.Equal(t, kittest.Must(f.Common(ctx, "b:b", "{cy}")), []string{"ann", "ed"})
	kittest.Equal(t, kittest.Must(f.Suggest(ctx, "ann", 9)), []social.Suggestion{{"ed", 2}, {"di", 1}})
	kittest.Equal(t, kittest.Must(f.Suggest(ctx, "ann", 1)), []social.Suggestion{{"ed", 2}})
	kittest.Equal(t, len(kittest.Must(f.Suggest(ctx, "nobody", 9))), 0)
	follows, followed, err := f.Relation(ctx, "ed", "b:b")
	kittest.Equal(t, []any{follows, followed, err}, []any{false, true, nil})
}

func TestUnfollowChangesBothLists(t *testing.T) {
	f, ctx := newGraph(t, kittest.New(t).Client(), "ann>bob cy>bob ann>cy ann>bob"), t.Context()
	kittest.Equal(t, users(f.Following(ctx, "ann", "", 9)), []string{"cy", "bob"})
	kittest.Equal(t, kittest.Must(f.Unfollow(ctx, "ann", "bob")), true)
	kittest.Equal(t, kittest.Must(f.Unfollow(ctx, "ann", "bob")), false)
	kittest.Equal(t, users(f.Following(ctx, "ann", "", 9)), []string{"cy"})
	kittest.Equal(t, users(f.Followers(ctx, "bob", "", 9)), []string{"cy"})
}

func TestLikesOfOneInstantKeepTheirOrderAcrossPages(t *testing.T) {
	l, ctx := kittest.Must(social.NewLikes(kittest.New(t).Client(), "posts")), t.Context()
	for i, user := range []string{"z", "a", "m", "b", "y", "z"} {
		kittest.Equal(t, kittest.Must(l.Like(ctx, "1", user)), i < 5)
	}
	first, err := l.Earliest(ctx, "1", "", 2)
	kittest.Equal(t, users(first, err), []string{"z", "a"})
	kittest.Must(l.Unlike(ctx, "1", "a")) // the very one that the cursor names
	rest, err := l.Earliest(ctx, "1", first.Next, 3)
	kittest.Equal(t, users(rest, err), []string{"m", "b", "y"})
	kittest.Equal(t, rest.Next, "")

	latest := kittest.Must(l.Latest(ctx, "1", "", 1))
	kittest.Must(l.Like(ctx, "1", "new"))
	kittest.Equal(t, users(l.Latest(ctx, "1", latest.Next, 9)), []string{"b", "m", "z"})
	kittest.Equal(t, kittest.Must(l.Tally(ctx, "m", "1", "2")), []social.Tally{{5, true}, {0, false}})
	if age := time.Since(latest.Items[0].At); age.Abs() > time.Hour {
		t.Errorf("a like is %v old", age)
	}
}

func TestLostReplyGivesTheFirstAnswerAndAnOutageAnError(t *testing.T) {
	c, network := kittest.New(t).FaultyClient()
	f, now := newGraph(t, c, ""), time.Now()
	likes, board := kittest.Must(social.NewLikes(c, "n")), kittest.Must(social.NewLeaderboard(c, "n", social.LeaderboardOptions{}))
	checkIns := kittest.Must(social.NewCheckIns(c, "n", social.CheckInOptions{}))
	changes := []func(context.Context) (bool, error){
		func(ctx context.Context) (bool, error) { return f.Follow(ctx, "ann", "bob") },
		func(ctx context.Context) (bool, error) { return f.Unfollow(ctx, "ann", "bob") },
		func(ctx context.Context) (bool, error) { return likes.Like(ctx, "1", "ann") },
		func(ctx context.Context) (bool, error) { return checkIns.CheckIn(ctx, "ann", now) },
		func(ctx context.Context) (bool, error) {
			err := board.Add(ctx, "ann", now, 5)
			return err == nil && kittest.Must(board.Standing(ctx, social.Day, now, "ann")).Score == 5, err
		},
	}
	for i, change := range changes {
		network.LoseReply("EVAL")
		kittest.Equal(t, kittest.Must(change(t.Context())), true)
		kittest.Equal(t, network.LostReplies(), i+1)
	}
	network.Down()
	for _, change := range changes {
		_, err := change(kittest.ShortContext(t))
		kittest.ErrorIs(t, err, context.DeadlineExceeded)
	}
}

func TestInvalidInputIsRefused(t *testing.T) {
	c, ctx, now := kittest.New(t).Client(), t.Context(), time.Now()
	f := newGraph(t, c, "")
	feed, actives := kittest.Must(social.NewFeed(f, social.FeedOptions{})), kittest.Must(social.NewActives(c, "n", social.ActivesOptions{}))
	board := kittest.Must(social.NewLeaderboard(c, "n", social.LeaderboardOptions{Periods: []social.Period{social.Week}}))
	failure := func(_ any, err error) error { return err }
	kittest.ErrorIs(t, failure(f.Follow(ctx, "ann", "ann")), social.ErrSelf)
	for _, cursor := range []string{"+inf", "-1", "!", "AAAA", strings.Repeat("Z", 100)} {
		kittest.ErrorIs(t, failure(f.Followers(ctx, "ann", cursor, 1)), social.ErrCursor)
		kittest.ErrorIs(t, failure(feed.Read(ctx, "ann", cursor, 1)), social.ErrCursor)
	}
	if i := slices.Index([]error{
		failure(social.NewLikes(c, "")),
		failure(social.NewFeed(nil, social.FeedOptions{})),
		failure(social.NewFeed(f, social.FeedOptions{Keep: -1})),
		failure(social.NewFeed(f, social.FeedOptions{FanOut: 10_001})),
		failure(social.NewLeaderboard(c, "n", social.LeaderboardOptions{Periods: []social.Period{"hour"}})),
		failure(social.NewActives(c, "n", social.ActivesOptions{Keep: -1})),
		failure(social.NewActives(c, "n", social.ActivesOptions{Users: 1<<32 + 1})),
		failure(f.Following(ctx, "ann", "", 0)),
		failure(feed.Read(ctx, "ann", "", social.MaxPage+1)),
		feed.Publish(ctx, social.Post{ID: "1", Author: "ann"}),
		feed.Publish(ctx, social.Post{ID: strings.Repeat("x", 256), Author: "ann", At: now}),
		failure(board.Top(ctx, social.Day, now, 0, 1)),
		failure(board.Top(ctx, social.Week, now, -1, 1)),
		failure(actives.Mark(ctx, -1, now)),
		failure(actives.Mark(ctx, 1<<27, now)),
		failure(actives.Count(ctx, time.Time{}, now)),
	}, nil); i >= 0 {
		t.Errorf("call %d was accepted", i)
	}
}
