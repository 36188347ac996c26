package clusterctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"

	"strconv"
	"time"

	"github.com/redstart-db/redstart/internal/testutil/refserver"
	"github.com/redstart-db/redstart/internal/tool/progress"
)

// Demo is a temporary local cluster.
type Demo struct {
	// Program is the server's binary.
	Program          string
	Shards, Replicas int
	// Port is the first node's. The others follow it, then the spare nodes for one
	// more shard, and then the console.
	Port int
}

// Run starts the cluster, and when the context ends stops it and deletes its data.
func (d Demo) Run(ctx context.Context, out *progress.Display) (err error) {
	const maxShards = 16
	if d.Shards < 1 || d.Shards > maxShards {
		return fmt.Errorf("a demo has 1 to %d shards", maxShards)
	}
	if err := checkSize(d.Replicas + 1); err != nil {
		return err
	}
	members := d.Shards * (d.Replicas + 1)
	console := d.Port + members + d.Replicas + 1
	if err := checkFree(ctx, d.Port, console); err != nil {
		return fmt.Errorf("%w; choose others with --port", err)
	}
	var addrs []string
	var servers []*refserver.Server
	defer func() {
		for _, s := range servers {
			err = errors.Join(err, s.Stop())
		}
	}()
	for port := d.Port; port < console; port++ {
		args := []string{"--cluster-enabled", "yes", "--appendonly", "yes", "--io-threads", "1", "--logfile", "log"}
		if port == d.Port {
			args = append(args, "--http-port", strconv.Itoa(console))
		}
		s, err := refserver.StartProgram(ctx, d.Program, refserver.Options{Port: port, Args: args})
		if err != nil {
			return err
		}
		servers, addrs = append(servers, s), append(addrs, s.Addr)
	}
	creating, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	if err := (&Operator{Out: out}).Create(creating, addrs[:members], d.Replicas); err != nil {
		return err
	}
	d.printUsage(out, servers, members, console)
	<-ctx.Done()
	return nil
}

func checkFree(ctx context.Context, first, last int) error {
	if first < 1 || last > math.MaxUint16 {
		return fmt.Errorf("ports %d to %d do not all exist", first, last)
	}
	for port := first; port <= last; port++ {
		l, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
		if err != nil {
			return fmt.Errorf("the demo needs ports %d to %d: %w", first, last, err)
		}
		_ = l.Close()
	}
	return nil
}

func (d Demo) printUsage(out *progress.Display, servers []*refserver.Server, members, console int) {
	first, last, spares := servers[0], servers[members-1], ""
	for _, s := range servers[members:] {
		spares += " " + s.Addr
	}
	out.Printf("\n%s\n", formatTable(func(w io.Writer) {
		fmt.Fprintf(w, "Send a command\tredstart cli -p %d SET greeting hello\n", first.Port)
		fmt.Fprintf(w, "Watch\thttp://127.0.0.1:%d\n", console)
		fmt.Fprintf(w, "Add a shard\tredstart cluster add-shard %s%s\n", first.Addr, spares)
		fmt.Fprintf(w, "Stop a node\tredstart cli -p %d SHUTDOWN\n", last.Port)
	}))
	out.Printf("Ready. Ctrl-C stops the cluster and deletes its data.")
}
