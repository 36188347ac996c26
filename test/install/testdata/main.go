// This program uses the library and the kit from a module of its own.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/redstart-db/redstart"
	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/lock"
)

func main() {
	ctx := context.Background()
	server := must(redstart.Open(redstart.Options{Dir: "data"}))
	defer server.Close()
	client := must(kit.Embed(ctx, server, kit.Options{}))
	defer client.Close()

	hold := must(must(lock.New(client, lock.Options{})).Mutex("visitors").Acquire(ctx))
	defer hold.Release(ctx)
	fmt.Println("visits:", must(server.Do(ctx, "INCR", "visits")))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
