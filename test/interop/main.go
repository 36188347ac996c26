// Interop runs real clients and frameworks, unchanged, against a server process, and prints a line
// for each. `make interop` installs them and runs it; docs/clients.md has the details.
//
// Each client gets a server of its own, with the journal on, or joins one shared cluster. A
// client's checks report in lines of output: "version V" once, and "check NAME" before each
// check. They pass if they end without error.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"golang.org/x/sync/errgroup"

	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

const (
	// redstartProgram is where `make build` leaves the server.
	redstartProgram = "../../bin/redstart"
	// clientTimeout ends a client that hangs. It allows for a machine that is very busy.
	clientTimeout = 10 * time.Minute
	// clientConcurrency is above two because clients spend part of their time waiting for timers.
	clientConcurrency = 3
)

// A client is a library or framework and its checks.
type client struct {
	name   string
	checks scenario
}

// A scenario starts the processes that it needs of a server, and runs checks against them.
type scenario func(ctx context.Context, server serverProgram, out io.Writer) error

// A serverProgram is Redstart or a reference server.
type serverProgram struct{ name, program string }

// The slowest come first.
var clients = []client{
	{"Spring Boot", standalone(shortLivedJava("spring", "SpringChecks").run)},
	{"Redisson", standalone(shortLivedJava("redisson", "RedissonChecks").run)},
	{"Redisson 3", standalone(shortLivedJava("redisson3", "RedissonChecks").run)},
	{"Lettuce", standalone(shortLivedJava("lettuce", "LettuceChecks").run)},
	{"Jedis", standalone(shortLivedJava("jedis", "JedisChecks").run)},
	{"Celery", standalone(python("celery_tasks.py").run)},
	{"redis-py", standalone(python("redis_py.py").run)},
	{"BullMQ", standalone(node("bullmq.js").run)},
	{"ioredis", standalone(node("ioredis.js").run)},
	{"go-redis", standalone(checkGoRedis)},
	{"rueidis", standalone(checkRueidis)},
	{"redis_exporter", standalone(checkExporter)},
	{"kit lock with Redisson", standalone(checkSharedLock)},
	{"failover: Spring Boot", throughFailover(aFollower, shortLivedJava("spring", "SpringFailover").runFailoverClient)},
	{"failover: Redisson", throughFailover(aFollower, shortLivedJava("redisson", "RedissonFailover").runFailoverClient)},
	{"failover: Jedis", throughFailover(thePrimary, shortLivedJava("jedis", "JedisFailover").runFailoverClient)},
	{"failover: redis-py", throughFailover(thePrimary, python("failover.py").runFailoverClient)},
	{"failover: go-redis", throughFailover(thePrimary, followWithGoRedis)},
	{"failover: kit", throughFailover(thePrimary, followWithKit)},
}

// These all run at once, after the others.
var clusterClients = []client{
	inCluster("cluster: Spring Boot", shortLivedJava("spring", "SpringCluster").runInCluster),
	inCluster("cluster: Redisson", shortLivedJava("redisson", "RedissonCluster").runInCluster),
	inCluster("cluster: Jedis", shortLivedJava("jedis", "JedisInCluster").runInCluster),
	inCluster("cluster: BullMQ", node("cluster.js").runInCluster),
	inCluster("cluster: redis-py", python("cluster.py").runInCluster),
	inCluster("cluster: go-redis", goRedisInCluster),
	inCluster("cluster: kit", kitInCluster),
	inCluster("cluster: Redis's tools", toolsInCluster),
}

var verbose = flag.Bool("v", false, "print the output of checks that pass too")

func main() {
	server := flag.String("server", "redstart", "the server to check the clients against: redstart or redis")
	only := flag.String("only", "", "run what has a name that matches this `regexp`, in any letter case")
	bench := flag.Bool("bench", false, "measure BullMQ and Redisson on Redstart, Redis and Valkey instead")
	flag.Parse()
	logging.Disable() // go-redis logs every connection that a failover breaks
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	selected, err := regexp.Compile("(?i)" + *only)
	if err == nil && *bench {
		err = benchmark(ctx, selected)
	} else if err == nil {
		err = checkAll(ctx, *server, selected)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "interop:", err)
		os.Exit(1)
	}
}

func checkAll(ctx context.Context, server string, selected *regexp.Regexp) error {
	excluded := func(c client) bool { return !selected.MatchString(c.name) }
	isolated, clustered := slices.DeleteFunc(slices.Clone(clients), excluded), slices.DeleteFunc(slices.Clone(clusterClients), excluded)
	total := len(isolated) + len(clustered)
	if total == 0 {
		return errors.New("-only matches no client")
	}
	found, err := findServerProgram(ctx, server)
	if err != nil {
		return err
	}
	for _, c := range clustered {
		testCluster.register(c.name)
	}
	defer testCluster.close()
	failures := make(chan string, total)
	run := func(chosen []client, concurrency int) error {
		var group errgroup.Group
		group.SetLimit(concurrency)
		for _, c := range chosen {
			group.Go(func() error {
				err := c.report(ctx, found)
				if err != nil {
					failures <- c.name
				}
				return err
			})
		}
		return group.Wait()
	}
	err = errors.Join(run(isolated, clientConcurrency), run(clustered, len(clustered)))
	fmt.Printf("%s: %d passed, %d failed\n", server, total-len(failures), len(failures))
	return err
}

// findServerProgram finds a server by name, and installs it if it is a reference server.
func findServerProgram(ctx context.Context, name string) (serverProgram, error) {
	if name == "redstart" {
		return serverProgram{name, redstartProgram}, nil
	}
	for _, kind := range []refserver.Kind{refserver.Redis, refserver.Valkey} {
		if kind.Name == name {
			bin, err := refserver.Install(ctx, kind)
			return serverProgram{name, bin + "/" + name + "-server"}, err
		}
	}
	return serverProgram{}, fmt.Errorf("no server is named %q", name)
}

// report runs the client's checks and prints their line, with all their output if they failed.
func (c client) report(ctx context.Context, server serverProgram) error {
	ctx, cancel := context.WithTimeout(ctx, clientTimeout)
	defer cancel()
	startTime := time.Now()
	var out bytes.Buffer
	err := c.checks(ctx, server, &out)
	title := strings.Join(append([]string{c.name}, findLines(&out, "version")...), " ")
	checks := findLines(&out, "check")
	if err == nil && len(checks) == 0 {
		err = errors.New("no check ran")
	}
	if err != nil {
		fmt.Printf("FAIL  %-32s %v\n      %s\n", title, err, strings.ReplaceAll(out.String(), "\n", "\n      "))
		return fmt.Errorf("%s: %w", c.name, err)
	}
	fmt.Printf("ok    %-32s %2d checks %5.1fs\n", title, len(checks), time.Since(startTime).Seconds())
	if *verbose {
		fmt.Print(&out)
	}
	return nil
}

// standalone is the scenario of one server with no replica.
func standalone(checks func(context.Context, *refserver.Server, io.Writer) error) scenario {
	return func(ctx context.Context, p serverProgram, out io.Writer) error {
		server, err := refserver.StartProgram(ctx, p.program, refserver.Options{Args: journalArgs("always")})
		if err != nil {
			return err
		}
		return errors.Join(checks(ctx, server, out), server.Stop())
	}
}

func journalArgs(fsync string) []string {
	return []string{"--appendonly", "yes", "--appendfsync", fsync}
}

// findLines returns the rest of each line that starts with a word.
func findLines(out *bytes.Buffer, word string) (texts []string) {
	for line := range strings.Lines(out.String()) {
		if text, ok := strings.CutPrefix(line, word+" "); ok {
			texts = append(texts, strings.TrimSpace(text))
		}
	}
	return texts
}
