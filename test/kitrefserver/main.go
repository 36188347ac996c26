// Kitrefserver runs a command with REDSTART_TEST_URL set to a new reference server.
//
//	kitrefserver redis go test ./kit/...
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"os/signal"

	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

func main() {
	kinds := map[string]refserver.Kind{refserver.Redis.Name: refserver.Redis, refserver.Valkey.Name: refserver.Valkey}
	if len(os.Args) < 3 || kinds[os.Args[1]].Name == "" {
		log.Fatal("usage: kitrefserver redis|valkey COMMAND...")
	}
	if err := run(kinds[os.Args[1]], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(kind refserver.Kind, command []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	server, err := refserver.Start(ctx, kind, refserver.Options{})
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "REDSTART_TEST_URL=redis://"+server.Addr)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return errors.Join(cmd.Run(), server.Stop())
}
