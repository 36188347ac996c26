package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

func checkGoRedis(ctx context.Context, server *refserver.Server, out io.Writer) error {
	s := &suite{ctx: ctx, out: out}
	s.reportVersion("github.com/redis/go-redis/v9")
	for _, protocol := range []int{2, 3} {
		c := goRedis{ctx, redis.NewClient(&redis.Options{Addr: server.Addr, Protocol: protocol, DB: protocol, ReadTimeout: waitTimeout})}
		label := fmt.Sprintf("RESP%d ", protocol)
		s.check(label+"data types", c.dataTypes)
		s.check(label+"replies that the client parses", c.parsedReplies)
		s.check(label+"pool", c.pool)
		s.check(label+"pipeline", c.pipeline)
		s.check(label+"transaction", c.transaction)
		s.check(label+"pub/sub", c.pubsub)
		_ = c.Close()
	}
	return s.err
}

type goRedis struct {
	ctx context.Context
	*redis.Client
}

func (c goRedis) dataTypes() {
	requireNoError(c.Set(c.ctx, "binary", "\x00\xff\r\n", time.Hour).Err())
	equal(must(c.Get(c.ctx, "binary").Result()), "\x00\xff\r\n")
	equal[error](c.Get(c.ctx, "absent").Err(), redis.Nil)
	requireNoError(c.HSet(c.ctx, "hash", "a", 1).Err())
	equal(must(c.HGetAll(c.ctx, "hash").Result()), map[string]string{"a": "1"})
	ranks := []redis.Z{{Score: 1.5, Member: "x"}}
	requireNoError(c.ZAdd(c.ctx, "ranks", ranks...).Err())
	equal(must(c.ZRangeWithScores(c.ctx, "ranks", 0, -1).Result()), ranks)
	equal(must(redis.NewScript("return 2 * ARGV[1]").Run(c.ctx, c, nil, 21).Int()), 42)
}

func (c goRedis) parsedReplies() {
	requireNoError(c.XGroupCreateMkStream(c.ctx, "log", "readers", "$").Err())
	id := must(c.XAdd(c.ctx, &redis.XAddArgs{Stream: "log", Values: []string{"f", "v"}}).Result())
	requireNoError(c.XReadGroup(c.ctx, &redis.XReadGroupArgs{Group: "readers", Consumer: "one", Streams: []string{"log", ">"}}).Err())
	equal(must(c.XInfoStreamFull(c.ctx, "log", 0).Result()).Groups[0].Pending[0].ID, id)
	equal(must(c.ClientInfo(c.ctx).Result()).DB, c.Options().DB)
	equal(must(c.Command(c.ctx).Result())["get"].ReadOnly, true)
}

func (c goRedis) pool() {
	var group errgroup.Group
	for range 200 {
		group.Go(func() error { return c.Incr(c.ctx, "shared").Err() })
	}
	requireNoError(group.Wait())
	equal(must(c.Get(c.ctx, "shared").Int()), 200)
}

func (c goRedis) pipeline() {
	pipe := c.Pipeline()
	var last *redis.IntCmd
	for range 5000 {
		last = pipe.Incr(c.ctx, "piped")
	}
	must(pipe.Exec(c.ctx))
	equal(last.Val(), 5000)
}

func (c goRedis) transaction() {
	increment := func(beforeExec func()) error {
		return c.Watch(c.ctx, func(tx *redis.Tx) error {
			beforeExec()
			_, err := tx.TxPipelined(c.ctx, func(pipe redis.Pipeliner) error { return pipe.Incr(c.ctx, "balance").Err() })
			return err
		}, "balance")
	}
	equal[error](increment(func() { c.Set(c.ctx, "balance", 20, 0) }), redis.TxFailedErr)
	requireNoError(increment(func() {}))
	equal(must(c.Get(c.ctx, "balance").Int()), 21)
}

func (c goRedis) pubsub() {
	subscriber := c.PSubscribe(c.ctx, "sport.*")
	must(subscriber.Receive(c.ctx))
	requireNoError(subscriber.Ping(c.ctx))
	requireNoError(c.Publish(c.ctx, "sport.chess", "mate").Err())
	equal(*must(subscriber.ReceiveMessage(c.ctx)), redis.Message{Channel: "sport.chess", Pattern: "sport.*", Payload: "mate"})
	requireNoError(subscriber.Close())
}
