package limit_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/redstart-db/redstart/kit/limit"
	"github.com/redstart-db/redstart/test/kittest"
)

func ExampleLimiter() {
	client, done := kittest.Example()
	defer done()
	comments := kittest.Must(limit.New(client, "comments",
		limit.SlidingWindow(2, time.Minute), limit.SlidingWindow(5, 5*time.Minute)))

	for range 3 {
		result := kittest.Must(comments.Allow(context.Background(), "ann"))
		fmt.Println(result.Allowed, result.Remaining, result.RetryAfter.Round(time.Minute))
	}
	// Output:
	// true 1 0s
	// true 0 0s
	// false 0 1m0s
}

func ExampleLimiter_AllowN() {
	client, done := kittest.Example()
	defer done()
	ctx := context.Background()
	megabytes := kittest.Must(limit.New(client, "uploads", limit.TokenBucket(10, time.Hour, 50)))

	fmt.Println(kittest.Must(megabytes.AllowN(ctx, "ann", 40)).Allowed)
	fmt.Println(kittest.Must(megabytes.AllowN(ctx, "ann", 40)).RetryAfter.Round(time.Hour))
	fmt.Println(megabytes.Reset(ctx, "ann"), kittest.Must(megabytes.AllowN(ctx, "ann", 40)).Allowed)
	// Output:
	// true
	// 3h0m0s
	// <nil> true
}

func ExampleLimiter_Middleware() {
	client, done := kittest.Example()
	defer done()
	api := kittest.Must(limit.New(client, "api", limit.FixedWindow(1, time.Hour)))
	handler := api.Middleware(limit.HTTPOptions{})(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for range 2 {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest("GET", "/", nil))
		fmt.Println(response.Code)
	}
	// Output:
	// 200
	// 429
}

func ExampleQuota() {
	client, done := kittest.Example()
	defer done()
	ctx := context.Background()
	card := kittest.Must(limit.NewQuota(client, "card:2027-01-02", limit.QuotaOptions{}))

	fmt.Println(card.SetLimit(ctx, 100_00))
	fmt.Println(card.Reserve(ctx, "order-1", 70_00), card.Commit(ctx, "order-1"))
	fmt.Println(card.Reserve(ctx, "order-2", 40_00))
	fmt.Println(card.Refund(ctx, "order-1"), card.Reserve(ctx, "order-2", 40_00))
	fmt.Println(card.Pending(ctx, 0, 100))
	fmt.Printf("%+v\n", kittest.Must(card.Balance(ctx)))
	// Output:
	// <nil>
	// <nil> <nil>
	// limit: the quota has too little left
	// <nil> <nil>
	// [order-2] <nil>
	// {Limit:10000 Reserved:4000 Spent:0 Available:6000}
}
