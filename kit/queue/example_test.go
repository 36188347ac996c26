package queue_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/redstart-db/redstart/kit/queue"
	"github.com/redstart-db/redstart/test/kittest"
)

func Example() {
	client, done := kittest.Example()
	defer done()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	type Email struct{ To string }
	emails := kittest.Must(queue.New(client, "emails", queue.Options[Email]{Concurrency: 1}))
	kittest.Must(emails.Add(ctx, Email{"ann"}))
	kittest.Must(emails.Schedule(ctx, Email{"bob"}, queue.Schedule{Priority: queue.High}))
	kittest.Must(emails.Schedule(ctx, Email{"cy"}, queue.Schedule{Delay: time.Hour}))

	err := emails.Work(ctx, func(_ context.Context, job queue.Job[Email]) error {
		fmt.Println("writing to", job.Value.To)
		if job.Value.To == "ann" {
			stop()
		}
		return nil
	})
	fmt.Println(err, kittest.Must(emails.Stats(context.Background())).Delayed)
	// Output:
	// writing to bob
	// writing to ann
	// <nil> 1
}

func ExampleQueue_Dead() {
	client, done := kittest.Example()
	defer done()
	ctx := context.Background()

	emails := kittest.Must(queue.New(client, "emails", queue.Options[string]{Concurrency: 1, Logger: slog.New(slog.DiscardHandler)}))
	for _, to := range []string{"ann@exmaple.com", "nobody"} {
		kittest.Must(emails.Add(ctx, to))
		working, stop := context.WithCancel(ctx)
		_ = emails.Work(working, func(context.Context, queue.Job[string]) error {
			stop()
			return queue.Permanent(errors.New("no such address"))
		})
	}

	dead := kittest.Must(emails.Dead(ctx, "", 100))
	fmt.Println(dead[0].Value, dead[0].Reason)
	fmt.Println(emails.Revive(ctx, dead[0].Entry))
	fmt.Println(emails.Discard(ctx, dead[1].Entry))
	// Output:
	// ann@exmaple.com no such address
	// true <nil>
	// <nil>
}

func ExampleQueue_Group() {
	client, done := kittest.Example()
	defer done()
	ctx := context.Background()

	mail := kittest.Must(queue.New(client, "signups", queue.Options[string]{Groups: []string{"mail", "audit"}}))
	audit := kittest.Must(mail.Group("audit"))
	kittest.Must(mail.Add(ctx, "ann"))

	for _, group := range []*queue.Queue[string]{mail, audit} {
		working, stop := context.WithCancel(ctx)
		_ = group.Work(working, func(_ context.Context, job queue.Job[string]) error {
			fmt.Println(job.Value)
			stop()
			return nil
		})
	}
	// Output:
	// ann
	// ann
}

func ExampleQueue_Stream() {
	client, done := kittest.Example()
	defer done()

	emails := kittest.Must(queue.New(client, "emails", queue.Options[string]{}))
	fmt.Println(emails.Stream(), client.Key("mine", "emails"))
	// Output: queue:{emails}:normal mine:{emails}
}
