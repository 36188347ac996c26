package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redstart-db/redstart/internal/testutil/refserver"
	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/lock"
)

// checkSharedLock shows that the kit's mutex and a Redisson RLock of one name are one lock. Both
// sides take leases of an hour, so that only a message can wake a waiter in time.
func checkSharedLock(ctx context.Context, server *refserver.Server, out io.Writer) error {
	client, err := kit.Open(ctx, "redis://"+server.Addr, kit.Options{Timeout: waitTimeout})
	if err != nil {
		return err
	}
	defer client.Close()
	locks, err := lock.New(client, lock.Options{Lease: time.Hour, MaxWait: waitTimeout})
	if err != nil {
		return err
	}
	var log bytes.Buffer
	java, err := shortLivedJava("redisson", "LockPartner").startSubprocess(ctx, server.Port, &log)
	if err != nil {
		return err
	}
	s := &suite{ctx: ctx, out: out}
	for name, channel := range map[string]string{"order:7": "{order:7}", "{shop}:order": "{shop}:order"} {
		c := sharedLock{s, client, java, locks.Mutex(name), name, "redisson_lock__channel:" + channel}
		s.check(name+": Go excludes and wakes Java", c.goThenJava)
		s.check(name+": Java excludes and wakes Go", c.javaThenGo)
		s.check(name+": fencing tokens rise across both", c.tokens)
	}
	err = java.end(s.err != nil)
	fmt.Fprint(out, &log)
	return errors.Join(s.err, err)
}

type sharedLock struct {
	*suite
	client        *kit.Client
	java          *subprocess
	mutex         lock.Lock
	name, channel string
}

func (c sharedLock) ask(command string) string {
	c.java.sendLine(command, c.name)
	return must(c.java.readLine())
}

func (c sharedLock) awaitSubscribers(n int64) {
	c.waitFor(fmt.Sprint(c.channel, " has subscribers: ", n), func() bool {
		counts := must(c.client.Do(c.ctx, c.client.B().PubsubNumsub().Channel(c.channel).Build()).AsIntMap())
		return counts[c.channel] == n
	})
}

func (c sharedLock) goThenJava() {
	hold := must(c.mutex.Try(c.ctx))
	equal(c.ask("try"), "false")
	c.java.sendLine("lock", c.name)
	c.awaitSubscribers(1)
	requireNoError(hold.Release(c.ctx))
	equal(must(c.java.readLine()), "locked")
	equal(c.ask("unlock"), "unlocked")
	c.awaitSubscribers(0)
}

func (c sharedLock) javaThenGo() {
	c.ask("lock")
	c.ask("lock")
	c.ask("unlock")
	_, err := c.mutex.Try(c.ctx)
	equal(errors.Is(err, lock.ErrBusy), true)
	var waiter errgroup.Group
	waiter.Go(func() error { return c.mutex.Do(c.ctx, func(context.Context, int64) error { return nil }) })
	c.awaitSubscribers(1)
	c.ask("unlock")
	requireNoError(waiter.Wait())
}

func (c sharedLock) tokens() {
	fromGo := func() int64 {
		hold := must(c.mutex.Acquire(c.ctx))
		requireNoError(hold.Release(c.ctx))
		return hold.Token()
	}
	first := fromGo()
	second := must(strconv.ParseInt(c.ask("fence"), 10, 64))
	c.ask("unlock")
	equal(first < second && second < fromGo(), true)
}
