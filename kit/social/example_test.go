package social_test

import (
	"context"
	"fmt"
	"time"

	"github.com/redstart-db/redstart/kit/social"
	"github.com/redstart-db/redstart/test/kittest"
)

func ExampleFollows() {
	client, done := kittest.Example()
	defer done()
	ctx := context.Background()

	follows := kittest.Must(social.NewFollows(client, "site"))
	for _, pair := range [][2]string{{"ann", "bob"}, {"bob", "ann"}, {"bob", "cy"}, {"di", "bob"}} {
		kittest.Must(follows.Follow(ctx, pair[0], pair[1]))
	}
	fmt.Println(follows.Mutual(ctx, "bob"))
	fmt.Println(follows.Common(ctx, "ann", "di"))
	fmt.Println(follows.Suggest(ctx, "ann", 10))
	fmt.Println(kittest.Must(follows.Followers(ctx, "bob", "", 10)).Items[0].User)
	fmt.Println(kittest.Must(follows.Following(ctx, "bob", "", 10)).Items[0].User)

	kittest.Must(follows.Unfollow(ctx, "ann", "bob"))
	fmt.Println(follows.Relation(ctx, "ann", "bob"))
	fmt.Println(follows.Counts(ctx, "bob"))
	// Output:
	// [ann] <nil>
	// [bob] <nil>
	// [{cy 1}] <nil>
	// di
	// cy
	// false true <nil>
	// 2 1 <nil>
}

func ExampleFeed() {
	client, done := kittest.Example()
	defer done()
	ctx, now := context.Background(), time.Now()

	follows := kittest.Must(social.NewFollows(client, "site"))
	feed := kittest.Must(social.NewFeed(follows, social.FeedOptions{}))
	for _, id := range []string{"1", "2", "3", "4"} {
		if err := feed.Publish(ctx, social.Post{ID: id, Author: "bob", At: now}); err != nil {
			panic(err)
		}
	}
	latest := kittest.Must(feed.Timeline(ctx, "bob", "", 1)).Items[0]
	kittest.Must(follows.Follow(ctx, "ann", "bob"))
	fmt.Println(feed.Backfill(ctx, "ann", "bob"), feed.Remove(ctx, latest))

	for cursor, more := "", true; more; {
		page := kittest.Must(feed.Read(ctx, "ann", cursor, 2))
		for _, post := range page.Items {
			fmt.Println(post.ID)
		}
		cursor, more = page.Next, page.Next != ""
	}
	// Output:
	// <nil> <nil>
	// 3
	// 2
	// 1
}

func ExampleLikes() {
	client, done := kittest.Example()
	defer done()
	ctx := context.Background()

	likes := kittest.Must(social.NewLikes(client, "posts"))
	for _, user := range []string{"cy", "ann", "bob"} {
		kittest.Must(likes.Like(ctx, "17", user))
	}
	kittest.Must(likes.Unlike(ctx, "17", "bob"))
	fmt.Println(likes.Tally(ctx, "ann", "17", "18"))
	fmt.Println(kittest.Must(likes.Earliest(ctx, "17", "", 5)).Items[0].User)
	fmt.Println(kittest.Must(likes.Latest(ctx, "17", "", 5)).Items[0].User)
	// Output:
	// [{2 true} {0 false}] <nil>
	// cy
	// ann
}

func ExampleLeaderboard() {
	client, done := kittest.Example()
	defer done()
	ctx, now := context.Background(), time.Now()

	board := kittest.Must(social.NewLeaderboard(client, "steps", social.LeaderboardOptions{}))
	fmt.Println(board.Add(ctx, "ann", now, 900), board.Add(ctx, "bob", now, 700), board.Add(ctx, "bob", now.AddDate(0, 0, -40), 500))
	fmt.Println(board.Top(ctx, social.Week, now, 0, 10))
	fmt.Println(board.Standing(ctx, social.AllTime, now, "bob"))
	// Output:
	// <nil> <nil> <nil>
	// [{ann 900 1} {bob 700 2}] <nil>
	// {bob 1200 1} <nil>
}

func ExampleCheckIns() {
	client, done := kittest.Example()
	defer done()
	ctx, now := context.Background(), time.Now().UTC()

	checkIns := kittest.Must(social.NewCheckIns(client, "app", social.CheckInOptions{}))
	kittest.Must(checkIns.CheckIn(ctx, "ann", now.AddDate(0, 0, -1)))
	kittest.Must(checkIns.CheckIn(ctx, "ann", now))
	fmt.Println(checkIns.Streak(ctx, "ann", now))
	fmt.Println(checkIns.Days(ctx, "ann", now.AddDate(0, 0, -2), now))
	// Output:
	// 2 <nil>
	// [false true true] <nil>
}

func ExampleActives() {
	client, done := kittest.Example()
	defer done()
	ctx, now := context.Background(), time.Now().UTC()
	weekAgo := now.AddDate(0, 0, -7)

	actives := kittest.Must(social.NewActives(client, "app", social.ActivesOptions{}))
	kittest.Must(actives.Mark(ctx, 1, weekAgo))
	kittest.Must(actives.Mark(ctx, 2, weekAgo))
	kittest.Must(actives.Mark(ctx, 2, now))
	kittest.Must(actives.Mark(ctx, 3, now))
	fmt.Println(actives.Count(ctx, weekAgo, now))
	fmt.Println(actives.Retention(ctx, weekAgo, now))
	// Output:
	// 3 <nil>
	// 2 1 <nil>
}
