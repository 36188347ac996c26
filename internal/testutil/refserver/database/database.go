// Package database runs a real MariaDB or MySQL for a test: on loopback, in a
// scratch directory, with a row binlog.
package database

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql" // registers the driver

	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

// A Kind is a database product.
type Kind string

// MariaDB is the system's, which the Makefile's targets install. MySQL comes from conda-forge,
// as the reference servers do.
const (
	MariaDB Kind = "mariadb"
	MySQL   Kind = "mysql"
)

const (
	mysqlVersion = "9.6.0"
	startTimeout = 3 * time.Minute
)

// A Server is a running database, which ends with the test.
type Server struct {
	Kind Kind
	Addr string
	DB   *sql.DB // as root, in the empty database "app"

	dir     string
	argv    []string
	process *os.Process
	exited  chan struct{}
}

// Start runs a new server. The arguments follow the defaults, and so override them.
func Start(tb testing.TB, kind Kind, args ...string) *Server {
	tb.Helper()
	port, err := refserver.FreePort(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	// The path of a socket must be shorter than that of a test's directory may be.
	dir, err := os.MkdirTemp("", "redstart-db-")
	if err != nil {
		tb.Fatal(err)
	}
	s := &Server{Kind: kind, Addr: "127.0.0.1:" + strconv.Itoa(port), dir: dir}
	tb.Cleanup(func() {
		s.Kill()
		_ = os.RemoveAll(dir)
	})
	// A server that starts deletes the temporary tables in its tmpdir, whoever made them.
	base := []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir, "--innodb-flush-log-at-trx-commit=2"}
	if os.Geteuid() == 0 {
		base = append(base, "--user=root")
	}
	s.argv = slices.Concat(s.initialize(tb, base), []string{
		"--bind-address=127.0.0.1", "--port=" + strconv.Itoa(port), "--socket=" + filepath.Join(dir, "socket"),
		"--log-error=" + filepath.Join(dir, "log"), "--character-set-server=utf8mb4", "--server-id=1",
		"--log-bin=binlog", "--sync-binlog=0", "--binlog-format=ROW", "--binlog-row-metadata=FULL",
	}, args)
	s.DB = open(tb, "root@tcp("+s.Addr+")/")
	s.Restart(tb)
	s.Exec(tb, "CREATE DATABASE app", "CREATE USER sync@'127.0.0.1' IDENTIFIED BY 'sync-secret'",
		"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO sync@'127.0.0.1'", "GRANT SELECT ON app.* TO sync@'127.0.0.1'")
	s.DB = open(tb, s.DSN())
	return s
}

// initialize makes the data directory, and returns the first arguments of the server's command line.
func (s *Server) initialize(tb testing.TB, base []string) []string {
	tb.Helper()
	if s.Kind == MySQL {
		bin, err := refserver.InstallPackage(tb.Context(), refserver.Kind{Name: "mysql", Version: mysqlVersion}, "mysqld")
		if err != nil {
			tb.Fatal(err)
		}
		argv := slices.Concat([]string{filepath.Join(bin, "mysqld")}, base)
		run(tb, append(argv, "--initialize-insecure")...)
		return append(argv, "--loose-mysqlx=OFF", "--gtid-mode=ON", "--enforce-gtid-consistency=ON")
	}
	program, err := exec.LookPath("mariadbd")
	if err != nil {
		tb.Fatalf("%v: run this test through make, which finds or installs MariaDB", err)
	}
	run(tb, slices.Concat([]string{"mariadb-install-db"}, base, []string{"--auth-root-authentication-method=normal", "--skip-test-db"})...)
	return slices.Concat([]string{program}, base)
}

func run(tb testing.TB, argv ...string) {
	tb.Helper()
	if out, err := exec.CommandContext(tb.Context(), argv[0], argv[1:]...).CombinedOutput(); err != nil {
		tb.Fatalf("%v: %v\n%s", argv, err, out)
	}
}

func open(tb testing.TB, dsn string) *sql.DB {
	tb.Helper()
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = db.Close() })
	return db
}

// DSN is what go-sql-driver needs to log in as root.
func (s *Server) DSN() string { return "root@tcp(" + s.Addr + ")/app" }

// URL is what a rule file needs to log in with only the privileges that replication needs.
func (s *Server) URL() string { return fmt.Sprintf("mysql://sync:sync-secret@%s/app", s.Addr) }

// Exec runs statements in one session.
func (s *Server) Exec(tb testing.TB, statements ...string) {
	tb.Helper()
	ctx := context.WithoutCancel(tb.Context()) // also called during cleanup
	conn, err := s.DB.Conn(ctx)
	if err != nil {
		tb.Fatal(err)
	}
	defer conn.Close() //nolint:errcheck // it only returns to the pool
	for _, statement := range statements {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			tb.Fatalf("%.200s: %v", statement, err)
		}
	}
}

// Kill ends the process at once.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Kill() // it may have ended already
		<-s.exited
	}
}

// Restart kills the server if it runs, and starts it on the same directory and port.
func (s *Server) Restart(tb testing.TB) {
	tb.Helper()
	s.Kill()
	cmd := exec.Command(s.argv[0], s.argv[1:]...)
	refserver.DieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // the process is normally killed
		close(exited)
	}()
	for deadline := time.After(startTimeout); s.DB.PingContext(tb.Context()) != nil; {
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
		tb.Fatalf("%s did not start:\n%s", s.Kind, log)
	}
}
