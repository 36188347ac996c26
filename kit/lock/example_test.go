package lock_test

import (
	"context"
	"fmt"
	"time"

	"github.com/redstart-db/redstart/kit/lock"
	"github.com/redstart-db/redstart/test/kittest"
)

func ExampleLocker_Do() {
	client, done := kittest.Example()
	defer done()
	locker := kittest.Must(lock.New(client, lock.Options{MaxWait: time.Minute}))

	err := locker.Do(context.Background(), "order:42", func(ctx context.Context, token int64) error {
		// UPDATE orders SET state = 'paid', fence = $token WHERE id = 42 AND fence <= $token
		fmt.Println("paying, with a token:", token > 0)
		return ctx.Err()
	})
	fmt.Println(err)
	// Output:
	// paying, with a token: true
	// <nil>
}

func ExampleLock_Try() {
	client, done := kittest.Example()
	defer done()
	ctx := context.Background()
	report := kittest.Must(lock.New(client, lock.Options{})).Mutex("report")

	hold := kittest.Must(report.Try(ctx))
	_, err := report.Try(ctx)
	fmt.Println(err)
	fmt.Println(hold.Release(ctx), context.Cause(hold.Context()))
	// Output:
	// lock: held by another owner
	// <nil> lock: released
}

func ExampleLocker_Owner() {
	client, done := kittest.Example()
	defer done()
	ctx := context.Background()
	me := kittest.Must(lock.New(client, lock.Options{})).Owner()

	outer := kittest.Must(me.Mutex("stock").Acquire(ctx))
	inner := kittest.Must(me.Mutex("stock").Acquire(ctx))
	fmt.Println(inner.Token() == outer.Token(), inner.Release(ctx), outer.Release(ctx))
	// Output: true <nil> <nil>
}

func ExampleAll() {
	client, done := kittest.Example()
	defer done()
	locker := kittest.Must(lock.New(client, lock.Options{}))

	both := lock.All(locker.Mutex("account:ann"), locker.Mutex("account:bob"))
	fmt.Println(both.Do(context.Background(), func(ctx context.Context, _ int64) error {
		fmt.Println("transferring, with", len(lock.Tokens(ctx)), "tokens")
		return nil
	}))
	// Output:
	// transferring, with 2 tokens
	// <nil>
}

func ExampleLocker_Read() {
	client, done := kittest.Example()
	defer done()
	locker := kittest.Must(lock.New(client, lock.Options{}))

	_ = locker.Read("prices").Do(context.Background(), func(ctx context.Context, _ int64) error {
		_, err := locker.Read("prices").Try(ctx)
		fmt.Println("another reader:", err)
		_, err = locker.Write("prices").Try(ctx)
		fmt.Println("a writer:", err)
		return nil
	})
	// Output:
	// another reader: <nil>
	// a writer: lock: held by another owner
}

func ExampleLocker_Semaphore() {
	client, done := kittest.Example()
	defer done()
	exports := kittest.Must(kittest.Must(lock.New(client, lock.Options{})).Semaphore("exports", 2))

	for range 3 {
		_, err := exports.Try(context.Background())
		fmt.Println(err)
	}
	// Output:
	// <nil>
	// <nil>
	// lock: held by another owner
}
