package cache_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/redstart-db/redstart/kit/cache"
	"github.com/redstart-db/redstart/test/kittest"
)

func ExampleCache() {
	client, done := kittest.Example()
	defer done()
	ctx, table := context.Background(), map[int]string{1: "Noodle bar"}
	shops := kittest.Must(cache.New(client, "shops", cache.Options[int, string]{
		TTL:       30 * time.Minute,
		LocalSize: 10_000,
		Load: func(_ context.Context, id int) (string, error) {
			fmt.Println("loading", id)
			if name, ok := table[id]; ok {
				return name, nil
			}
			return "", cache.ErrNotFound
		},
	}))

	fmt.Println(shops.Get(ctx, 1))
	fmt.Println(shops.Get(ctx, 1))

	delete(table, 1)
	fmt.Println(shops.Invalidate(ctx, 1))
	_, err := shops.Get(ctx, 1)
	fmt.Println(err)

	fmt.Println(shops.Update(ctx, 2, func(context.Context) (string, error) {
		table[2] = "Tea house"
		return table[2], nil
	}))
	fmt.Println(shops.Get(ctx, 2))
	// Output:
	// loading 1
	// Noodle bar <nil>
	// Noodle bar <nil>
	// <nil>
	// loading 1
	// cache: not found
	// <nil>
	// Tea house <nil>
}

func ExampleCache_GetMany() {
	client, done := kittest.Example()
	defer done()
	ctx := context.Background()
	squares := kittest.Must(cache.New(client, "squares", cache.Options[int, int]{
		TTL: time.Hour,
		LoadMany: func(_ context.Context, keys []int) (map[int]int, error) {
			fmt.Println("loading", keys)
			values := map[int]int{}
			for _, n := range keys {
				values[n] = n * n
			}
			return values, nil
		},
	}))

	fmt.Println(squares.Warm(ctx, slices.Values([]int{1, 2})))
	fmt.Println(squares.GetMany(ctx, []int{1, 2, 3, 4}))
	// Output:
	// loading [1 2]
	// <nil>
	// loading [3 4]
	// map[1:1 2:4 3:9 4:16] <nil>
}

func ExampleFilter() {
	client, done := kittest.Example()
	defer done()
	ctx, table := context.Background(), map[string]int{"ann": 31, "bob": 45}

	// Give it to a cache as Options.Filter.
	users := kittest.Must(cache.NewFilter[string](client, "users", 1_000_000, 0.001))
	fmt.Println(users.Fill(ctx, maps.Keys(table)), users.Add(ctx, "cy"))
	fmt.Println(users.MayContain(ctx, "ann", "cy", "nobody"))
	// Output:
	// <nil> <nil>
	// [true true false] <nil>
}
