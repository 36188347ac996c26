package binlog

import (
	"fmt"
	"testing"
)

var impacts = map[string]string{
	"truncate `a``b`":                                    "[d.a`b] true false",
	"/* x */ TRUNCATE TABLE e . t -- y":                  "[e.t] true false",
	"DROP TABLE IF EXISTS `a`,b /* generated */":         "[d.a d.b] false false",
	"DROP /*!40005 TEMPORARY */ TABLE a":                 "[] false false",
	"/*!40000 DROP DATABASE IF EXISTS e*/":               "[e.] false false",
	"RENAME TABLE a TO b, e.c TO a":                      "[d.a d.b e.c d.a] false false",
	"ALTER TABLE a ADD INDEX (x, y), ALGORITHM=INPLACE":  "[] false false",
	"ALTER TABLE a ADD KEY (x), DROP y":                  "[d.a] false false",
	"ALTER TABLE a RENAME TO e.b":                        "[d.a e.b] false false",
	"ALTER TABLE a EXCHANGE PARTITION p WITH TABLE b":    "[d.a d.b] false false",
	"SET STATEMENT x=1 FOR CREATE OR REPLACE TABLE a(b)": "[d.a] false false",
	"CREATE USER a":                                      "[] false false",
	"UPDATE other SET a = 'TRUNCATE'":                    "[] false true",
	"INSERT INTO mysql.heartbeat VALUES (1)":             "[] false false",
}

func TestStatementsNameTheTablesTheyChange(t *testing.T) {
	for sql, expected := range impacts {
		if i := impactOf(tokenize(sql), "d"); fmt.Sprint(i.tables, i.truncates, i.anyTable) != expected {
			t.Errorf("%s: got %v, expected %s", sql, i, expected)
		}
	}
}

const createTable = "CREATE TABLE `c` (`j` longtext COMMENT 'FOREIGN KEY, ('' ' CHECK (json_valid(`j`)),\n" +
	"CONSTRAINT `f` FOREIGN KEY (`A`, `b`) REFERENCES `e`.`p` (`x`, `y`) ON DELETE SET NULL ON UPDATE CASCADE) ENGINE=InnoDB"

func TestConstraintsAreReadFromCreateTable(t *testing.T) {
	keys, json := constraintsOf(createTable, "d")
	if got := fmt.Sprint(keys, json); got != "[{[a b] [x y] {e p} false true true}] [j]" {
		t.Error(got)
	}
}

func FuzzStatement(f *testing.F) {
	f.Add(createTable)
	for sql := range impacts {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		constraintsOf(sql, "d")
		if ts := tokenize(sql); len(ts) > len(sql) || len(impactOf(ts, "d").tables) > len(ts)+1 {
			t.Error("more tokens or tables than the statement contains")
		}
	})
}
