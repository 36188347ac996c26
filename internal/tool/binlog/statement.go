package binlog

// SQL is read only far enough to tell which tables a statement may have changed, and what SHOW
// CREATE TABLE says of constraints. An ambiguous statement counts as a change, which costs a
// repair and never a stale key.

import (
	"slices"
	"strings"
)

// A token is a word, a quoted name or string without its quotes, or punctuation.
type token struct {
	text  string
	quote byte
}

type tokens []token

// tokenize drops comments, except those that the server runs: /*! and /*M!.
func tokenize(sql string) (all tokens) {
	for sql != "" {
		c, n := sql[0], 1
		switch {
		case c <= ' ':
		case c == '#', strings.HasPrefix(sql, "--") && (len(sql) == 2 || sql[2] <= ' '):
			_, sql, _ = strings.Cut(sql, "\n")
			continue
		case strings.HasPrefix(sql, "/*!"), strings.HasPrefix(sql, "/*M!"):
			_, sql, _ = strings.Cut(sql, "!")
			sql = strings.TrimLeft(sql, "0123456789")
			continue
		case strings.HasPrefix(sql, "/*"):
			_, sql, _ = strings.Cut(sql[2:], "*/")
			continue
		case strings.HasPrefix(sql, "*/"):
			n = 2
		case c == '`' || c == '"' || c == '\'':
			var text []byte
			for ; n < len(sql) && (sql[n] != c || n+1 < len(sql) && sql[n+1] == c); n++ {
				if (sql[n] == c || sql[n] == '\\' && c != '`') && n+1 < len(sql) {
					n++
				}
				text = append(text, sql[n])
			}
			all, n = append(all, token{string(text), c}), min(n+1, len(sql))
		default:
			for isWord(c) && n < len(sql) && isWord(sql[n]) {
				n++
			}
			all = append(all, token{text: sql[:n]})
		}
		sql = sql[n:]
	}
	return all
}

func isWord(c byte) bool { return isAlphanumeric(c) || c == '_' || c == '$' || c >= 0x80 }

func (ts tokens) from(i int) tokens { return ts[min(i, len(ts)):] }

// hasPrefix reports whether the tokens begin with one of the phrases.
func (ts tokens) hasPrefix(phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool {
		words := strings.Split(phrase, " ")
		return len(ts) >= len(words) && slices.EqualFunc(ts[:len(words)], words, func(t token, word string) bool {
			return t.quote == 0 && strings.EqualFold(t.text, word)
		})
	})
}

// skip drops any of the phrases from the front.
func (ts tokens) skip(phrases ...string) tokens {
	for _, phrase := range phrases {
		if ts.hasPrefix(phrase) {
			ts = ts[strings.Count(phrase, " ")+1:]
		}
	}
	return ts
}

// after returns what follows the first occurrence of a phrase, or nil.
func (ts tokens) after(phrase string) tokens {
	for i := range ts {
		if ts[i:].hasPrefix(phrase) {
			return ts[i:].skip(phrase)
		}
	}
	return nil
}

// parseTableName reads a name that may be qualified.
func (ts tokens) parseTableName(database string) (tableName, tokens) {
	switch {
	case len(ts) >= 3 && ts[1:].hasPrefix("."):
		return tableName{ts[0].text, ts[2].text}, ts[3:]
	case len(ts) > 0:
		return tableName{database, ts[0].text}, ts[1:]
	}
	return tableName{}, nil
}

// splitClauses splits at the commas outside parentheses, up to an unmatched closing one.
func (ts tokens) splitClauses() (all []tokens) {
	depth, start := 0, 0
	for i, t := range ts {
		switch {
		case t == token{text: "("}:
			depth++
		case t == token{text: ")"}:
			depth--
			if depth < 0 {
				return append(all, ts[start:i])
			}
		case t == token{text: ","} && depth == 0:
			all, start = append(all, ts[start:i]), i+1
		}
	}
	return append(all, ts[start:])
}

// parseNameList reads the first list in parentheses, in lower case.
func (ts tokens) parseNameList() (parseNameList []string) {
	for _, clause := range ts.after("(").splitClauses() {
		if len(clause) > 0 {
			parseNameList = append(parseNameList, strings.ToLower(clause[0].text))
		}
	}
	return parseNameList
}

// An impact is what a statement did to rows without logging them.
type impact struct {
	tables    []tableName // with no table for a whole database
	truncates bool
	anyTable  bool // through triggers, views and functions, it could have changed any table
}

func impactOf(ts tokens, database string) (i impact) {
	if ts.hasPrefix("SET STATEMENT") {
		ts = ts.after("FOR")
	}
	add := func(ts tokens) tokens {
		name, rest := ts.parseTableName(database)
		i.tables = append(i.tables, name)
		return rest
	}
	rest := ts.from(1).skip("OR REPLACE", "ONLINE", "IGNORE", "NO_WRITE_TO_BINLOG", "LOCAL")
	switch object := rest.from(1).skip("IF EXISTS", "IF NOT EXISTS"); {
	case len(ts) == 0, ts.hasPrefix("GRANT", "REVOKE", "FLUSH", "ANALYZE", "OPTIMIZE", "SET", "INSTALL", "UNINSTALL"):
	case ts.hasPrefix("TRUNCATE"):
		i.truncates = true
		add(rest.skip("TABLE"))
	case !ts.hasPrefix("CREATE", "ALTER", "DROP", "RENAME", "REPAIR"):
		// Hosted databases log a heartbeat as a statement on a table of their own.
		name, _ := rest.skip("INTO", "FROM").parseTableName(database)
		i.anyTable = name.database != "mysql" || !ts.hasPrefix("INSERT", "REPLACE", "DELETE")
	case rest.hasPrefix("DATABASE", "SCHEMA"):
		if len(object) > 0 && ts.hasPrefix("DROP", "CREATE OR REPLACE") {
			i.tables = []tableName{{database: object[0].text}}
		}
	case !rest.hasPrefix("TABLE", "TABLES"):
	case ts.hasPrefix("CREATE"):
		add(object)
	case ts.hasPrefix("ALTER"):
		clauses := add(object).splitClauses()
		if !ts.hasPrefix("ALTER IGNORE", "ALTER ONLINE IGNORE") && !slices.ContainsFunc(clauses, changesRows) {
			return impact{}
		}
		for _, clause := range clauses {
			if renamed := clause.after("RENAME"); renamed != nil && !renamed.hasPrefix("COLUMN", "INDEX", "KEY") {
				add(renamed.skip("TO", "AS"))
			} else if other := clause.after("TABLE"); other != nil { // a partition is exchanged or converted
				add(other)
			}
		}
	default:
		for _, clause := range object.splitClauses() {
			if to := add(clause).after("TO"); to != nil {
				add(to)
			}
		}
	}
	return i
}

func changesRows(clause tokens) bool {
	return !clause.hasPrefix("ADD INDEX", "ADD KEY", "ADD FULLTEXT", "ADD SPATIAL", "DROP INDEX", "DROP KEY", "RENAME INDEX",
		"RENAME KEY", "ALTER INDEX", "ALGORITHM", "LOCK", "DISABLE KEYS", "ENABLE KEYS")
}

// A foreignKey has its columns' names in lower case.
type foreignKey struct {
	columns, referenced []string
	parent              tableName
	// What the parent's delete or update does to the rows that refer to it.
	deleteDeletes, deleteUpdates, updateUpdates bool
}

// constraintsOf reads a CREATE TABLE statement as the server prints it. MariaDB's
// JSON type is text with a check.
func constraintsOf(create, database string) (keys []foreignKey, jsonColumns []string) {
	for _, clause := range tokenize(create).after("(").splitClauses() {
		if constraint := clause.after("FOREIGN KEY"); constraint != nil {
			parent, rest := constraint.after("REFERENCES").parseTableName(database)
			keys = append(keys, foreignKey{
				columns: constraint.parseNameList(), referenced: rest.parseNameList(), parent: parent,
				deleteDeletes: rest.after("ON DELETE").hasPrefix("CASCADE"),
				deleteUpdates: rest.after("ON DELETE").hasPrefix("SET"),
				updateUpdates: rest.after("ON UPDATE").hasPrefix("CASCADE", "SET"),
			})
		} else if checked := clause.after("CHECK ( json_valid"); checked != nil {
			jsonColumns = append(jsonColumns, checked.parseNameList()...)
		}
	}
	return keys, jsonColumns
}
