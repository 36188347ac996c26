package main

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"

	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

func checkRueidis(ctx context.Context, server *refserver.Server, out io.Writer) error {
	options := rueidis.ClientOption{InitAddress: []string{server.Addr}, Dialer: net.Dialer{Timeout: waitTimeout}}
	client, err := rueidis.NewClient(options)
	if err != nil {
		return err
	}
	defer client.Close()
	c := rueidisChecks{&suite{ctx: ctx, out: out}, client, options}
	c.reportVersion("github.com/redis/rueidis")
	c.check("pipeline", c.pipeline)
	c.check("transaction", c.transaction)
	c.check("client-side caching", c.caching)
	c.check("pub/sub beside commands", c.pubsub)
	c.check("lock that detects its loss", c.lock)
	return c.err
}

type rueidisChecks struct {
	*suite
	rueidis.Client
	options rueidis.ClientOption
}

func (c rueidisChecks) set(key, value string) {
	requireNoError(c.Do(c.ctx, c.B().Set().Key(key).Value(value).Build()).Error())
}

func (c rueidisChecks) pipeline() {
	commands := make(rueidis.Commands, 5000)
	for i := range commands {
		commands[i] = c.B().Incr().Key("piped").Build()
	}
	for i, reply := range c.DoMulti(c.ctx, commands...) {
		equal(must(reply.AsInt64()), int64(i+1))
	}
}

func (c rueidisChecks) transaction() {
	own, release := c.Dedicate()
	defer release()
	requireNoError(own.Do(c.ctx, c.B().Watch().Key("balance").Build()).Error())
	c.set("balance", "20")
	replies := own.DoMulti(c.ctx, c.B().Multi().Build(), c.B().Incr().Key("balance").Build(), c.B().Exec().Build())
	equal(rueidis.IsRedisNil(replies[2].Error()), true)
}

func (c rueidisChecks) caching() {
	price := func() rueidis.RedisResult { return c.DoCache(c.ctx, c.B().Get().Key("price").Cache(), time.Hour) }
	c.set("price", "1")
	equal(must(price().ToString()), "1")
	equal(price().IsCacheHit(), true)
	c.set("price", "2")
	c.waitFor("a write invalidates", func() bool { return must(price().ToString()) == "2" })
	requireNoError(c.Do(c.ctx, c.B().Flushall().Build()).Error())
	c.waitFor("a flush invalidates", func() bool { return rueidis.IsRedisNil(price().Error()) })
}

func (c rueidisChecks) pubsub() {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	received := make(chan string, 1)
	go func() {
		defer close(received)
		_ = c.Receive(ctx, c.B().Subscribe().Channel("news").Build(), func(m rueidis.PubSubMessage) { received <- m.Message })
	}()
	c.waitFor("there is a subscriber", func() bool {
		return must(c.Do(ctx, c.B().Publish().Channel("news").Message("hello").Build()).AsInt64()) == 1
	})
	equal(<-received, "hello")
}

func (c rueidisChecks) lock() {
	locker := must(rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption: c.options, KeyMajority: 1, KeyValidity: time.Hour, TryNextAfter: waitTimeout,
	}))
	defer locker.Close()
	held, release, err := locker.WithContext(c.ctx, "report")
	requireNoError(err)
	defer release()
	_, _, err = locker.TryWithContext(c.ctx, "report")
	equal(errors.Is(err, rueidislock.ErrNotLocked), true)
	requireNoError(c.Do(c.ctx, c.B().Flushall().Build()).Error())
	c.waitFor("the holder's context ends", func() bool { return held.Err() != nil })
}
