package kit_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart"
	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/test/kittest"
)

func ExampleOpen() {
	server := kittest.Must(redstart.Open(redstart.Options{Addr: "127.0.0.1:0"}))
	defer server.Close()

	client, err := kit.Open(context.Background(), "redis://"+server.Addr(), kit.Options{Prefix: "shop:"})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	fmt.Println(client.Key("cart", "ann", "items"))
	// Output: shop:cart:{ann}:items
}

func ExampleEmbed() {
	ctx := context.Background()
	server := kittest.Must(redstart.Open(redstart.Options{}))
	defer server.Close()

	client, err := kit.Embed(ctx, server, kit.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	fmt.Println(client.Retry(ctx, client.B().Ping().Build()).ToString())
	// Output: PONG <nil>
}

func ExampleNew() {
	server := kittest.Must(redstart.Open(redstart.Options{Addr: "127.0.0.1:0"}))
	defer server.Close()
	redis := kittest.Must(rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{server.Addr()}}))
	defer redis.Close()

	client, err := kit.New(redis, kit.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	fmt.Println(client.Redis().Mode())
	// Output: standalone
}

func ExampleNewOnce() {
	client, done := kittest.Example()
	defer done()

	// Even if the reply is lost and the step is sent again, the points move once.
	earn := kit.NewOnce(`
		redis.call('RPUSH', KEYS[2], now() .. ' +' .. ARGV[1])
		return redis.call('INCRBY', KEYS[1], ARGV[1])`)
	keys := []string{client.Key("points", "ann"), client.Key("points", "ann", "history")}
	fmt.Println(client.Run(context.Background(), earn, keys, kit.Int(30)).AsInt64())
	// Output: 30 <nil>
}

func ExampleClient_Watch() {
	client, done := kittest.Example()
	defer done()
	ctx, key := context.Background(), client.Key("report", "march")

	finish := kit.NewScript(`redis.call('SET', KEYS[1], 'ready') return redis.call(ARGV[1], KEYS[1], '')`)
	client.Go(func(ctx context.Context) { client.Run(ctx, finish, []string{key}, client.PublishCommand()) })

	watch := client.Watch(key)
	defer watch.Close()
	for range watch.C {
		if state, err := client.Retry(ctx, client.B().Get().Key(key).Build()).ToString(); err == nil {
			fmt.Println(state)
			break
		}
	}
	// Output: ready
}
