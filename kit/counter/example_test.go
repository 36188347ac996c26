package counter_test

import (
	"context"
	"fmt"
	"time"

	"github.com/redstart-db/redstart/kit/counter"
	"github.com/redstart-db/redstart/test/kittest"
)

func ExampleCounters() {
	client, done := kittest.Example()
	defer done()
	ctx := context.Background()

	posts := kittest.Must(counter.New(client, "posts"))
	fmt.Println(posts.Add(ctx, "17", "views", 3))
	fmt.Println(posts.Get(ctx, "17"))
	fmt.Println(posts.GetAll(ctx, "17", "18"))
	fmt.Println(posts.Delete(ctx, "17"))
	// Output:
	// 3 <nil>
	// map[views:3] <nil>
	// [map[views:3] map[]] <nil>
	// <nil>
}

func ExampleDaily() {
	client, done := kittest.Example()
	defer done()
	ctx, now := context.Background(), time.Now()

	zone := kittest.Must(time.LoadLocation("Asia/Shanghai"))
	orders := kittest.Must(counter.NewDaily(client, "orders", counter.DailyOptions{Zone: zone}))
	kittest.Must(orders.Add(ctx, "tea shop", now, 2))
	fmt.Println(orders.Get(ctx, "tea shop", now))
	fmt.Println(orders.Range(ctx, "tea shop", now.In(zone).AddDate(0, 0, -2), now))
	// Output:
	// 2 <nil>
	// [0 0 2] <nil>
}

func ExampleUnread() {
	client, done := kittest.Example()
	defer done()
	ctx := context.Background()

	unread := kittest.Must(counter.NewUnread(client, "chat"))
	kittest.Must(unread.Add(ctx, "ann", "bob", 3))
	kittest.Must(unread.Add(ctx, "ann", "cy", 1))
	kittest.Must(unread.MarkRead(ctx, "ann", "bob", 2))
	fmt.Println(unread.Get(ctx, "ann"))
	// Output: map[bob:1 cy:1] 2 <nil>
}

func ExampleWriteBehind() {
	client, done := kittest.Example()
	defer done()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	tables, db := openDatabase() // a stand-in: see SQL for real statements
	defer db.Close()

	views := kittest.Must(counter.NewWriteBehind(client, "views", counter.SQL(db, "record", "add"), counter.WriteBehindOptions{Every: time.Hour}))
	go func() { _ = views.Run(ctx) }()

	fmt.Println(views.Add(ctx, "17", 1), views.Add(ctx, "17", 1))
	fmt.Println(views.Pending(ctx, "17"))
	fmt.Println(views.Flush(ctx), tables.read())
	// Output:
	// <nil> <nil>
	// 2 <nil>
	// <nil> map[17:2]
}
