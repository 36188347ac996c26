//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/redstart-db/redstart/bench/report"
	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

var referenceServers = []refserver.Kind{refserver.Redis, refserver.Valkey}

// A session is one run of the benchmark.
type session struct {
	rows     *regexp.Regexp
	slow     bool
	rounds   int
	duration time.Duration
	servers  []string
	redstart string
	dir      string
	port     int    // the first of the servers' ports, or zero
	results  string // the file, if any
	profiles string // the directory, if any

	activeServers       []*server         // those of the current row
	programs            map[string]string // by server name
	serverCore, ownCore int
	spareCores          []int
}

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(ctx context.Context) error {
	if replies := os.Getenv(floorVariable); replies != "" {
		return serveFloor(ctx, replies)
	}
	known := report.Servers
	s := &session{}
	rows := flag.String("rows", "", "run the rows whose names match this `regexp`")
	list := flag.Bool("list", false, "list the rows that would run, and stop")
	servers := flag.String("servers", strings.Join(known, ","), "the `servers` to measure")
	flag.BoolVar(&s.slow, "slow", false, "include the rows that take minutes")
	flag.IntVar(&s.rounds, "rounds", 3, "how many times to measure each row on each server")
	flag.DurationVar(&s.duration, "duration", 200*time.Millisecond, "how long a timed round lasts; in the command table, a tenth of this")
	flag.StringVar(&s.redstart, "redstart", "", "measure this `binary` instead of building ./cmd/redstart")
	flag.StringVar(&s.dir, "dir", os.TempDir(), "the `directory` under which servers keep their files")
	flag.IntVar(&s.port, "port", 0, "put the servers on the ten ports from this `number` on, not on any that are free")
	flag.StringVar(&s.results, "results", "", "merge each row, as it ends, into this CSV `file`")
	flag.StringVar(&s.profiles, "profile", "", "keep a CPU profile of Redstart for each row in this `directory`, and print its top; needs perf")
	resume := flag.Bool("resume", false, "leave out the rows that -results already holds")
	show := flag.Bool("report", false, "print the tables of -results, and stop")
	page := flag.String("page", "", "write the tables of -results into this Markdown `file` and the chart beside it, and stop")
	flag.Parse()

	var err error
	if s.rows, err = regexp.Compile(*rows); err != nil {
		return fmt.Errorf("-rows: %w", err)
	}
	for name := range strings.SplitSeq(*servers, ",") {
		if !slices.Contains(known, name) || slices.Contains(s.servers, name) {
			return fmt.Errorf("-servers: %q is unknown or repeated; choose among %s", name, strings.Join(known, ", "))
		}
		s.servers = append(s.servers, name)
	}
	slices.SortFunc(s.servers, func(a, b string) int { return slices.Index(known, a) - slices.Index(known, b) })
	chosen := selectRows(groups, s.rows, s.slow)
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; choose rows with -rows", flag.Arg(0))
	case s.rounds < 1 || s.duration <= 0:
		return errors.New("-rounds and -duration must be above zero")
	case len(chosen) == 0:
		return fmt.Errorf("no row matches %q; -list -slow names them all, and slow rows need -slow", *rows)
	case s.results == "" && (*resume || *show || *page != ""):
		return errors.New("-resume, -report and -page need -results")
	case *list:
		listRows(chosen)
		return nil
	case *show:
		return printResults(s.results, selectRows(groups, s.rows, true))
	case *page != "":
		return writePage(s.results, *page)
	case *resume:
		if chosen, err = withoutSaved(s.results, chosen); err != nil {
			return err
		}
	}
	if s.dir, err = os.MkdirTemp(s.dir, "redstart-bench-"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(s.dir) }()
	if err := s.findPrograms(ctx); err != nil {
		return err
	}
	if err := s.divideCores(); err != nil {
		return err
	}
	fmt.Print(s.describeConditions(ctx))
	return s.runGroups(ctx, chosen)
}

func listRows(groups []group) {
	for _, g := range groups {
		for _, r := range g.rows {
			if r.slow {
				r.name += " (slow)"
			}
			fmt.Println(r.name)
		}
	}
}

// findPrograms builds or installs each chosen server.
func (s *session) findPrograms(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if s.redstart == "" && slices.Contains(s.servers, report.Subject) {
		s.redstart = filepath.Join(s.dir, "redstart")
		build := exec.CommandContext(ctx, "go", "build", "-o", s.redstart, "github.com/redstart-db/redstart/cmd/redstart")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("building Redstart: %w\n%s", err, out)
		}
	}
	s.programs = map[string]string{report.Subject: s.redstart, report.Floor: self, memcached: memcached}
	for _, kind := range referenceServers {
		if slices.Contains(s.servers, kind.Name) {
			bin, err := refserver.Install(ctx, kind)
			if err != nil {
				return err
			}
			s.programs[kind.Name] = filepath.Join(bin, kind.Name+"-server")
		}
	}
	return nil
}

// describeConditions describes the run, for the top of the report.
func (s *session) describeConditions(ctx context.Context) string {
	commandOutput := func(command ...string) string {
		out, err := exec.CommandContext(ctx, command[0], command[1:]...).Output()
		if err != nil {
			return "unknown"
		}
		return strings.TrimSpace(string(out))
	}
	var text strings.Builder
	text.WriteString("# Benchmark\n\n")
	for _, name := range s.servers {
		if name != report.Floor {
			fmt.Fprintf(&text, "- %s: `%s`\n", name, commandOutput(s.programs[name], "--version"))
		}
	}
	fmt.Fprintf(&text, "- Source: %s. Flags: `%s`\n", commandOutput("git", "describe", "--always", "--dirty"),
		strings.Join(append([]string{"bench"}, os.Args[1:]...), " "))
	fmt.Fprintf(&text, "- Hardware: %s. %s. Files on %s.\n", describeHardware(), commandOutput("uname", "-srm"),
		commandOutput("findmnt", "-no", "FSTYPE", "-T", s.dir))
	fmt.Fprintf(&text, "- Every thread of a server runs on CPU %d and the load on CPU %d, over loopback TCP. "+
		"Persistence is off unless a group says otherwise.\n", s.serverCore, s.ownCore)
	fmt.Fprintf(&text, "- Results are medians of %d interleaved rounds; a timed round lasts %v, or a tenth of that in the command table. "+
		"A ratio above 1 is Redstart's speedup over the better reference server.\n\n", s.rounds, s.duration)
	return text.String()
}
