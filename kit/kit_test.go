package kit_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart"
	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/internal/hashtag"
	"github.com/redstart-db/redstart/test/kittest"
)

func TestMain(m *testing.M) { kittest.Main(m, nil) }

var incrementScript = kit.NewOnce(`return {redis.call('INCRBY', KEYS[1], ARGV[1]), #KEYS, #ARGV, false, {'x'}, now() > 0}`)

func TestOnceScriptTakesEffectOnceAfterALostReply(t *testing.T) {
	c, network := kittest.New(t).FaultyClient()
	for i := 1; i <= 3; i++ {
		network.LoseReply("EVAL")
		got := fmt.Sprint(kittest.Must(c.Run(t.Context(), incrementScript, []string{c.Key("n", "a")}, "5").ToAny()))
		if expected := fmt.Sprintf("[%d 1 1 <nil> [x] 1]", 5*i); got != expected || network.LostReplies() != i {
			t.Fatalf("got %s after %d lost replies, expected %s", got, network.LostReplies(), expected)
		}
	}
}

func TestPipelinedOnceScriptsTakeEffectOnce(t *testing.T) {
	c, network := kittest.New(t).FaultyClient()
	step := rueidis.LuaExec{Keys: []string{c.Key("n", "a")}, Args: []string{"1"}}
	network.LoseReply("EVALSHA")
	for i, result := range c.RunAll(t.Context(), incrementScript, step, step, step) {
		if got := kittest.Must(kittest.Must(result.ToArray())[0].AsInt64()); got != int64(i+1) || network.LostReplies() != 1 {
			t.Errorf("step %d counted %d, after %d lost replies", i, got, network.LostReplies())
		}
	}
}

func TestCallsEndWithTheirContextWhenTheServerIsUnreachable(t *testing.T) {
	for name, fail := range map[string]func(*kittest.Network){"down": (*kittest.Network).Down, "silent": (*kittest.Network).Blackhole} {
		t.Run(name, func(t *testing.T) {
			c, network := kittest.New(t).FaultyClient()
			fail(network)
			var callers sync.WaitGroup
			for range 2500 { // more than rueidis can queue
				callers.Go(func() {
					err := c.Retry(kittest.ShortContext(t), c.B().Get().Key(c.Key("n", "a")).Build()).Error()
					if !errors.Is(err, context.DeadlineExceeded) {
						t.Errorf("got %v", err)
					}
				})
			}
			callers.Wait()
			network.Up()
			kittest.Check(t, c.Retry(t.Context(), c.B().Ping().Build()).Error())
		})
	}
}

func TestAbandonedRequestCannotRunAfterALaterOne(t *testing.T) {
	env := kittest.New(t)
	var held bytes.Buffer
	var holding atomic.Bool
	var addr atomic.Value
	c := kittest.Must(kit.Open(t.Context(), env.URL, kit.Options{Prefix: env.Prefix, Timeout: kittest.Timeout,
		Dial: func(ctx context.Context, to string) (net.Conn, error) {
			addr.Store(to)
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", to)
			return holdingConn{conn, &holding, &held}, err
		}}))
	defer c.Close()
	keys := []string{c.Key("n", "a")}
	kittest.Check(t, c.Run(t.Context(), incrementScript, keys, "1").Error())
	holding.Store(true)
	kittest.Check(t, c.Run(t.Context(), incrementScript, keys, "1").Error())
	kittest.Check(t, c.Run(t.Context(), incrementScript, keys, "1").Error())

	late := kittest.Must(net.Dial("tcp", addr.Load().(string)))
	defer late.Close()
	kittest.Must(late.Write(held.Bytes()))
	if reply := kittest.Must(bufio.NewReader(late).ReadString('\n')); reply[0] != '-' {
		t.Errorf("the late request got %q", reply)
	}
	if n := kittest.Must(c.Retry(t.Context(), c.B().Get().Key(keys[0]).Build()).AsInt64()); n != 3 {
		t.Errorf("three steps counted %d", n)
	}
}

// A holdingConn keeps a copy of one request, as a slow network might.
type holdingConn struct {
	net.Conn
	holding *atomic.Bool
	held    *bytes.Buffer
}

func (c holdingConn) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("EVAL")) && c.holding.Swap(false) {
		c.held.Write(p)
	}
	return c.Conn.Write(p)
}

func TestCallWithoutADeadlineEndsAtTheTimeout(t *testing.T) {
	c, network := kittest.New(t).FaultyClientWithTimeout(50 * time.Millisecond)
	network.Down()
	kittest.ErrorIs(t, c.Run(context.Background(), incrementScript, []string{"a"}, "1").Error(), kit.ErrUnavailable)
	c.Close()
	kittest.ErrorIs(t, c.Do(t.Context(), c.B().Ping().Build()).Error(), kit.ErrClosed)
}

func TestKeysOfANameShareASlotAndNeverCollide(t *testing.T) {
	c := kittest.New(t).Client()
	texts := []string{"", "a", "%", "%25", "{", "}", "{}", "%7B", "a:b", "a}:b", "\xff"}
	seen := map[string]bool{}
	for _, name := range texts {
		expected, _ := hashtag.Of(c.Key("k", name))
		for _, part := range texts {
			for _, key := range []string{c.Key("k", name, part), c.Key("k", name, part, "b")} {
				if tag, ok := hashtag.Of(key); !ok || tag != expected || kit.Name(key) != name || seen[key] {
					t.Errorf("name %q and part %q give %q", name, part, key)
				}
				seen[key] = true
			}
		}
	}
}

func TestExistingClientIsLeftOpenAndUnsubscribed(t *testing.T) {
	env := kittest.New(t)
	redis := kittest.Must(rueidis.NewClient(rueidis.MustParseURL(env.URL)))
	defer redis.Close()
	c, channel := kittest.Must(kit.New(redis, kit.Options{Timeout: kittest.Timeout})), env.Prefix+"news"
	listeners := func() int64 {
		return kittest.Must(redis.Do(t.Context(), redis.B().Publish().Channel(channel).Message("").Build()).AsInt64())
	}
	for _, end := range []func(*kit.Watch){(*kit.Watch).Close, func(*kit.Watch) { c.Close() }} {
		w := c.Watch(channel)
		<-w.C
		kittest.Equal(t, listeners(), 1)
		<-w.C
		end(w)
		kittest.WaitUntil(t, "it has unsubscribed", func() bool { return listeners() == 0 })
	}
}

func TestTLSAndPassword(t *testing.T) {
	certServer := httptest.NewTLSServer(nil) // for its certificate, which names 127.0.0.1
	certServer.Close()
	server := kittest.Must(redstart.Open(redstart.Options{Settings: map[string]string{"requirepass": "sesame"}}))
	defer server.Close()
	front := kittest.Must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: certServer.TLS.Certificates}))
	defer front.Close()
	go func() {
		for outer, err := front.Accept(); err == nil; outer, err = front.Accept() {
			inner := server.Dial()
			go func() { _, _ = io.Copy(inner, outer); inner.Close() }()
			go func() { _, _ = io.Copy(outer, inner); outer.Close() }()
		}
	}()
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AddCert(certServer.Certificate())
	open := func(password string, o kit.Options) string {
		c, err := kit.Open(t.Context(), "rediss://:"+password+"@"+front.Addr().String()+"?dial_timeout=1m", o)
		if err != nil {
			return err.Error()
		}
		defer c.Close()
		return kittest.Must(c.Do(t.Context(), c.B().Ping().Build()).ToString())
	}
	dial := func(_ context.Context, addr string) (net.Conn, error) { return net.Dial("tcp", addr) }
	for expected, got := range map[string]string{
		"PONG":        open("sesame", kit.Options{TLS: trust}),
		"WRONGPASS":   open("barley", kit.Options{TLS: trust, Dial: dial}),
		"certificate": open("sesame", kit.Options{}),
	} {
		if !strings.Contains(got, expected) {
			t.Errorf("got %q, expected %s", got, expected)
		}
	}
}

func TestOpenRejectsBadInputWithoutLeakingThePassword(t *testing.T) {
	failDial := func(context.Context, string) (net.Conn, error) { return nil, errors.New("refused") }
	for url, o := range map[string]kit.Options{
		"http://:sesame@host":       {},
		"redis://:sesame@host:port": {},
		"redis://:sesame@host/x":    {},
		"redis://:sesame@host/1":    {Prefix: "{a}"},
		"redis://:sesame@host/2":    {Timeout: -1},
		"redis://:sesame@host/3":    {},
	} {
		o.Dial = failDial
		_, err := kit.Open(t.Context(), url, o)
		if err == nil || strings.Contains(err.Error(), "sesame") || strings.Contains(err.Error(), "refused") != strings.HasSuffix(url, "3") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func TestOpenEndsWithItsContext(t *testing.T) {
	stuck := make(chan struct{})
	defer close(stuck)
	_, err := kit.Open(kittest.ShortContext(t), "redis://host", kit.Options{Dial: func(context.Context, string) (net.Conn, error) {
		<-stuck
		return nil, errors.New("refused")
	}})
	kittest.ErrorIs(t, err, context.DeadlineExceeded)
}
