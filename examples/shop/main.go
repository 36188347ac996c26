// Shop is a small site for reviewing shops, written on the kit as a model of its
// use. docs/shop.md lists its files and its API.
//
// With no flags it needs nothing else: it embeds Redstart and SQLite, fills them
// with sample data, and forgets everything when it ends.
package main

import (
	"context"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

type config struct {
	listen, data, mysql, server string
	sample, https, proxied      bool
}

func main() {
	var c config
	flag.StringVar(&c.listen, "listen", "127.0.0.1:8000", "the `address` to serve on")
	flag.StringVar(&c.data, "data", "", "the `directory` for SQLite and the embedded server (default: a temporary one)")
	flag.StringVar(&c.mysql, "mysql", "", "use MySQL or MariaDB: a `DSN` such as user:password@tcp(host:3306)/shop")
	flag.StringVar(&c.server, "server", "", "use a remote server: a `URL` such as redis://host:6379")
	flag.BoolVar(&c.sample, "sample", true, "put sample data in a database that has no shops")
	flag.BoolVar(&c.https, "https", false, "visitors come over HTTPS, so send their cookie only that way")
	flag.BoolVar(&c.proxied, "proxied", false, "every request comes through a proxy that sets X-Real-IP")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, c)
	stop()
	if err != nil {
		slog.Error("the shop has stopped", "cause", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, c config) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.listen)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	return withStores(ctx, c, func(s stores) error {
		a, err := newApp(ctx, c, s)
		if err != nil {
			return err
		}
		slog.Info("the shop is open", "url", "http://"+listener.Addr().String())
		return a.serve(ctx, listener)
	})
}

// serve answers requests and runs the workers until the context ends, and then
// lets what has begun finish.
func (a *app) serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: a.routes(), MaxHeaderBytes: 16 << 10,
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, c := range a.coupons {
		group.Go(func() error { return c.sale.Orders().Work(ctx, a.storeOrder(c.ID)) })
	}
	group.Go(func() error {
		a.followChanges(ctx)
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		return server.Shutdown(context.WithoutCancel(ctx))
	})
	group.Go(func() error {
		err := server.Serve(listener)
		if ctx.Err() == nil {
			return err
		}
		return nil
	})
	return group.Wait()
}
