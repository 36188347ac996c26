//go:build databases

package binlog

import (
	"context"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/testutil/refserver/database"
	"github.com/redstart-db/redstart/kit/cache"
	"github.com/redstart-db/redstart/kit/counter"
)

const (
	items      = "CREATE TABLE items (id INT PRIMARY KEY, name VARCHAR(200))"
	jsonRule   = `table: items, action: json, key: "item:${id}", warm: true`
	streamRule = `table: items, action: stream, key: changes`
)

func itemJSON(id int, name string) string { return fmt.Sprintf(`{"id":%d,"name":%q}`, id, name) }

func TestFollowing(t *testing.T) {
	t.Parallel()
	db := startDatabase(t)
	for name, test := range map[string]func(*harness){
		"KeysFollowRows": keysFollowRows, "StaleFillIsRefused": staleFillIsRefused, "SchemaChanges": schemaChanges,
		"Cascades": cascades, "ReducedLogging": reducedLogging, "Rollbacks": rollbacks, "Compression": compression,
		"Types": types, "StartupErrors": startupErrors, "LostPositions": lostPositions, "TwoSyncs": twoSyncs,
		"WarmingUnderWrites": warmingUnderWrites, "CounterStore": counterStore, "DatabaseRestart": databaseRestart,
		"InvalidationAwaitsTheCommit": invalidationAwaitsTheCommit, "StreamsByKey": streamsByKey,
	} {
		t.Run(name, func(t *testing.T) { test(newHarness(t, db, "")) })
	}
}

func keysFollowRows(r *harness) {
	r.execSQL(items, "INSERT INTO items VALUES (1, 'a'), (2, 'b')")
	r.do("MSET", "item:9", "stale", "item:9:other", "kept")
	p := r.start(jsonRule, streamRule, `table: items, key: "name:${name}"`, `table: items, action: hash, key: "h:${id}", ttl: 1h`)
	r.expect("item:1", itemJSON(1, "a"), "item:9", "", "item:9:other", "kept")
	r.do("MSET", "name:a", "x", "name:%7Bc%7D%3A", "x", "name:z", "x")
	r.execAndWait("UPDATE items SET id = 3, name = '{c}:' WHERE id = 1", "DELETE FROM items WHERE id = 2", "INSERT INTO items VALUES (4, NULL)")
	r.expect("item:1", "", "item:2", "", "item:3", itemJSON(3, "{c}:"), "item:4", `{"id":4,"name":null}`, "name:a", "", "name:%7Bc%7D%3A", "", "name:z", "x")
	if got := r.do("HGETALL", "h:3") + r.do("HGETALL", "h:4"); got != "map[id:3 name:{c}:]map[id:4]" || len(r.do("TTL", "h:3")) != 4 {
		r.Errorf("the hashes are %s", got)
	}
	r.execAndWait("TRUNCATE items", "INSERT INTO items VALUES (5, 'e')")
	r.expect("item:3", "", "item:5", itemJSON(5, "e"), "name:z", "", "item:9:other", "kept")
	r.expectEntries("changes", "gap", "update"+itemJSON(1, "a")+itemJSON(3, "{c}:"), "delete"+itemJSON(2, "b"), `insert{"id":4,"name":null}`, "truncate", "insert"+itemJSON(5, "e"))
	page := httptest.NewRecorder()
	p.Handler().ServeHTTP(page, httptest.NewRequest("GET", "/metrics", nil))
	if text := page.Body.String(); !strings.Contains(text, "\nredstart_sync_lag_seconds ") || !strings.Contains(text, "redstart_sync_following 1") {
		r.Error(text)
	}
}

func streamsByKey(r *harness) {
	r.execSQL(items)
	r.start(`table: items, action: stream, key: "changes:${id}"`)
	r.execAndWait("INSERT INTO items VALUES (1, 'a')")
	r.execAndWait("TRUNCATE items")
	r.expectEntries("changes:1", "insert"+itemJSON(1, "a"), "gap")
}

func staleFillIsRefused(r *harness) {
	r.execSQL(items, "INSERT INTO items VALUES (1, 'old')")
	filter, err := cache.NewFilter[int](r.client, "items", 100, 1e-6)
	must(r, err)
	must(r, filter.Fill(r.Context(), func(func(int) bool) {}))
	r.start(`table: items, cache: items, key: "${id}", filter: {name: items, capacity: 100, false_positives: 1e-6}`)
	read, proceed := make(chan struct{}, 9), make(chan struct{})
	names, err := cache.New(r.client, "items", cache.Options[int, string]{
		TTL: time.Hour, LoadTimeout: time.Minute, Filter: filter,
		Load: func(_ context.Context, id int) (name string, err error) {
			err = r.db.DB.QueryRow("SELECT COALESCE(MAX(name), 'none') FROM items WHERE id = ?", id).Scan(&name)
			read <- struct{}{}
			<-proceed
			return name, err
		},
	})
	must(r, err)
	go names.Get(r.Context(), 1) //nolint:errcheck // only what it stores matters
	<-read
	r.execAndWait("UPDATE items SET name = 'new'", "INSERT INTO items VALUES (2, 'two')")
	close(proceed)
	for _, expected := range []string{"map[1:new 2:two]", "map[1:none 2:none]"} {
		if got, err := names.GetMany(r.Context(), []int{1, 2, 3}); fmt.Sprint(got) != expected {
			r.Errorf("got %v, %v, expected %s", got, err, expected)
		}
		r.execAndWait("TRUNCATE items")
	}
}

// Semi-synchronous replication, with no replica, holds a commit back after its
// events have been sent.
func invalidationAwaitsTheCommit(r *harness) {
	r.execSQL(items, "INSERT INTO items VALUES (1, 'old')")
	r.start(`table: items, key: "item:${id}"`)
	r.do("SET", "item:1", "old")
	if r.db.Kind == database.MySQL {
		r.execSQL("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'", "SET GLOBAL rpl_semi_sync_source_timeout = 700, GLOBAL rpl_semi_sync_source_enabled = 1")
		defer r.execSQL("UNINSTALL PLUGIN rpl_semi_sync_source")
	} else {
		r.execSQL("SET GLOBAL rpl_semi_sync_master_timeout = 700, GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC, GLOBAL rpl_semi_sync_master_enabled = 1")
		defer r.execSQL("SET GLOBAL rpl_semi_sync_master_enabled = 0")
	}
	go r.db.DB.Exec("UPDATE items SET name = 'new'") //nolint:errcheck // its effect is awaited
	r.waitUntil("the invalidation", func() bool { return r.do("EXISTS", "item:1") == "0" })
	var name string
	must(r, r.db.DB.QueryRow("SELECT name FROM items").Scan(&name))
	if name != "new" {
		r.Error("a loader could still read the old row after its key was dropped")
	}
}

func schemaChanges(r *harness) {
	r.execSQL(items)
	rules := []string{jsonRule + ", columns: [id, name]", streamRule}
	r.start(rules...).stop()
	r.execSQL("INSERT INTO items VALUES (1, 'a')", "ALTER TABLE items ADD x VARCHAR(9) FIRST", "INSERT INTO items VALUES ('x', 2, 'b')",
		"ALTER TABLE items DROP x, MODIFY name VARCHAR(200) FIRST", "INSERT INTO items VALUES ('c', 3)", "ALTER TABLE items ADD INDEX (name)")
	p := r.start(rules...)
	r.execAndWait()
	r.expect("item:1", itemJSON(1, "a"), "item:2", itemJSON(2, "b"), "item:3", itemJSON(3, "c"))
	r.expectEntries("changes", "gap", "insert"+itemJSON(1, "a"), "gap", `insert{"x":"x","id":2,"name":"b"}`, "gap", `insert{"name":"c","id":3}`)
	r.execAndWait("CREATE TABLE next LIKE items", "INSERT INTO next VALUES ('z', 2)", "RENAME TABLE items TO old, next TO items")
	r.expect("item:1", "", "item:2", itemJSON(2, "z"))
	r.execAndWait("DROP TABLE old, items")
	r.expect("item:2", "")
	r.execAndWait("CREATE TABLE items (id INT PRIMARY KEY, name TEXT)", "INSERT INTO items VALUES (7, 'g')")
	r.expect("item:7", itemJSON(7, "g"))
	r.execSQL("ALTER TABLE items DROP name")
	expectError(r, <-p.done, `rules.yaml:4: app.items has no column "name"`)
	r.expect("item:7", "")
}

func cascades(r *harness) {
	r.execSQL("CREATE TABLE a (id INT PRIMARY KEY)", "CREATE TABLE b (id INT PRIMARY KEY, a INT, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE ON UPDATE CASCADE)",
		"CREATE TABLE c (id INT PRIMARY KEY, b INT, FOREIGN KEY (b) REFERENCES b (id) ON DELETE SET NULL)",
		"INSERT INTO a VALUES (1), (2), (3)", "INSERT INTO b VALUES (10, 1), (20, 2), (30, 3)", "INSERT INTO c VALUES (100, 10), (200, 20)")
	r.start(`table: b, key: "of:${a}"`, `table: b, action: json, key: "b:${id}", warm: true`, `table: c, action: json, key: "c:${id}", warm: true`)
	r.do("MSET", "of:1", "x", "of:2", "x", "of:3", "x", "of:4", "x")
	r.execAndWait("DELETE FROM a WHERE id = 1", "UPDATE a SET id = 4 WHERE id = 2")
	r.expect("of:1", "", "of:2", "", "of:3", "x", "of:4", "", "b:10", "", "b:20", `{"id":20,"a":4}`, "c:100", `{"id":100,"b":null}`, "c:200", `{"id":200,"b":20}`)
}

func reducedLogging(r *harness) {
	r.execSQL("CREATE TABLE items (id INT PRIMARY KEY, name VARCHAR(9), doc JSON)", `INSERT INTO items VALUES (1, 'a', '{"n": 1, "padding": "................"}')`)
	r.start(jsonRule, `table: items, key: "name:${name}"`)
	expected := func(name string, n int) string {
		return fmt.Sprintf(`{"id":1,"name":%q,"doc":{"n":%d,"padding":"................"}}`, name, n)
	}
	old := "a"
	for name, setting := range map[string]string{"b": "binlog_format = STATEMENT", "c": "binlog_row_image = MINIMAL", "d": "GLOBAL binlog_row_metadata = MINIMAL"} {
		r.do("SET", "name:"+old, "x")
		r.execAndWait("SET "+setting, "UPDATE items SET name = '"+name+"'", "SET GLOBAL binlog_row_metadata = FULL")
		r.expect("item:1", expected(name, 1), "name:"+old, "")
		old = name
	}
	if r.db.Kind == database.MySQL {
		r.execAndWait("SET binlog_row_value_options = PARTIAL_JSON", "UPDATE items SET doc = JSON_SET(doc, '$.n', 2)")
		r.expect("item:1", expected(old, 2))
	}
}

func rollbacks(r *harness) {
	r.execSQL(items, "CREATE TABLE plain (n INT) ENGINE MyISAM")
	logged := "INSERT INTO plain VALUES (1)" // so that what is rolled back stays in the binlog
	if *kindFlag == "mysql" {
		logged = "DO 1" // GTIDs forbid that
	}
	p := r.start(jsonRule, streamRule)
	r.execAndWait("BEGIN", "INSERT INTO items VALUES (1, 'a')", "SAVEPOINT s", "INSERT INTO items VALUES (2, 'b')", logged, "ROLLBACK TO s", "COMMIT")
	for id, xid := range []string{"kept", "undone"} {
		r.execAndWait("XA START '"+xid+"'", fmt.Sprintf("INSERT INTO items VALUES (%d, 'xa')", 3+id), "XA END '"+xid+"'", "XA PREPARE '"+xid+"'")
	}
	r.expect("item:1", itemJSON(1, "a"), "item:2", "", "item:3", "", "item:4", "")
	p.stop()
	r.start(jsonRule, streamRule)
	r.execAndWait("XA COMMIT 'kept'", "XA ROLLBACK 'undone'", "XA START 'one'", "INSERT INTO items VALUES (5, 'e')", "XA END 'one'", "XA COMMIT 'one' ONE PHASE")
	r.expect("item:3", itemJSON(3, "xa"), "item:4", "")
	r.expectEntries("changes", "gap", "insert"+itemJSON(1, "a"), "insert"+itemJSON(3, "xa"), "insert"+itemJSON(5, "e"))
	large := "INSERT INTO items SELECT n + 10, REPEAT('x', 200) FROM " + numbersTable(4) + " WHERE n < 2000"
	r.execAndWait("BEGIN", "DELETE FROM items WHERE id = 1", "SAVEPOINT s", large, logged, "ROLLBACK TO s", "COMMIT")
	r.expect("item:1", "", "item:10", "")
	r.execAndWait("XA START 'large'", large, "XA END 'large'", "XA PREPARE 'large'", "XA COMMIT 'large'")
	r.expect("item:10", itemJSON(10, strings.Repeat("x", 200)))
}

func compression(r *harness) {
	r.execSQL(items)
	p := r.start(jsonRule, streamRule)
	on := "SET binlog_transaction_compression = ON"
	if r.db.Kind == database.MariaDB {
		on = "SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10"
		defer r.execSQL("SET GLOBAL log_bin_compress = OFF")
	}
	long := strings.Repeat("x", 200)
	r.execAndWait(on, "INSERT INTO items VALUES (1, '"+long+"')", "TRUNCATE TABLE items", "INSERT INTO items VALUES (2, '"+long+"')")
	r.expectEntries("changes", "gap", "insert"+itemJSON(1, long), "truncate", "insert"+itemJSON(2, long))
	if r.db.Kind == database.MariaDB {
		r.execSQL("ALTER TABLE items ADD note TEXT COMPRESSED FIRST", "INSERT INTO items VALUES (NULL, 3, 'c')")
		expectError(r, <-p.done, "has a COMPRESSED column")
		expectError(r, p.Check(r.Context()), "rules.yaml:4: app.items has a COMPRESSED column")
	}
}

func types(r *harness) {
	cases := [][3]string{
		{"TINYINT UNSIGNED", "255", "255"}, {"TINYINT", "-128", "-128"}, {"YEAR", "2024", "2024"}, {"YEAR", "0", "0"},
		{"MEDIUMINT UNSIGNED", "16777215", "16777215"}, {"MEDIUMINT", "-1", "-1"}, {"INT(6) ZEROFILL", "7", "7"},
		{"BIT(64)", "0xFFFFFFFFFFFFFFFF", "18446744073709551615"}, {"BIT(1)", "1", "1"},
		{"BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"}, {"BIGINT", "-9223372036854775808", "-9223372036854775808"},
		{"DECIMAL(40,12)", "-1234567890123456789012.5", "-1234567890123456789012.500000000000"}, {"DECIMAL(6,2) ZEROFILL", "0.5", "0.50"},
		{"FLOAT", "16777216", "16777216"}, {"FLOAT", "0.1", "0.1"}, {"FLOAT(7,2)", "1.1", "1.1"}, {"DOUBLE", "1.2345678901234567e300", "1.2345678901234567e+300"},
		{"DATE", "'0000-00-00'", `"0000-00-00"`}, {"DATETIME(3)", "'2024-02-29 01:02:03.4'", `"2024-02-29 01:02:03.400"`},
		{"TIMESTAMP(6) NULL", "'2024-01-01 05:30:00.000001'", `"2024-01-01 00:00:00.000001"`}, {"TIMESTAMP(2) NULL", "0", `"0000-00-00 00:00:00.00"`},
		{"TIME(2)", "'-838:00:01.5'", `"-838:00:01.50"`}, {"TIME(3)", "'00:00:00'", `"00:00:00.000"`}, {"TIME(4)", "'01:00:00'", `"01:00:00.0000"`},
		{"ENUM('a','é,''') CHARSET latin1", "'é,'''", `"é,'"`}, {"ENUM('a')", "'invalid'", `""`}, {"SET('a','b','ü')", "'ü,a'", `"a,ü"`},
		{"CHAR(5)", "'a '", `"a"`}, {"CHAR(200)", "'😀\"<'", `"😀\"\u003c"`}, {"VARCHAR(9) CHARSET latin1", "'€é'", `"€é"`}, {"TEXT CHARSET gbk", "'中文'", `"中文"`},
		{"CHAR(4) CHARSET utf16", "'😀a'", `"😀a"`}, {"CHAR(4) CHARSET utf32", "'a'", `"a"`}, {"VARCHAR(9) CHARSET sjis", "'日本'", `"日本"`}, {"TEXT CHARSET cp1251", "'да'", `"да"`},
		{"BINARY(3)", "0xFF", `"/wAA"`}, {"VARBINARY(3)", "0xFF00", `"/wA="`}, {"BLOB", "''", `""`}, {"TEXT", "NULL", "null"},
		{"POINT", "POINT(0, 0)", `"AAAAAAEBAAAAAAAAAAAAAAAAAAAAAAAAAA=="`}, {"VARCHAR(3) CHARSET latin1", "'ÿ'", `"ÿ"`},
		{"JSON", `'{"b": [1, 2.5, null, "é<\\n"], "aa": 1.0}'`, `{"b":[1,2.5,null,"é\u003c\n"],"aa":1.0}`},
		{"INT AS (id + 1) VIRTUAL", "DEFAULT", "2"},
	}
	if r.db.Kind == database.MariaDB {
		const id = "123e4567-e89b-12d3-a456-426655440000"
		cases = append(cases, [3]string{"UUID", "'" + id + "'", `"` + id + `"`}, [3]string{"INET6", "'1::'", `"1::"`}, [3]string{"TEXT UNIQUE", "'u'", `"u"`})
	}
	create, insert, expected := "CREATE TABLE items (id INT PRIMARY KEY", "INSERT INTO items VALUES (1", `{"id":1`
	for i, c := range cases {
		create, insert, expected = create+fmt.Sprintf(", c%d %s", i, c[0]), insert+", "+c[1], expected+fmt.Sprintf(`,"c%d":%s`, i, c[2])
	}
	r.execSQL(create + ")")
	p := r.start(jsonRule)
	r.execAndWait("SET sql_mode = ''", insert+")")
	r.expect("item:1", expected+"}")
	p.stop()
	r.start(`table: items, action: json, key: "warm:${id}", warm: true`)
	r.expect("warm:1", expected+"}")
}

func startupErrors(r *harness) {
	r.execSQL(items, "CREATE VIEW seen AS SELECT * FROM items")
	check := func(c *Config, expected string) {
		r.Helper()
		expectError(r, New(c, nil, false).Check(r.Context()), expected)
	}
	for rule, expected := range map[string]string{
		`table: none, key: "k:${id}"`: "rules.yaml:4: there is no table app.none", `table: seen, key: "k:${id}"`: "name an ordinary table",
		`table: items, key: "k:${nam}"`: `no column "nam": use one of id, name`, `table: mysql.db, key: k`: "GRANT SELECT ON `mysql`.`db` TO `sync`@`127.0.0.1`",
		`table: items, action: json, key: "k:${name}"`: "could share the key",
	} {
		check(r.config(rule), expected)
	}
	for _, c := range [][3]string{
		{"SET GLOBAL binlog_format = MIXED", "SET GLOBAL binlog_format = 'ROW'"},
		{"SET GLOBAL binlog_row_image = MINIMAL", "SET GLOBAL binlog_row_image = 'FULL'"},
		{"SET GLOBAL binlog_row_metadata = MINIMAL", "SET GLOBAL binlog_row_metadata = 'FULL'"},
		{"REVOKE REPLICATION SLAVE ON *.* FROM sync@'127.0.0.1'", "GRANT REPLICATION SLAVE ON *.* TO `sync`@`127.0.0.1`"},
		{"REVOKE REPLICATION CLIENT ON *.* FROM sync@'127.0.0.1'", "GRANT REPLICATION CLIENT ON *.* TO `sync`@`127.0.0.1`"},
	} {
		r.execSQL(c[0])
		check(r.config(), c[1])
		r.execSQL(c[1])
	}
}

func lostPositions(r *harness) {
	r.execSQL(items, "INSERT INTO items VALUES (1, 'a')")
	p := r.start(jsonRule, streamRule)
	r.client.Do(r.Context(), r.client.B().Flushall().Build())
	r.waitUntil("a new position", func() bool { return r.do("HGET", "redstart-sync:{default}", "position") != "" })
	r.execAndWait()
	r.expect("item:1", itemJSON(1, "a"))
	// The flush took the lease too, so the repair may have run again under a new one.
	if got := slices.Compact(r.readStream("changes")); !slices.Equal(got, []string{"gap"}) {
		r.Errorf("after a flush the stream has %v", got)
	}
	p.stop()
	r.do("DEL", "changes")
	r.execSQL("UPDATE items SET name = 'b'", "FLUSH BINARY LOGS")
	r.waitUntil("the purge", func() bool {
		r.execSQL("PURGE BINARY LOGS TO '" + r.binlogStatus()[0] + "'")
		rows, err := r.db.DB.Query("SHOW BINARY LOGS")
		must(r, err)
		defer rows.Close()
		return rows.Next() && !rows.Next()
	})
	for range 2 {
		expectError(r, <-r.launch(r.config(jsonRule, streamRule), false).done, "run once with --reset")
	}
	r.extraSettings = "if_purged: reset"
	r.start(jsonRule, streamRule)
	r.expect("item:1", itemJSON(1, "b"))
	r.expectEntries("changes", "gap")
}

func twoSyncs(r *harness) {
	r.execSQL(items)
	first, second := r.start(jsonRule, streamRule), r.launch(r.config(jsonRule, streamRule), false)
	r.execAndWait()
	if second.metrics.active.Load() {
		r.Error("both are active")
	}
	// The first stops with changes applied past the position that its successor finds.
	stored := r.do("HGET", "redstart-sync:{default}", "position")
	r.execAndWait("INSERT INTO items VALUES (1, 'a'), (2, 'b')")
	r.do("HSET", "redstart-sync:{default}", "position", stored)
	first.stop()
	r.execAndWait("DELETE FROM items WHERE id = 1")
	r.expectEntries("changes", "gap", "insert"+itemJSON(1, "a"), "insert"+itemJSON(2, "b"), "delete"+itemJSON(1, "a"))
}

func warmingUnderWrites(r *harness) {
	r.execSQL(items, "INSERT INTO items SELECT n, 'a' FROM "+numbersTable(3))
	p := r.launch(r.config(jsonRule), false)
	n := 0
	for ; n < 1000 && (n < 20 || !p.metrics.following.Load()); n++ {
		r.execSQL(fmt.Sprintf("UPDATE items SET id = id + 1000, name = 'b' WHERE id = %d", n))
	}
	r.execAndWait()
	for id := range 1000 {
		if id < n {
			r.expect(fmt.Sprint("item:", id), "", fmt.Sprint("item:", id+1000), itemJSON(id+1000, "b"))
		} else {
			r.expect(fmt.Sprint("item:", id), itemJSON(id, "a"))
		}
	}
}

func databaseRestart(r *harness) {
	r.execSQL(items)
	r.start(jsonRule, streamRule)
	r.execAndWait("INSERT INTO items VALUES (1, 'a')")
	r.db.Restart(r)
	r.execAndWait("INSERT INTO items VALUES (2, 'b')")
	r.expectEntries("changes", "gap", "insert"+itemJSON(1, "a"), "insert"+itemJSON(2, "b"))
}

// The kit's SQL store has no other test that reaches a real database.
func counterStore(r *harness) {
	r.execSQL("CREATE TABLE flushed (id VARCHAR(64) PRIMARY KEY)", "CREATE TABLE posts (id INT PRIMARY KEY, views INT UNSIGNED)", "INSERT INTO posts VALUES (1, 0), (2, 0)")
	store := counter.SQL(r.db.DB, "INSERT IGNORE INTO flushed (id) VALUES (?)", "UPDATE posts SET views = views + ? WHERE id = ?")
	if store(r.Context(), "batch", []counter.Delta{{Object: "1", N: 5}, {Object: "2", N: -1}}) == nil {
		r.Error("a batch that the database refuses is reported as stored")
	}
	outcomes := make(chan error)
	for range 8 {
		go func() {
			outcomes <- store(r.Context(), "batch", []counter.Delta{{Object: "1", N: 5}, {Object: "2", N: 7}})
		}()
	}
	for range 8 {
		must(r, <-outcomes)
	}
	var views string
	must(r, r.db.DB.QueryRow("SELECT GROUP_CONCAT(views ORDER BY id) FROM posts").Scan(&views))
	if views != "5,7" {
		r.Errorf("the views are %s, expected 5,7", views)
	}
}
