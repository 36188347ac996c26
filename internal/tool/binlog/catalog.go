package binlog

// The catalog is the current schema. It validates the rules, drives warm-up reads and knows the
// foreign keys. It never maps a logged row's values to columns: the binlog's own metadata does,
// so a schema change cannot cause a mismatch.

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

type table struct {
	columns []column
	unique  [][]string // the columns of each unique key, in lower case
	foreign []foreignKey
	kind    string
	// compressed is set if it has a column of MariaDB's that the library cannot decode.
	compressed bool
}

type catalog struct {
	source   *source
	tables   map[tableName]*table // nil for one that does not exist
	cascades map[tableName][]cascade
	charsets map[string]charset
	// collations gives the character set of each collation's number.
	collations map[uint64]string
}

// A cascade is a change to a table's rows that a foreign key propagates to a rule's table.
// InnoDB does that without logging it.
type cascade struct {
	rule     *rule
	onDelete bool
	onUpdate []string // of any of these columns
	// key has the parent's columns that give the rule's key, if they do.
	key []string
}

func newCatalog(s *source) (*catalog, error) {
	c := &catalog{source: s, charsets: map[string]charset{}, collations: map[uint64]string{}}
	rows, err := s.queryRows("SELECT ID, CHARACTER_SET_NAME FROM information_schema.COLLATION_CHARACTER_SET_APPLICABILITY")
	if hasCode(err, mysql.ER_BAD_FIELD_ERROR) {
		rows, err = s.queryRows("SELECT ID, CHARACTER_SET_NAME FROM information_schema.COLLATIONS")
	}
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		id, _ := strconv.ParseUint(row[0], 10, 64) // a family of collations has none
		c.collations[id] = row[1]
	}
	return c, c.reload()
}

// normalize maps all names that the database treats as one table to the same value.
func (c *catalog) normalize(n tableName) tableName {
	if c.source.variables["lower_case_table_names"] == "0" {
		return n
	}
	return tableName{strings.ToLower(n.database), strings.ToLower(n.table)}
}

func (c *catalog) reload() error {
	c.tables, c.cascades = map[tableName]*table{}, map[tableName][]cascade{}
	for _, r := range c.source.config.rules {
		if err := c.traceCascades(r, r.table, true, nil, map[string]bool{}); err != nil {
			return fmt.Errorf("%s:%d: %w", c.source.config.path, r.line, err)
		}
	}
	return nil
}

// traceCascades finds the logged changes that delete rows of a table, if deletes matter, or
// update the given columns. The walk begins at the rule's table, where any column matters.
func (c *catalog) traceCascades(r *rule, name tableName, deletes bool, columns []string, seen map[string]bool) error {
	t, err := c.loadTable(name)
	// From 9.6 on, MySQL logs what its foreign keys do.
	if t == nil || c.source.variables["innodb_native_foreign_keys"] == "OFF" {
		return err
	}
	first := len(seen) == 0
	for _, f := range t.foreign {
		relevant := first || slices.ContainsFunc(f.columns, func(name string) bool { return slices.Contains(columns, name) })
		next := cascade{rule: r, onDelete: deletes && f.deleteDeletes || relevant && f.deleteUpdates}
		if relevant && f.updateUpdates {
			next.onUpdate = f.referenced
		}
		if first {
			next.key = t.keyInParent(r, f)
		}
		step := fmt.Sprint(f.parent, next.onDelete, next.onUpdate, next.key)
		if !next.onDelete && next.onUpdate == nil || seen[step] {
			continue
		}
		seen[step] = true
		c.cascades[c.normalize(f.parent)] = append(c.cascades[c.normalize(f.parent)], next)
		if err := c.traceCascades(r, f.parent, next.onDelete, next.onUpdate, seen); err != nil {
			return fmt.Errorf("a foreign key cascades from %s: %w", f.parent, err)
		}
	}
	return nil
}

// keyInParent returns the parent's columns that equal those of an invalidated key.
// They must be integers, since text that a collation finds equal may differ.
func (t *table) keyInParent(r *rule, f foreignKey) []string {
	if r.action != invalidate {
		return nil
	}
	key := []string{}
	for _, name := range r.key.columns {
		i, index := slices.Index(f.columns, strings.ToLower(name)), indexOf(t.columns, name)
		if i < 0 || i >= len(f.referenced) || index < 0 || t.columns[index].kind != kindInteger {
			return nil
		}
		key = append(key, f.referenced[i])
	}
	return key
}

func (c *catalog) loadTable(name tableName) (*table, error) {
	t, known := c.tables[c.normalize(name)]
	if known {
		return t, nil
	}
	t, err := c.describe(name)
	if hasCode(err, mysql.ER_NO_SUCH_TABLE, mysql.ER_BAD_DB_ERROR) {
		t, err = nil, nil
	}
	if err != nil {
		return nil, c.source.withGrantHint(err, "SELECT ON "+name.quoted())
	}
	c.tables[c.normalize(name)] = t
	return t, nil
}

func (c *catalog) describe(name tableName) (*table, error) {
	s, t := c.source, &table{}
	if _, err := s.queryRows("SELECT * FROM " + name.quoted() + " LIMIT 0"); err != nil {
		return nil, err
	}
	querySchema := func(columns, view, rest string) ([][]string, error) {
		return s.queryRows("SELECT "+columns+" FROM information_schema."+view+" WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? "+rest, name.database, name.table)
	}
	kinds, err := querySchema("TABLE_TYPE", "TABLES", "")
	if len(kinds) == 0 {
		return nil, err
	}
	if t.kind = kinds[0][0]; t.kind == "VIEW" {
		return t, nil
	}
	create, err := s.queryRow("SHOW CREATE TABLE " + name.quoted())
	if err != nil {
		return nil, err
	}
	t.compressed = strings.Contains(create[1], "!100301 COMPRESSED*/")
	var jsonColumns []string
	t.foreign, jsonColumns = constraintsOf(create[1], name.database)
	columns, err := querySchema("COLUMN_NAME, DATA_TYPE, CHARACTER_SET_NAME", "COLUMNS", "ORDER BY ORDINAL_POSITION")
	if err != nil {
		return nil, err
	}
	for _, row := range columns {
		col := column{name: row[0], kind: kindsByName[row[1]]}
		if slices.Contains(jsonColumns, strings.ToLower(col.name)) {
			col.kind = kindJSON
		}
		if err := c.setCharset(&col, row[2]); err != nil {
			return nil, err
		}
		t.columns = append(t.columns, col)
	}
	parts, err := querySchema("INDEX_NAME, COLUMN_NAME", "STATISTICS", "AND NON_UNIQUE = 0 ORDER BY INDEX_NAME")
	for i, row := range parts {
		if i == 0 || parts[i-1][0] != row[0] {
			t.unique = append(t.unique, nil)
		}
		t.unique[len(t.unique)-1] = append(t.unique[len(t.unique)-1], strings.ToLower(row[1]))
	}
	return t, err
}

const hasCompressedColumn = "has a COMPRESSED column, which the sync cannot read: compress the table's pages instead"

// check validates a rule against its table.
func (c *catalog) check(r *rule) error {
	fail := func(format string, args ...any) error { return c.source.config.errorAt(r.line, format, args...) }
	t, err := c.loadTable(r.table)
	switch {
	case err != nil:
		return err
	case t == nil:
		return fail("there is no table %s: create it, or correct the rule", r.table)
	case t.compressed:
		return fail("%s %s", r.table, hasCompressedColumn)
	case t.kind != "BASE TABLE":
		return fail("%s is of the type %s, whose rows the binlog does not give as they are read: name an ordinary table", r.table, t.kind)
	}
	names := make([]string, len(t.columns))
	for i, col := range t.columns {
		names[i] = col.name
	}
	used := slices.Concat(r.key.columns, r.columns)
	if r.columns == nil && r.action != invalidate {
		used = append(used, names...)
	}
	for _, name := range used {
		if i := indexOf(t.columns, name); i < 0 {
			return fail("%s has no column %q: use one of %s", r.table, name, strings.Join(names, ", "))
		} else if t.columns[i].unsupportedCharset != "" {
			return fail("the column %s has the character set %s, which the sync cannot read: convert it to utf8mb4, or leave it out", name, t.columns[i].unsupportedCharset)
		}
	}
	outsideKey := func(name string) bool {
		return !slices.ContainsFunc(r.key.columns, func(index string) bool { return strings.EqualFold(index, name) })
	}
	if r.writesRows() && !slices.ContainsFunc(t.unique, func(key []string) bool { return !slices.ContainsFunc(key, outsideKey) }) {
		return fail("two rows of %s could share the key %q: put in it every column of a primary or unique key (the table has %v)", r.table, r.key.source, t.unique)
	}
	return nil
}

// scan passes each row of a rule's table to fn, from one consistent read.
func (c *catalog) scan(r *rule, t *table, fn func(*binding, row) error) error {
	var columns []column
	var selected []string
	for _, col := range t.columns {
		named := func(name string) bool { return strings.EqualFold(name, col.name) }
		if r.writesRows() && r.columns == nil || slices.ContainsFunc(slices.Concat(r.key.columns, r.columns), named) {
			columns = append(columns, col)
			selected = append(selected, fmt.Sprintf(cmp.Or(selectAs[col.kind], "%s"), quote(col.name)))
		}
	}
	b, values := bind(r, columns), make(row, len(columns))
	query := "SELECT " + cmp.Or(strings.Join(selected, ", "), "1") + " FROM " + r.table.quoted()
	return c.source.ExecuteSelectStreaming(query, &mysql.Result{}, func(fields []mysql.FieldValue) error {
		for i := range columns {
			values[i] = columns[i].toCell(fields[i].Value())
		}
		return fn(b, values)
	}, nil)
}
