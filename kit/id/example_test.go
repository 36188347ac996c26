package id_test

import (
	"context"
	"fmt"
	"time"

	"github.com/redstart-db/redstart/kit/id"
	"github.com/redstart-db/redstart/test/kittest"
)

func ExampleClock() {
	client, done := kittest.Example()
	defer done()
	ctx := context.Background()
	orders := kittest.Must(id.NewClock(client, "order"))

	batch := kittest.Must(orders.Reserve(ctx, 100))
	next := kittest.Must(orders.Next(ctx))
	fmt.Println(next >= batch+100, time.Since(id.Time(next)) < time.Hour)
	// Output: true true
}

func ExampleSegments() {
	client, done := kittest.Example()
	defer done()
	users := kittest.Must(id.NewSegments(client, "user", id.SegmentOptions{Start: 50_000}))

	fmt.Println(users.Next(context.Background()))
	fmt.Println(users.Next(context.Background()))
	// Output:
	// 50001 <nil>
	// 50002 <nil>
}

func ExamplePublic() {
	orders := kittest.Must(id.NewPublic([]byte("read this from your secret store"), "order"))

	text := orders.Encode(1001)
	fmt.Println(text)
	fmt.Println(orders.Decode(text))
	fmt.Println(orders.Decode("AAAAAAAAAAAAAAAAAAAAAA"))
	// Output:
	// EYpXnZj1HH_qxnvwlkr3tw
	// 1001 <nil>
	// 0 id: not a valid public ID
}
