package binlog

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// A layout is a table as a table map event describes it, with the rules that depend on it.
type layout struct {
	description   []byte // the table map, without its ID
	columns       []column
	used          []int
	bindings      []*binding
	cascades      []boundCascade
	before, after row
}

type boundCascade struct {
	cascade
	watched []int    // the indexes of onUpdate
	direct  *binding // of the rule's key to this table's columns, or nil
}

// handleTableMap notes which table the rows under an ID belong to. Those of other tables
// are never decoded.
func (r *reader) handleTableMap(raw []byte) error {
	body := raw[replication.EventHeaderSize : len(raw)-r.checksumLength]
	id, description := tableID(body), body[8:]
	database, rest := description[1:1+int(description[0])], description[2+int(description[0]):]
	name := r.catalog.normalize(tableName{string(database), string(rest[1 : 1+int(rest[0])])})
	if _, relevant := r.catalog.tables[name]; !relevant {
		r.byID[id] = nil
		return nil
	}
	e, err := r.parse(raw)
	if err != nil {
		return err
	}
	m, l := e.(*replication.TableMapEvent), r.layouts[name]
	if l == nil || !bytes.Equal(l.description, description) {
		if l, err = r.buildLayout(name, m); err != nil {
			return err
		}
		l.description, r.layouts[name] = description, l
	}
	// The library would build a map from this for each row. The columns have it.
	m.SignednessBitmap = nil
	r.byID[id] = l
	return nil
}

const mariaCompressedBlob, mariaCompressedVarchar = 140, 141

func (r *reader) buildLayout(name tableName, m *replication.TableMapEvent) (*layout, error) {
	// The library assumes that such a column has no metadata, and misreads those after it.
	if slices.Contains(m.ColumnType, mariaCompressedBlob) || slices.Contains(m.ColumnType, mariaCompressedVarchar) {
		return nil, fatalError{fmt.Errorf("%s %s, and then run once with --reset", name, hasCompressedColumn)}
	}
	columns, err := r.catalog.columnsOf(m, r.catalog.tables[name])
	l := &layout{columns: columns, before: make(row, len(columns)), after: make(row, len(columns))}
	for _, rule := range r.config.rules {
		if r.catalog.normalize(rule.table) == name {
			b := bind(rule, columns)
			l.bindings, l.used = append(l.bindings, b), slices.Concat(l.used, b.key, b.values)
		}
	}
	for _, c := range r.catalog.cascades[name] {
		bound := boundCascade{cascade: c, watched: findColumnIndexes(columns, c.onUpdate)}
		if c.key != nil {
			bound.direct = &binding{rule: c.rule, key: findColumnIndexes(columns, c.key)}
			l.used = append(l.used, bound.direct.key...)
		}
		l.cascades, l.used = append(l.cascades, bound), append(l.used, bound.watched...)
	}
	slices.Sort(l.used)
	l.used = slices.DeleteFunc(slices.Compact(l.used), func(i int) bool { return i < 0 })
	return l, err
}

var integerBits = map[byte]int{
	mysql.MYSQL_TYPE_TINY: 8, mysql.MYSQL_TYPE_SHORT: 16, mysql.MYSQL_TYPE_INT24: 24, mysql.MYSQL_TYPE_LONG: 32, mysql.MYSQL_TYPE_LONGLONG: 64,
}

var kindsByType = map[byte]kind{
	mysql.MYSQL_TYPE_YEAR: kindInteger, mysql.MYSQL_TYPE_BIT: kindInteger, mysql.MYSQL_TYPE_NEWDECIMAL: kindDecimal,
	mysql.MYSQL_TYPE_FLOAT: kindFloat, mysql.MYSQL_TYPE_DOUBLE: kindDouble, mysql.MYSQL_TYPE_JSON: kindJSON,
	mysql.MYSQL_TYPE_DATE: kindTime, mysql.MYSQL_TYPE_TIME: kindTime, mysql.MYSQL_TYPE_TIME2: kindTime,
	mysql.MYSQL_TYPE_DATETIME: kindTime, mysql.MYSQL_TYPE_DATETIME2: kindTime,
	mysql.MYSQL_TYPE_TIMESTAMP: kindTime, mysql.MYSQL_TYPE_TIMESTAMP2: kindTime,
	mysql.MYSQL_TYPE_STRING: kindText, mysql.MYSQL_TYPE_VARCHAR: kindText, mysql.MYSQL_TYPE_VAR_STRING: kindText, mysql.MYSQL_TYPE_BLOB: kindText,
}

// columnsOf reads a table map's metadata. It returns no columns if that has no
// names. The table as it is now, if it exists, tells only which text is MariaDB's
// JSON and which bytes its UUIDs and addresses.
func (c *catalog) columnsOf(m *replication.TableMapEvent, current *table) ([]column, error) {
	unsigned, collations, labelCollations := m.UnsignedMap(), m.CollationMap(), m.EnumSetCollationMap()
	enums, sets := m.EnumStrValueMap(), m.SetStrValueMap()
	var columns []column
	for i, name := range m.ColumnNameString() {
		typ, meta := m.ColumnType[i], int(m.ColumnMeta[i])
		col, collation := column{name: name, kind: kindsByType[typ]}, collations[i]
		switch {
		case integerBits[typ] > 0:
			col.kind = kindInteger
			if unsigned[i] {
				col.unsigned = integerBits[typ]
			}
		case typ == mysql.MYSQL_TYPE_BIT:
			col.unsigned = 64
		case typ == mysql.MYSQL_TYPE_TIME2:
			col.size = meta
		case m.IsEnumColumn(i):
			col.kind, col.labels, collation = kindEnum, slices.Clone(enums[i]), labelCollations[i]
		case m.IsSetColumn(i):
			col.kind, col.labels, collation = kindSet, slices.Clone(sets[i]), labelCollations[i]
		case typ == mysql.MYSQL_TYPE_STRING:
			col.size = meta & 0xff
		}
		if err := c.setCharset(&col, c.collations[collation]); err != nil {
			return nil, err
		}
		for j, label := range col.labels {
			col.labels[j] = col.formatText(label)
		}
		if current != nil && indexOf(current.columns, name) >= 0 {
			switch k := current.columns[indexOf(current.columns, name)].kind; {
			case k == kindJSON && col.kind == kindText,
				k == kindUUID && col.kind == kindBinary && col.size == 16,
				k == kindAddress && col.kind == kindBinary && (col.size == 4 || col.size == 16):
				col.kind = k
			}
		}
		columns = append(columns, col)
	}
	return columns, nil
}

// decodeImage fills a row. What an update's second image leaves out has not changed.
func (l *layout) decodeImage(into, before row, e *replication.RowsEvent, n int) row {
	for _, i := range l.used {
		switch {
		case !slices.Contains(e.SkippedColumns[n], i):
			into[i] = l.columns[i].toCell(e.Rows[n][i])
		case before != nil:
			into[i] = before[i]
		default:
			into[i] = cell{}
		}
	}
	return into
}

// noForeignKeyChecks is a flag of a rows event. Without the checks nothing cascades.
const noForeignKeyChecks = 2

func (r *reader) handleRows(l *layout, e *replication.RowsEvent) {
	for n := 0; n < len(e.Rows); n++ {
		var before, after row
		switch e.Type() {
		case replication.EnumRowsEventTypeInsert:
			after = l.decodeImage(l.after, nil, e, n)
		case replication.EnumRowsEventTypeDelete:
			before = l.decodeImage(l.before, nil, e, n)
		default:
			before = l.decodeImage(l.before, nil, e, n)
			n++
			after = l.decodeImage(l.after, before, e, n)
		}
		r.tx.steps++
		for _, b := range l.bindings {
			switch {
			case l.columns == nil:
				r.markGap(b.rule, "gap", "rows were logged without binlog_row_metadata=FULL")
			case !b.hasRequiredColumns(before, after):
				r.markGap(b.rule, "gap", "a logged row lacks a column that the rule needs")
			default:
				r.apply(b, before, after)
			}
		}
		if before != nil && e.Flags&noForeignKeyChecks == 0 {
			r.applyCascades(l, before, after)
		}
	}
}

func (r *reader) apply(b *binding, before, after row) {
	from := len(r.tx.buffered)
	r.tx.buffered = b.appendEffects(r.tx.buffered, r.config.prefix, before, after)
	r.stampEffects(from)
}

func (r *reader) applyCascades(l *layout, before, after row) {
	for _, c := range l.cascades {
		switch {
		case after == nil && !c.onDelete:
		case after != nil && !slices.ContainsFunc(c.watched, func(i int) bool { return i < 0 || before[i] != after[i] }):
		case c.direct != nil && c.direct.hasRequiredColumns(before, after):
			r.apply(c.direct, before, after)
		default:
			r.markGap(c.rule, "gap", "a foreign key may have cascaded")
		}
	}
}
