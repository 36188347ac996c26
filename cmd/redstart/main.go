// Redstart is a server that replaces Redis under unchanged clients.
//
//	redstart [redis.conf] [--name value ...]
package main

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"

	"github.com/redstart-db/redstart/internal/server"
	"github.com/redstart-db/redstart/internal/tool/cli"
)

// subcommand is a first argument that runs something instead of a server.
type subcommand struct {
	summary string
	run     func(args []string) error
}

var subcommands = map[string]subcommand{
	"check":   {"Verify a data directory: check DIR [--repair] [--name value ...]", runCheck},
	"cli":     {"Send commands to a server: cli [option ...] [command]; see cli --help", runCLI},
	"cluster": {"Create, show or change a cluster or a group; see cluster --help", runCluster},
	"serve":   {"Run the server; the default", serve},
	"sync":    {"Keep keys in sync with MySQL or MariaDB: sync RULES [--check | --reset]", runSync},
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "redstart:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 0 {
		return serve(nil)
	}
	switch sub, named := subcommands[args[0]]; {
	case named:
		return sub.run(args[1:])
	case args[0] == "-h" || args[0] == "--help" || args[0] == "help":
		printUsage()
	case args[0] == "-v" || args[0] == "--version":
		// Tools that look for a version of redis-server read the v= field.
		fmt.Printf("Redstart server v=%s redstart=%s %s\n", server.RedisVersion, server.Version(), runtime.Version())
	default:
		return serve(args)
	}
	return nil
}

// runCLI does not return, since the client prints its own errors and chooses the exit status.
func runCLI(args []string) error {
	os.Exit(cli.Main(args, os.Stdin, os.Stdout, os.Stderr))
	return nil
}

func printUsage() {
	fmt.Print(`Usage: redstart [redis.conf] [--name value ...] [-]
       redstart COMMAND [argument ...]

Any setting of redis.conf can be an option, which overrides the file:
  redstart --port 7000 --dir /var/lib/redstart
  redstart /etc/redis/redis.conf --appendonly yes
  redstart --appendonly no --save ""          (keep nothing on disk)
  echo "maxmemory 1gb" | redstart -           (read settings from standard input)
docs/configuration.md lists the settings.

Commands:
`)
	for _, name := range slices.Sorted(maps.Keys(subcommands)) {
		fmt.Printf("  %-8s%s\n", name, subcommands[name].summary)
	}
}
