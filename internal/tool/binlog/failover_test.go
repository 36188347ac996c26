//go:build databases

package binlog

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/testutil/refserver/database"
)

func queryVariable(tb testing.TB, db *database.Server, name string) (value string) {
	must(tb, db.DB.QueryRow("SELECT @@GLOBAL."+name).Scan(&value))
	return value
}

// replicate makes one MariaDB follow another from now on.
func replicate(tb testing.TB, replica, primary *database.Server) {
	host, port, _ := net.SplitHostPort(primary.Addr)
	replica.Exec(tb, "SET GLOBAL gtid_slave_pos = '"+queryVariable(tb, primary, "gtid_binlog_pos")+"'",
		fmt.Sprintf("CHANGE MASTER TO MASTER_HOST = '%s', MASTER_PORT = %s, MASTER_USER = 'root', MASTER_USE_GTID = slave_pos", host, port), "START SLAVE")
}

// promote ends replication once the replica has caught up.
func promote(tb testing.TB, replica, primary *database.Server) {
	goal := queryVariable(tb, primary, "gtid_binlog_pos")
	(&harness{TB: tb}).waitUntil("the replica", func() bool { return queryVariable(tb, replica, "gtid_slave_pos") == goal })
	replica.Exec(tb, "STOP SLAVE", "RESET SLAVE ALL")
}

func TestDatabaseFailsOver(t *testing.T) {
	if *kindFlag != "mariadb" {
		t.Skip("the test uses MariaDB's dialect and defaults")
	}
	t.Parallel()
	first := database.Start(t, database.MariaDB)
	second := database.Start(t, database.MariaDB, "--server-id=2", "--log-slave-updates")
	second.Exec(t, "RESET MASTER")
	replicate(t, second, first)
	r := newHarness(t, first, "")
	follow := func(db *database.Server) { r.db, r.source = db, fmt.Sprintf("url: %q", db.URL()) }
	rules, expected := []string{jsonRule, streamRule}, []string{"gap"}
	insert := func(id int) {
		r.execSQL(fmt.Sprintf("INSERT INTO items VALUES (%d, 'a')", id))
		expected = append(expected, "insert"+itemJSON(id, "a"))
	}

	// The replica has a change that the sync has not seen, and then accepts its own writes.
	r.execSQL(items)
	p := r.start(rules...)
	insert(1)
	r.execAndWait()
	p.stop()
	insert(2)
	promote(t, second, first)
	follow(second)
	insert(3)
	p = r.start(rules...)
	insert(4)
	r.execAndWait()
	r.expectEntries("changes", expected...)
	p.stop()

	// The first server lacks the last changes, and has reused their GTIDs.
	follow(first)
	r.execSQL(slices.Repeat([]string{"UPDATE mark SET n = n + 1"}, 10)...)
	expectError(t, <-r.launch(r.config(rules...), false).done, "run once with --reset")

	// Made a replica while it is followed, it would change rows and log nothing.
	r.extraSettings = "if_purged: reset"
	p = r.start(rules...)
	r.expect("item:2", itemJSON(2, "a"), "item:3", "")
	replicate(t, first, second)
	expectError(t, <-p.done, "turn log_slave_updates on")

	// Changes that it applied as a replica are not skipped once it is a primary again.
	second.Exec(t, "UPDATE items SET name = 'unlogged' WHERE id = 2")
	promote(t, first, second)
	second.Kill()
	r.extraSettings = ""
	expectError(t, <-r.launch(r.config(rules...), false).done, "has since been a replica")
	p = r.launch(r.config(rules...), true)
	r.waitUntil("the reset", p.metrics.following.Load)
	r.expect("item:2", itemJSON(2, "unlogged"))
	p.stop()
	powerCut(r)
}

// powerCut truncates the binlog, so that the database reuses GTIDs.
func powerCut(r *harness) {
	p := r.start(jsonRule)
	kept, dir := r.binlogStatus(), queryVariable(r, r.db, "datadir")
	r.execAndWait("UPDATE items SET name = '" + strings.Repeat("x", 200) + "'")
	p.stop()
	r.db.Kill()
	size, _ := strconv.ParseInt(kept[1], 10, 64)
	must(r, os.Truncate(filepath.Join(dir, kept[0]), size))
	r.db.Restart(r)
	r.execSQL("UPDATE items SET name = 'b'", "UPDATE mark SET n = n + 1", "UPDATE mark SET n = n + 1")
	expectError(r, <-r.launch(r.config(jsonRule), false).done, "sync_binlog=0")
}
