// Package kit connects the application patterns in its sub-packages to Redstart,
// Redis or Valkey.
//
// It owns what they share: the connection, key names that are safe in a cluster,
// and calls that end within their context's deadline and are retried only when
// that is safe. docs/kit.md states the guarantees.
package kit

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/redis/rueidis"
)

// Options configure a Client. The zero value is ready to use.
type Options struct {
	// Prefix begins every key, such as "shop:". It may not contain braces.
	Prefix string
	// Timeout bounds one call to the server with all its retries, if the context
	// does not end sooner. The default is 5 seconds.
	Timeout time.Duration
	// TLS replaces the configuration that a rediss URL implies, to trust a private CA or
	// present a certificate. Without it, every node's certificate must be valid for the URL's
	// host. Only Open uses it.
	TLS *tls.Config
	// Dial replaces the network's dialer. Only Open uses it.
	Dial func(ctx context.Context, addr string) (net.Conn, error)
}

// A Client is a connection to a server, a Sentinel group or a cluster. It is safe
// for concurrent use, and one serves a whole program.
type Client struct {
	redis      rueidis.Client
	ownsRedis  bool
	prefix     string
	timeout    time.Duration
	sequencers sequencerPool
	topics     topics

	lifetime context.Context
	cancel   context.CancelFunc
	mu       sync.Mutex // orders Go with Close
	workers  sync.WaitGroup
}

// Open connects to a URL, and discovers whether it is a cluster:
//
//	redis://user:password@host:6379/0
//	rediss://host:6380                             TLS
//	redis://node1:6379?addr=node2:6379             more nodes of a cluster
//	redis://s1:26379?addr=s2:26379&master_set=main Sentinel
//	unix:///run/redstart.sock
//
// The parameters sentinel_username and sentinel_password authenticate to sentinels.
func Open(ctx context.Context, address string, o Options) (*Client, error) {
	option, err := o.parseURL(address)
	if err != nil {
		return nil, err
	}
	c, err := newClient(o)
	if err != nil {
		return nil, err
	}
	// NewClient takes no context, so it runs in a goroutine that closes a late client itself.
	result := make(chan error)
	go func() {
		redis, err := rueidis.NewClient(option)
		c.redis, c.ownsRedis = redis, true
		select {
		case result <- err:
		case <-ctx.Done():
			if err == nil {
				redis.Close()
			}
		}
	}()
	select {
	case err = <-result:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("kit: connecting to %s: %w", option.InitAddress[0], err)
	}
	return c, nil
}

// Embed connects to a server in this process, such as a *redstart.Server.
func Embed(ctx context.Context, server interface{ Dial() net.Conn }, o Options) (*Client, error) {
	o.TLS = nil
	o.Dial = func(context.Context, string) (net.Conn, error) { return server.Dial(), nil }
	return Open(ctx, "redis://embedded", o)
}

// New uses an existing client, which Close leaves open. The client must send every command to
// the primary, and must not set ConnLifetime: when that passes, rueidis resends commands that
// may have run.
func New(redis rueidis.Client, o Options) (*Client, error) {
	if redis == nil {
		return nil, errors.New("kit: the client is nil")
	}
	c, err := newClient(o)
	if err != nil {
		return nil, err
	}
	c.redis = redis
	return c, nil
}

func newClient(o Options) (*Client, error) {
	if strings.ContainsAny(o.Prefix, "{}") {
		return nil, fmt.Errorf("kit: Prefix %q has a brace, which would put every key in one cluster slot", o.Prefix)
	}
	if o.Timeout < 0 {
		return nil, fmt.Errorf("kit: Timeout %v is negative", o.Timeout)
	}
	c := &Client{prefix: o.Prefix, timeout: cmp.Or(o.Timeout, 5*time.Second)}
	c.sequencers.client = rand.Text()[:16]
	c.lifetime, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

func (o Options) parseURL(address string) (option rueidis.ClientOption, err error) {
	u, err := url.Parse(address)
	if err != nil {
		// The outer error quotes the URL, including the password.
		return option, fmt.Errorf("kit: invalid URL: %w", errors.Unwrap(err))
	}
	if option, err = rueidis.ParseURL(address); err != nil {
		return option, fmt.Errorf("kit: invalid URL: %w", err)
	}
	// Retries are decided in call.go. rueidis's own cache is not used.
	option.DisableRetry, option.DisableCache = true, true
	if o.TLS != nil {
		option.TLSConfig = o.TLS
	}
	option.Sentinel.TLSConfig = option.TLSConfig
	option.Sentinel.Username = u.Query().Get("sentinel_username")
	option.Sentinel.Password = u.Query().Get("sentinel_password")
	if o.Dial != nil {
		option.DialCtxFn = o.dial
	}
	return option, nil
}

func (o Options) dial(ctx context.Context, addr string, _ *net.Dialer, config *tls.Config) (net.Conn, error) {
	conn, err := o.Dial(ctx, addr)
	if err != nil || config == nil {
		return conn, err
	}
	if config.ServerName == "" {
		config = config.Clone()
		config.ServerName, _, _ = net.SplitHostPort(addr)
	}
	return tls.Client(conn, config), nil
}

// Redis returns the underlying rueidis client.
func (c *Client) Redis() rueidis.Client { return c.redis }

// B returns a builder of commands for Do and Retry.
func (c *Client) B() rueidis.Builder { return c.redis.B() }

// Timeout returns the longest that one call to the server takes.
func (c *Client) Timeout() time.Duration { return c.timeout }

// Go runs fn in the background. Close cancels its context and waits for it. After
// Close, Go runs nothing and reports false.
func (c *Client) Go(fn func(ctx context.Context)) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lifetime.Err() != nil {
		return false
	}
	c.workers.Go(func() { fn(c.lifetime) })
	return true
}

// Context returns a context that ends when the client is closed.
func (c *Client) Context() context.Context { return c.lifetime }

// Close ends the background work of everything built on the client, and closes
// the connections that it opened. Calls then fail with ErrClosed.
func (c *Client) Close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	if c.ownsRedis {
		c.redis.Close()
	}
	c.workers.Wait()
}
