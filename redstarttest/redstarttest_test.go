package redstarttest_test

import (
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart/redstarttest"
)

func TestKeysExpireWhenTheTestMovesTheClock(t *testing.T) {
	server, ctx := redstarttest.New(t), t.Context()
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()

	if err := client.Set(ctx, "code", "9431", time.Hour).Err(); err != nil {
		t.Fatal(err)
	}
	server.Advance(59 * time.Minute)
	if left := client.PTTL(ctx, "code").Val(); left != time.Minute || !client.Time(ctx).Val().Equal(server.Now()) {
		t.Errorf("%v is left at %v", left, client.Time(ctx))
	}
	server.Advance(2 * time.Minute)
	if n := client.DBSize(ctx).Val(); n != 0 || !errors.Is(client.Get(ctx, "code").Err(), redis.Nil) {
		t.Errorf("%d keys are left", n)
	}
}

func BenchmarkNew(b *testing.B) {
	for b.Loop() {
		server := redstarttest.New(b)
		if _, err := server.Do(b.Context(), "SET", "k", "v"); err != nil {
			b.Fatal(err)
		}
		if err := server.Close(); err != nil {
			b.Fatal(err)
		}
	}
}
