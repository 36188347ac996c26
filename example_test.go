package redstart_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart"
)

func Example() {
	server, err := redstart.Open(redstart.Options{}) // set Dir to keep the data
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	ctx := context.Background()
	if _, err := server.Do(ctx, "SET", "visits", 41); err != nil {
		log.Fatal(err)
	}
	reply, err := server.Do(ctx, "INCR", "visits")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reply)
	// Output: 42
}

func ExampleServer_Session() {
	server, err := redstart.Open(redstart.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	session, err := server.Session()
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	var reply redstart.Reply
	for _, command := range [][]any{{"MULTI"}, {"DECRBY", "alice", 5}, {"INCRBY", "bob", 5}, {"EXEC"}} {
		if reply, err = session.Do(context.Background(), command...); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(reply.Strings())
	// Output: [-5 5]
}

func ExampleServer_Dial() {
	server, err := redstart.Open(redstart.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	client := redis.NewClient(&redis.Options{
		Dialer: func(context.Context, string, string) (net.Conn, error) { return server.Dial(), nil },
	})
	defer client.Close()
	fmt.Println(client.Ping(context.Background()).Val())
	// Output: PONG
}
