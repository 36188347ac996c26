package sale_test

import (
	"context"
	"fmt"
	"time"

	"github.com/redstart-db/redstart/kit/queue"
	"github.com/redstart-db/redstart/kit/sale"
	"github.com/redstart-db/redstart/test/kittest"
)

func Example() {
	client, done := kittest.Example()
	defer done()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	spring := kittest.Must(sale.New(client, "spring", sale.Options{}))
	if err := spring.Load(ctx, sale.Terms{
		Stock: []sale.Coupon{{Type: "half price", Count: 1}},
		Opens: time.Date(2020, 3, 1, 9, 0, 0, 0, time.UTC),
	}); err != nil {
		panic(err)
	}
	for _, user := range []string{"ann", "ann", "bob"} {
		_, err := spring.Claim(ctx, user)
		fmt.Println(user, err)
	}

	_ = spring.Orders().Work(ctx, func(_ context.Context, job queue.Job[sale.Order]) error {
		// Insert it under a unique key on its ID, as a job may run twice.
		fmt.Println("storing", job.Value.User, job.Value.Coupon)
		stop()
		return nil
	})
	// Output:
	// ann <nil>
	// ann sale: the user already has an order
	// bob sale: sold out
	// storing ann half price
}

func ExampleSale_Cancel() {
	client, done := kittest.Example()
	defer done()
	ctx := context.Background()

	preview := kittest.Must(sale.New(client, "preview", sale.Options{}))
	fmt.Println(preview.Load(ctx, sale.Terms{Stock: []sale.Coupon{{Type: "seat", Count: 10}}, ByInvitation: true}))
	fmt.Println(preview.Invite(ctx, "ann", "bob"))
	kittest.Must(preview.Claim(ctx, "ann"))

	order := kittest.Must(preview.Order(ctx, "ann"))
	fmt.Println(preview.Cancel(ctx, "ann", order.ID))
	fmt.Println(preview.Restock(ctx, "seat", 5))
	fmt.Println(preview.Remaining(ctx))
	fmt.Println(preview.Delete(ctx))
	// Output:
	// <nil>
	// <nil>
	// <nil>
	// <nil>
	// [{seat 15}] <nil>
	// <nil>
}
