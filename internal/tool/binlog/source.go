package binlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	heartbeatInterval = 500 * time.Millisecond
	// readTimeout is how long the database may send nothing before the connection counts as dead.
	readTimeout = 30 * time.Second
	// longWriteTimeout keeps the database from disconnecting while a repair blocks the reader.
	longWriteTimeout = "net_write_timeout = 86400"
)

// A source is a connection to the database, for one goroutine. It closes when the
// context that made it ends.
type source struct {
	*client.Conn
	config    *Config
	variables map[string]string
	flavor    string
	committed mysql.Position // set by refreshCommitted
	executed  mysql.GTIDSet  // set by refreshCommitted
}

func (e endpoint) dialer(lifetime context.Context) client.Dialer {
	return func(ctx context.Context, network, _ string) (net.Conn, error) {
		if err := lifetime.Err(); err != nil {
			return nil, err
		}
		conn, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, network, net.JoinHostPort(e.url.Hostname(), cmp.Or(e.url.Port(), "3306")))
		if err == nil {
			context.AfterFunc(lifetime, func() { _ = conn.Close() })
		}
		return conn, err
	}
}

func connect(ctx context.Context, c *Config) (*source, error) {
	e := c.source
	password, _ := e.url.User.Password()
	conn, err := client.ConnectWithDialer(ctx, "tcp", e.url.Host, e.url.User.Username(), password, "", e.dialer(ctx), func(conn *client.Conn) error {
		conn.ReadTimeout = readTimeout
		if e.tls != nil {
			conn.SetTLSConfig(e.tls)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("connecting to the database at %s: %w; check the source's url, password and TLS settings", e.url.Host, err)
	}
	s := &source{Conn: conn, config: c, variables: map[string]string{}, flavor: mysql.MySQLFlavor}
	// Rows come as the binlog has them: in their own character sets, and in UTC.
	if _, err := s.Execute("SET NAMES utf8mb4, character_set_results = binary, time_zone = '+00:00', sql_mode = '', " +
		"sql_quote_show_create = 1, sql_select_limit = 18446744073709551615, autocommit = 1, wait_timeout = 2000000, " + longWriteTimeout); err != nil {
		return nil, err
	}
	queryRows, err := s.queryRows("SHOW GLOBAL VARIABLES")
	for _, row := range queryRows {
		s.variables[strings.ToLower(row[0])] = row[1]
	}
	if strings.Contains(s.variables["version"], "MariaDB") {
		s.flavor = mysql.MariaDBFlavor
	}
	return s, err
}

// queryRows returns a small result as text, with NULL as empty.
func (s *source) queryRows(query string, args ...any) ([][]string, error) {
	result, err := s.Execute(query, args...)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	queryRows := make([][]string, result.RowNumber())
	for i := range queryRows {
		for j := range result.ColumnNumber() {
			text, err := result.GetString(i, j)
			if err != nil {
				return nil, err
			}
			queryRows[i] = append(queryRows[i], strings.Clone(text))
		}
	}
	return queryRows, nil
}

func (s *source) queryRow(query string, args ...any) ([]string, error) {
	queryRows, err := s.queryRows(query, args...)
	if len(queryRows) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("%s returned nothing", query))
	}
	return queryRows[0], nil
}

func hasCode(err error, codes ...uint16) bool {
	mysqlErr, ok := errors.AsType[*mysql.MyError](err)
	return ok && slices.Contains(codes, mysqlErr.Code)
}

// withGrantHint adds the required GRANT statement to an access-denied error.
func (s *source) withGrantHint(err error, grant string) error {
	if !hasCode(err, mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, mysql.ER_ACCESS_DENIED_ERROR, mysql.ER_TABLEACCESS_DENIED_ERROR,
		mysql.ER_DBACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR) {
		return err
	}
	account := "the source's user"
	if row, err := s.queryRow("SELECT CURRENT_USER()"); err == nil {
		user, host, _ := strings.Cut(row[0], "@")
		account = quote(user) + "@" + quote(host)
	}
	return fatalError{fmt.Errorf("%w; run: GRANT %s TO %s", err, grant, account)}
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func (n tableName) quoted() string { return quote(n.database) + "." + quote(n.table) }

func (s *source) hasGTIDs() bool {
	return s.flavor == mysql.MariaDBFlavor || s.variables["gtid_mode"] == "ON"
}

// identity names the server whose files a position refers to.
func (s *source) identity() string {
	return cmp.Or(s.variables["server_uuid"], s.variables["server_id"])
}

// checkSettings rejects a database whose binlog would not record every change.
func (s *source) checkSettings() error {
	v := s.variables
	if v["log_bin"] != "ON" {
		return fatalError{errors.New("the database's binlog is off: add log_bin and binlog_format=ROW under [mysqld] in its configuration, and restart it")}
	}
	required := [][2]string{{"binlog_format", "ROW"}, {"binlog_row_image", "FULL"}, {"binlog_row_metadata", "FULL"}}
	if slices.ContainsFunc(s.config.rules, func(r *rule) bool { return r.action != invalidate }) && v["binlog_row_value_options"] != "" {
		required = append(required, [2]string{"binlog_row_value_options", ""})
	}
	for _, w := range required {
		if actual, exists := v[w[0]]; !exists {
			return fatalError{fmt.Errorf("the database, %s, has no %s: the sync needs MySQL 8.0 or MariaDB 10.5, or later", v["version"], w[0])}
		} else if actual != w[1] {
			return fatalError{fmt.Errorf("the database has %s=%s: run SET GLOBAL %[1]s = '%[3]s', and put the same in its configuration", w[0], actual, w[1])}
		}
	}
	if unlogged, err := s.replicatesUnlogged(); err != nil {
		return err
	} else if unlogged || v["read_only"] == "ON" && !s.logsReplicated() {
		return fatalError{errUnlogged}
	}
	binlogStatus, err := s.binlogStatus()
	if err != nil {
		return err
	}
	for _, r := range s.config.rules {
		listed := func(list string) bool { return slices.Contains(strings.Split(list, ","), r.table.database) }
		if binlogStatus[2] != "" && !listed(binlogStatus[2]) || listed(binlogStatus[3]) {
			return s.config.errorAt(r.line, "the binlog excludes the database %s: change binlog_do_db or binlog_ignore_db", r.table.database)
		}
	}
	if !s.hasGTIDs() {
		_, err := s.queryRows("SELECT 1 FROM information_schema.INNODB_METRICS LIMIT 1")
		return s.withGrantHint(err, "PROCESS ON *.*")
	}
	return nil
}

var errUnlogged = errors.New("the database is a replica or read-only, and does not log what it replicates: follow its primary, or turn log_slave_updates on")

func (s *source) logsReplicated() bool {
	return cmp.Or(s.variables["log_replica_updates"], s.variables["log_slave_updates"]) != "OFF"
}

func (s *source) replicatedPosition() string { return s.variables["gtid_slave_pos"] }

// replicatesUnlogged reports whether rows are changing with no trace in the binlog,
// as they do on a replica with MariaDB's defaults. MySQL's default is to log them.
func (s *source) replicatesUnlogged() (bool, error) {
	if s.logsReplicated() {
		return false, nil
	}
	queryRows, err := s.queryRows("SHOW GLOBAL STATUS LIKE 'Slaves_running'")
	return len(queryRows) > 0 && queryRows[0][1] != "0", err
}

// binlogStatus returns the binlog's file and offset, and the databases that it is limited to and excludes.
func (s *source) binlogStatus() ([]string, error) {
	row, err := s.queryRow("SHOW MASTER STATUS")
	if hasCode(err, mysql.ER_PARSE_ERROR) {
		row, err = s.queryRow("SHOW BINARY LOG STATUS")
	}
	return row, s.withGrantHint(err, "REPLICATION CLIENT ON *.*")
}
