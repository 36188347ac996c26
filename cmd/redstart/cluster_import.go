package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/tool/clusterctl"
	"github.com/redstart-db/redstart/internal/tool/importer"
)

// sourceConnectionFlags is connectionFlags for the source of an import.
type sourceConnectionFlags struct {
	User     string `help:"User to log in to the source as."`
	Password string `env:"REDSTART_FROM_PASSWORD" help:"Password of the source."`
	TLS      bool   `help:"Connect to the source with TLS."`
	CACert   string `name:"cacert" type:"existingfile" help:"CA certificates to trust for the source, in PEM."`
	Cert     string `type:"existingfile" help:"Client certificate for the source, in PEM."`
	Key      string `type:"existingfile" help:"Its private key, in PEM."`
}

type importArgs struct {
	anyNode
	From    string                `required:"" placeholder:"ADDR" help:"Address of the Redis or Valkey, or of any node of its cluster."`
	Login   sourceConnectionFlags `embed:"" prefix:"from-"`
	DB      *int                  `help:"The one database to import. Without this, a key outside database 0 is an error."`
	Replace bool                  `help:"Delete the keys and functions that the cluster holds."`
	Once    bool                  `help:"Cut over as soon as the source receives no writes, without waiting for Ctrl-C."`
	dryRun
}

const cutOverInstructions = `To cut over:
  1. Stop the clients that write to the source.
  2. Press Ctrl-C here, or send SIGTERM, and wait for "The import is complete".
  3. Point the clients at the cluster. Nothing else may write to it before then.`

func (flags importArgs) run(o *clusterctl.Operator) error {
	ctx, abort := context.WithCancelCause(context.Background())
	defer abort(nil)
	if err := config.CheckAddress(flags.From); err != nil {
		return fmt.Errorf("--from: %w", err)
	}
	// This refuses a Redis as the target, which --replace would empty.
	if _, err := o.Status(ctx, flags.Node); err != nil {
		return err
	}
	cutOver := make(chan struct{})
	var mayCutOver atomic.Bool
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		if mayCutOver.Load() {
			o.Out.Printf("Cutting over. A second Ctrl-C aborts.")
			close(cutOver)
			<-signals
		}
		abort(errors.New("interrupted"))
	}()
	caughtUp := func() { mayCutOver.Store(true); o.Out.Printf(cutOverInstructions) }
	if flags.Once {
		caughtUp = sync.OnceFunc(func() { close(cutOver) })
	}
	return importer.Run(ctx, importer.Options{
		Source: flags.From, DialSource: connectionFlags(flags.Login).dial, Target: flags.Node, DialTarget: o.Dial,
		DB: flags.DB, Replace: flags.Replace, DryRun: flags.DryRun, Out: o.Out, CaughtUp: caughtUp, CutOver: cutOver,
	})
}
