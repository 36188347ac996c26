//go:build databases

package binlog

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redstart-db/redstart"
	"github.com/redstart-db/redstart/internal/testutil/refserver/database"
	"github.com/redstart-db/redstart/kit"
)

var kindFlag = flag.String("database", "mariadb", "mariadb, mysql, or mysql-nogtid")

func startDatabase(tb testing.TB, args ...string) *database.Server {
	name, noGTIDs := strings.CutSuffix(*kindFlag, "-nogtid")
	if noGTIDs {
		args = append(args, "--gtid-mode=OFF", "--enforce-gtid-consistency=OFF", "--innodb-native-foreign-keys=ON")
	}
	db := database.Start(tb, database.Kind(name), append(args, "--default-time-zone=+05:30")...)
	if noGTIDs {
		db.Exec(tb, "GRANT PROCESS ON *.* TO sync@'127.0.0.1'")
	}
	db.DB.SetMaxIdleConns(0) // so that no session's settings outlive it
	return db
}

// A harness is a database, a target, and the syncs between them.
type harness struct {
	testing.TB
	db     *database.Server
	client *kit.Client
	// Parts of the rule file.
	source, target, extraSettings string
}

func newHarness(tb testing.TB, db *database.Server, url string) *harness {
	if url == "" {
		server, err := redstart.Open(redstart.Options{Addr: "127.0.0.1:0"})
		must(tb, err)
		tb.Cleanup(func() { server.Close() })
		url = "redis://" + server.Addr()
	}
	client, err := kit.Open(tb.Context(), url, kit.Options{})
	must(tb, err)
	tb.Cleanup(client.Close)
	r := &harness{TB: tb, db: db, client: client, source: fmt.Sprintf("url: %q", db.URL()), target: fmt.Sprintf("url: %q", url)}
	r.execSQL("DROP DATABASE app", "CREATE DATABASE app", "USE app", "CREATE TABLE mark (id INT PRIMARY KEY, n INT)", "INSERT INTO mark VALUES (1, 0)")
	return r
}

func (r *harness) execSQL(statements ...string) {
	r.Helper()
	r.db.Exec(r, statements...)
}

func (r *harness) buildRuleFile(rules ...string) []byte {
	rules = append(rules, `table: mark, action: hash, key: "mark:${id}", warm: true`)
	return fmt.Appendf(nil, "source: {%s}\ntarget: {%s}\nrules:\n- {%s}\n%s", r.source, r.target, strings.Join(rules, "}\n- {"), r.extraSettings)
}

func (r *harness) config(rules ...string) *Config {
	r.Helper()
	c, err := parse("rules.yaml", r.buildRuleFile(rules...))
	must(r, err)
	return c
}

type runningSync struct {
	*Sync
	stop func()
	done chan error

	mu     sync.Mutex
	output bytes.Buffer
}

func (p *runningSync) Write(line []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(line)
}

func (p *runningSync) readLog() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

func (r *harness) launch(c *Config, reset bool) *runningSync {
	ctx, cancel := context.WithCancel(context.Background())
	p, ended := &runningSync{done: make(chan error, 1)}, make(chan struct{})
	p.Sync, p.stop = New(c, slog.New(slog.NewTextHandler(p, nil)), reset), func() { cancel(); <-ended }
	go func() {
		defer close(ended)
		err := p.Run(ctx)
		fmt.Fprintln(p, "ended:", err)
		p.done <- err
	}()
	r.Cleanup(func() {
		p.stop()
		if r.Failed() || strings.Contains(p.readLog(), "secret") {
			r.Errorf("the log:\n%s", p.readLog())
		}
	})
	return p
}

// start returns a sync that is following.
func (r *harness) start(rules ...string) *runningSync {
	r.Helper()
	p := r.launch(r.config(rules...), false)
	r.waitUntil("the sync to follow", func() bool {
		if len(p.done) > 0 {
			r.Fatal(<-p.done)
		}
		return p.metrics.following.Load()
	})
	return p
}

func (r *harness) waitUntil(description string, condition func() bool) {
	r.Helper()
	for deadline := time.Now().Add(*waitTimeoutFlag); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("timed out waiting for %s", description)
		}
	}
}

var waitTimeoutFlag = flag.Duration("wait-timeout", time.Minute, "how long to wait for a condition")

// execAndWait runs statements, and waits until the sync has stored a later position.
func (r *harness) execAndWait(statements ...string) {
	r.Helper()
	r.execSQL(statements...)
	r.execSQL("UPDATE mark SET n = n + 1")
	logged := r.binlogStatus()
	r.waitUntil("the position", func() bool {
		p, err := decodePosition(r.do("HGET", "redstart-sync:{default}", "position"))
		return err == nil && filePosition(p.File, fmt.Sprint(p.Offset)).Compare(filePosition(logged[0], logged[1])) >= 0
	})
}

func (r *harness) binlogStatus() []string {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	s, err := connect(ctx, r.config())
	must(r, err)
	status, err := s.binlogStatus()
	must(r, err)
	return status
}

// do returns a reply as text, or nothing for a failure.
func (r *harness) do(command, key string, args ...string) string {
	reply, err := r.client.Retry(r.Context(), r.client.B().Arbitrary(command).Keys(key).Args(args...).Build()).ToAny()
	if err != nil {
		return ""
	}
	return fmt.Sprint(reply)
}

// expect takes key, value pairs. An empty value means that the key is absent.
func (r *harness) expect(pairs ...string) {
	r.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := r.do("GET", pairs[i]); got != pairs[i+1] {
			r.Errorf("%s is %q, expected %q", pairs[i], got, pairs[i+1])
		}
	}
}

func (r *harness) readStream(key string) (all []string) {
	entries, err := r.client.Retry(r.Context(), r.client.B().Xrange().Key(key).Start("-").End("+").Build()).AsXRange()
	must(r, err)
	for _, e := range entries {
		all = append(all, e.FieldValues["op"]+e.FieldValues["before"]+e.FieldValues["after"])
	}
	return all
}

func (r *harness) expectEntries(key string, expected ...string) {
	r.Helper()
	if got := r.readStream(key); fmt.Sprint(got) != fmt.Sprint(expected) {
		r.Errorf("%s has %.2000v, expected %v", key, fmt.Sprint(got), expected)
	}
}

// numbersTable is a table of the numbers below a power of ten, in the column n.
func numbersTable(digits int) string {
	sum, from := "0", []string{}
	for i := range digits {
		sum = fmt.Sprintf("(%s) * 10 + d%d.d", sum, i)
		from = append(from, fmt.Sprintf("(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9) d%d", i))
	}
	return fmt.Sprintf("(SELECT %s n FROM %s) numbers", sum, strings.Join(from, ", "))
}
