package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/redstart-db/redstart/internal/tool/binlog"
)

const syncUsage = `usage: redstart sync RULES [--check | --reset]

Follows the binlog of MySQL or MariaDB by the rules in a YAML file; see docs/sync.md.
  --check  test the rules, the database and the target, print the rules and exit
  --reset  discard the stored position, and drop or rewrite every key of the rules`

func runSync(args []string) error {
	check, reset := slices.Contains(args, "--check"), slices.Contains(args, "--reset")
	if slices.Contains(args, "--help") || slices.Contains(args, "-h") {
		fmt.Println(syncUsage)
		return nil
	}
	args = slices.DeleteFunc(args, func(arg string) bool { return arg == "--check" || arg == "--reset" })
	if len(args) != 1 || strings.HasPrefix(args[0], "-") || check && reset {
		return errors.New(syncUsage)
	}
	c, err := binlog.Load(args[0])
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	follower := binlog.New(c, slog.New(slog.NewTextHandler(os.Stdout, nil)), reset)
	if check {
		fmt.Print(c)
		return follower.Check(ctx)
	}
	if c.Metrics != "" {
		l, err := net.Listen("tcp", c.Metrics)
		if err != nil {
			return fmt.Errorf("metrics: %w", err)
		}
		web := &http.Server{Handler: follower.Handler(), ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second}
		go web.Serve(l)   //nolint:errcheck // it ends by Close
		defer web.Close() //nolint:errcheck // the process is ending
	}
	return follower.Run(ctx)
}
