package generic

// MIGRATE is the one handler that does I/O. As in Redis, every client waits for
// it, which is what keeps a key from changing between its copy and its deletion.

import (
	"bufio"
	"context"
	"fmt"
	"math"
	"net"
	"strconv"
	"time"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/network/certs"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
)

const migratedKey = command.RW | command.Access | command.Delete

// minJournalTimeout keeps a timeout that suits the network from being too short for an fsync.
const minJournalTimeout = 5 * time.Second

// Moving many keys takes many calls, so connections are cached.
const (
	maxMigrationTargets  = 64
	migrationIdleTimeout = 10 * time.Second
)

// Migrator is MIGRATE with its cached connections, under the engine's lock.
type Migrator struct {
	targets map[migrationRoute]*migrationTarget
}

// migrationRoute includes the credentials, so that no call reuses another's authentication.
type migrationRoute struct{ address, credentials string }

// Connections returns how many connections are cached.
func (g *Migrator) Connections() int { return len(g.targets) }

// CloseIdle closes the connections idle for over migrationIdleTimeout. now is the clock's Elapsed.
func (g *Migrator) CloseIdle(now time.Duration) {
	for route, t := range g.targets {
		if now-t.lastUsed > migrationIdleTimeout {
			g.drop(route)
		}
	}
}

// Close closes every connection.
func (g *Migrator) Close() { g.CloseIdle(math.MaxInt64) }

func (g *Migrator) drop(route migrationRoute) {
	_ = g.targets[route].conn.Close() // Nothing is unsent.
	delete(g.targets, route)
}

// Commands returns the entry of MIGRATE.
func (g *Migrator) Commands() []engine.Command {
	return []engine.Command{{
		Name: "migrate", Arity: -6, Flags: command.WriteSlow | command.SendsValues, Run: g.migrate, FindKeys: migrateKeys, Group: "generic",
		Keys: append(command.KeyAt(3, migratedKey),
			command.KeySpec{Flags: migratedKey | command.Incomplete, Keyword: "KEYS", Index: -2, Last: -1, Step: 1}),
		ACL: acl.Keyspace | acl.Dangerous, Tips: "nondeterministic_output",
		Since: "2.6.0", Summary: "Moves or copies keys to another server.",
	}}
}

type migration struct {
	isCopy, replace bool
	credentials     [][]byte
	from, to        int // the arguments that are keys
}

func parseMigration(args [][]byte) (migration, error) {
	m := migration{from: 3, to: 4}
	for i := 6; i < len(args); i++ {
		switch remaining := len(args) - i - 1; {
		case resp.Is(args[i], "copy"):
			m.isCopy = true
		case resp.Is(args[i], "replace"):
			m.replace = true
		case resp.Is(args[i], "auth") && remaining >= 1:
			m.credentials, i = args[i+1:i+2], i+1
		case resp.Is(args[i], "auth2") && remaining >= 2:
			m.credentials, i = args[i+1:i+3], i+2
		case !resp.Is(args[i], "keys"):
			return m, command.ErrSyntax
		case len(args[3]) > 0:
			return m, command.Error("ERR When using MIGRATE KEYS option, the key argument must be set to the empty string")
		default:
			m.from, m.to = i+1, len(args)
			return m, nil
		}
	}
	return m, nil
}

func migrateKeys(args [][]byte, found []command.KeyArg) []command.KeyArg {
	m, _ := parseMigration(args) // A request with an error touches no key.
	for i := m.from; i < m.to; i++ {
		found = append(found, command.KeyArg{Index: i, Flags: migratedKey})
	}
	return found
}

func (g *Migrator) migrate(c *engine.Call) error {
	m, err := parseMigration(c.Args)
	if err != nil {
		return err
	}
	millis, err := c.Int(5)
	if err != nil {
		return err
	}
	if _, err := c.Int(4); err != nil {
		return err
	}
	var keys []*keyspace.Key
	for i := m.from; i < m.to; i++ {
		if k := c.Read(i); k.Exists() {
			keys = append(keys, k)
		}
	}
	if len(keys) == 0 {
		c.Reply.Status("NOKEY")
		return nil
	}
	timeout := time.Second
	if millis > 0 {
		timeout = time.Duration(min(millis, (24*time.Hour).Milliseconds())) * time.Millisecond
	}
	// The target must not get a value that a crash could still undo here.
	if err := c.WaitUntilDurable(keys, max(timeout, minJournalTimeout)); err != nil {
		return err
	}
	route := migrationRoute{net.JoinHostPort(string(c.Args[1]), string(c.Args[2])), fmt.Sprintf("%q", m.credentials)}
	t, err := g.connect(c, &m, route, timeout)
	if err != nil {
		return err
	}
	err = m.transfer(c, t, keys)
	t.lastUsed = c.Engine.Clock.Elapsed()
	if t.connErr != nil || len(g.targets) > maxMigrationTargets {
		g.drop(route)
	}
	return err
}

// connect returns a connection that is ready for the keys. If the target has closed
// the cached one, it dials again.
func (g *Migrator) connect(c *engine.Call, m *migration, route migrationRoute, timeout time.Duration) (*migrationTarget, error) {
	if t := g.targets[route]; t != nil {
		t.timeout = timeout
		if m.prepare(t, c.Args[4]) == nil {
			return t, nil
		}
		g.drop(route)
	}
	t, err := dialMigrationTarget(c.Config(), route.address, timeout)
	if err != nil {
		return nil, err
	}
	if g.targets == nil {
		g.targets = map[migrationRoute]*migrationTarget{}
	}
	g.targets[route] = t
	if err := m.prepare(t, c.Args[4]); err != nil {
		g.drop(route)
		return nil, err
	}
	return t, nil
}

// prepare waits for its replies, so that no key is restored in the wrong database.
func (m *migration) prepare(t *migrationTarget, db []byte) error {
	if m.credentials != nil {
		t.send(append([][]byte{[]byte("AUTH")}, m.credentials...)...)
		if err := t.receive(); err != nil {
			return err
		}
	}
	t.send([]byte("SELECT"), db)
	return t.receive()
}

// transfer deletes each key that the target has accepted, and returns the first error.
func (m *migration) transfer(c *engine.Call, t *migrationTarget, keys []*keyspace.Key) (firstErr error) {
	for _, k := range keys {
		var ttl int64
		if k.ExpiresAt() != 0 {
			ttl = max(k.ExpiresAt()-c.Now(), 1)
		}
		args := [][]byte{[]byte("RESTORE"), k.Name, strconv.AppendInt(nil, ttl, 10), snapshot.Dump(k)}
		if m.replace {
			args = append(args, []byte("REPLACE"))
		}
		t.send(args...)
	}
	for _, k := range keys {
		err := t.receive()
		if err == nil && !m.isCopy && k.Delete() {
			c.EffectOf("DEL", k.Name)
			c.Notify(k, config.EventGeneric, "del")
		}
		if firstErr == nil {
			firstErr = err
		}
	}
	c.Reply.OK()
	return firstErr
}

// migrationTarget is a connection whose timeout applies to each read and write, not the whole transfer.
type migrationTarget struct {
	conn     *respclient.Conn
	timeout  time.Duration
	lastUsed time.Duration
	out      *bufio.Writer
	connErr  error
}

const (
	errMigrateWrite command.Error = "IOERR error or timeout writing to target instance"
	errMigrateRead  command.Error = "IOERR error or timeout reading to target instance"
)

// dialMigrationTarget uses TLS under tls-cluster, as Redis does even outside a cluster.
func dialMigrationTarget(c *config.Config, address string, timeout time.Duration) (*migrationTarget, error) {
	var dialer respclient.Dialer
	var err error
	if c.Cluster.TLS {
		if dialer.TLS, err = certs.Client(c); err != nil {
			return nil, command.Errorf("ERR %v", err)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	nc, err := dialer.Connect(ctx, address)
	if err != nil {
		return nil, errMigrateWrite
	}
	t := &migrationTarget{conn: respclient.NewConn(nc, 0), timeout: timeout}
	t.conn.Timeout, t.out = func() time.Duration { return t.timeout }, bufio.NewWriter(t.conn)
	return t, nil
}

func (t *migrationTarget) send(args ...[]byte) {
	_, _ = t.out.Write(resp.AppendCommand(nil, args...)) // Flush reports the error.
}

func (t *migrationTarget) receive() error {
	if t.connErr == nil && t.out.Flush() != nil {
		t.connErr = errMigrateWrite
	}
	if t.connErr != nil {
		return t.connErr
	}
	switch reply, err := t.conn.ReadReply(); {
	case err == nil && reply.IsError():
		return command.Errorf("ERR Target instance replied with error: %s", reply.Text)
	case err != nil || string(reply.Text) != "OK":
		t.connErr = errMigrateRead
	}
	return t.connErr
}
