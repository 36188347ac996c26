package redstart_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redstart-db/redstart"
)

func open(t testing.TB, o redstart.Options) *redstart.Server {
	t.Helper()
	s, err := redstart.Open(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func do(t testing.TB, s *redstart.Server, args ...any) redstart.Reply {
	t.Helper()
	reply, err := s.Do(t.Context(), args...)
	if err != nil {
		t.Fatalf("%v: %v", args, err)
	}
	return reply
}

func waitUntilBlocked(t *testing.T, s *redstart.Server, n int) {
	t.Helper()
	for !strings.Contains(do(t, s, "INFO", "clients").String(), fmt.Sprintf("blocked_clients:%d\r\n", n)) {
		time.Sleep(time.Millisecond)
	}
}

func TestDataSurvivesReopening(t *testing.T) {
	options := redstart.Options{Dir: t.TempDir()}
	first := open(t, options)
	do(t, first, "SET", "k", []byte("a\x00b"))
	if _, err := redstart.Open(options); err == nil || !strings.Contains(err.Error(), options.Dir) {
		t.Errorf("opening the directory twice: %v", err)
	}
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	if got := do(t, open(t, options), "GET", "k").String(); got != "a\x00b" {
		t.Errorf("got %q", got)
	}
}

func TestReplyAccessorsDecodeEachType(t *testing.T) {
	s := open(t, redstart.Options{})
	type name string
	do(t, s, "HSET", "h", name("n"), uint8(7), "f", 1.5)
	do(t, s, "ZADD", "z", 2.5, "m")
	fields := do(t, s, "HGETALL", "h").Map()
	n, _ := fields["n"].Int()
	f, _ := fields["f"].Float()
	score, _ := do(t, s, "ZRANGE", "z", 0, -1, "WITHSCORES").Array()[0].Array()[1].Float()
	if n != 7 || f != 1.5 || score != 2.5 {
		t.Errorf("got %v, %v and %v", n, f, score)
	}
	values := do(t, s, "HMGET", "h", "none", "n")
	if !values.Array()[0].IsNull() || !slices.Equal(values.Strings(), []string{"", "7"}) || values.String() != "[ 7]" {
		t.Errorf("got %v", values)
	}
	var reply redstart.Error
	if _, err := s.Do(t.Context(), "GET", "h"); !errors.As(err, &reply) || reply.Code() != "WRONGTYPE" {
		t.Errorf("got %v", err)
	}
}

func TestInvalidUseReturnsADescriptiveError(t *testing.T) {
	s := open(t, redstart.Options{})
	for expected, args := range map[string][]any{
		"no command":                    nil,
		"argument 2 is a time.Duration": {"EXPIRE", "k", time.Second},
		"argument 1 is a <nil>":         {"GET", nil},
		"use Server.Session":            {"select", 1},
		"Server.Dial":                   {"SUBSCRIBE", "news"},
		"unknown command":               {"NOPE"},
	} {
		if _, err := s.Do(t.Context(), args...); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%v: got %v, expected %q", args, err, expected)
		}
	}
	for expected, settings := range map[string]map[string]string{
		"maxmemmory":   {"maxmemmory": "1gb"},
		"Dir is empty": {"appendonly": "yes"},
	} {
		if _, err := redstart.Open(redstart.Options{Settings: settings}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%v: got %v, expected %q", settings, err, expected)
		}
	}
}

func TestCancelledBlockingCommandPopsNothing(t *testing.T) {
	s := open(t, redstart.Options{Dir: t.TempDir()})
	ctx, cancel := context.WithCancel(t.Context())
	results := make(chan string)
	pop := func(ctx context.Context) {
		reply, err := s.Do(ctx, "BLPOP", "jobs", 0)
		results <- fmt.Sprint(reply, err)
	}
	go pop(ctx)
	waitUntilBlocked(t, s, 1)
	go pop(t.Context())
	waitUntilBlocked(t, s, 2)
	cancel()
	first := <-results
	do(t, s, "RPUSH", "jobs", "one")
	if second := <-results; first != " context canceled" || second != "[jobs one] <nil>" {
		t.Errorf("got %q and %q", first, second)
	}
}

func TestConcurrentCallersLoseNoUpdate(t *testing.T) {
	s := open(t, redstart.Options{Dir: t.TempDir(), Settings: map[string]string{"requirepass": "for the network"}})
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			for range 50 {
				if _, err := s.Do(t.Context(), "INCR", "n"); err != nil {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
	do(t, s, "CLIENT", "KILL", "TYPE", "normal") // the idle sessions behind Do
	for range 30 {
		if got := do(t, s, "GET", "n").String(); got != "1000" {
			t.Fatalf("got %s", got)
		}
	}
}

func TestCloseStopsCommandsConnectionsAndGoroutines(t *testing.T) {
	before := runtime.NumGoroutine()
	s := open(t, redstart.Options{Dir: t.TempDir(), Addr: "127.0.0.1:0"})
	idle := s.Dial()
	blocked := make(chan error)
	go func() {
		_, err := s.Do(t.Context(), "BLPOP", "never", 0)
		blocked <- err
	}()
	waitUntilBlocked(t, s, 1)
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	_, late := s.Do(t.Context(), "PING")
	_, readErr := idle.Read(make([]byte, 1))
	if err := <-blocked; !errors.Is(err, redstart.ErrClosed) || !errors.Is(late, redstart.ErrClosed) || readErr == nil {
		t.Errorf("blocked: %v; afterwards: %v; a connection: %v", err, late, readErr)
	}
	for deadline := time.Now().Add(20 * time.Second); runtime.NumGoroutine() > before; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d goroutines are left of %d", runtime.NumGoroutine(), before)
		}
	}
}

func BenchmarkDo(b *testing.B) {
	s := open(b, redstart.Options{})
	keys, value := make([]string, 100000), strings.Repeat("v", 32)
	for i := range keys {
		keys[i] = fmt.Sprintf("key:%012d", i*7919%len(keys))
		do(b, s, "SET", keys[i], value)
	}
	ctx := context.Background()
	b.Run("GET", func(b *testing.B) {
		b.ReportAllocs()
		for i := range b.N {
			if reply, err := s.Do(ctx, "GET", keys[i*31%len(keys)]); err != nil || reply.String() != value {
				b.Fatal(reply, err)
			}
		}
	})
	b.Run("SET", func(b *testing.B) {
		b.ReportAllocs()
		for i := range b.N {
			if _, err := s.Do(ctx, "SET", keys[i*31%len(keys)], value); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func TestASessionThatKillsItselfIsClosed(t *testing.T) {
	s := open(t, redstart.Options{})
	do(t, s, "CLIENT", "KILL", "TYPE", "normal", "SKIPME", "no")
	if got := do(t, s, "INCR", "n").String(); got != "1" {
		t.Errorf("the next call got %s", got)
	}
	session, err := s.Session()
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	if _, err := session.Do(t.Context(), "CLIENT", "KILL", "TYPE", "normal", "SKIPME", "no"); err != nil {
		t.Fatal(err)
	}
	if _, err := session.Do(t.Context(), "PING"); !errors.Is(err, redstart.ErrClosed) {
		t.Errorf("the session's next command got %v", err)
	}
}
