package binlog

import (
	"slices"
	"strings"

	"github.com/redstart-db/redstart/kit"
)

// What an effect does. The first four are opcodes of applyScript.
const (
	opDelete          = "d"
	opSet             = "s"
	opHash            = "h"
	opAppend          = "x"
	opInvalidateCache = "i" // a key of kit/cache
	opRepair          = "r" // all of a rule's keys; its Args are the stream entry that says why
)

// An effect is one change to the target. Its fields are exported to be stored
// while an XA transaction is prepared.
type effect struct {
	Rule  int
	Op    string
	Key   string
	Args  []string
	Stamp stamp
}

// A stamp is an effect's sequence number in the binlog, and is the same each time that it is
// read. The zero stamp is for effects that do not come from the binlog.
type stamp struct{ Transaction, Step uint64 }

func (s stamp) after(other stamp) bool {
	return s.Transaction > other.Transaction || s.Transaction == other.Transaction && s.Step > other.Step
}

// size is roughly the memory that an effect takes.
func (e *effect) size() int {
	n := 128 + len(e.Key)
	for _, arg := range e.Args {
		n += 16 + len(arg)
	}
	return n
}

// A binding is a rule with the indexes of its columns in a row, or -1 for one that the row lacks.
type binding struct {
	*rule
	rowColumns  []column
	key, values []int
	labels      []string // for each value, what precedes it in JSON
	buffer      []byte
}

func bind(r *rule, columns []column) *binding {
	b := &binding{rule: r, rowColumns: columns}
	b.key, b.values = findColumnIndexes(columns, r.key.columns), findColumnIndexes(columns, r.columns)
	if r.columns == nil && r.action != invalidate {
		for i, c := range columns {
			if !strings.HasPrefix(c.name, "DB_ROW_HASH_") { // MariaDB's hidden part of a long unique key
				b.values = append(b.values, i)
			}
		}
	}
	for _, i := range b.values {
		if i >= 0 {
			b.labels = append(b.labels, string(appendString(nil, columns[i].name))+":")
		}
	}
	return b
}

func findColumnIndexes(columns []column, names []string) []int {
	indexes := make([]int, len(names))
	for i, name := range names {
		if indexes[i] = indexOf(columns, name); indexes[i] >= 0 && columns[indexes[i]].unsupportedCharset != "" {
			indexes[i] = -1
		}
	}
	return indexes
}

// has reports whether a row, if there is one, holds the columns.
func (r row) has(indexes []int) bool {
	return r == nil || !slices.ContainsFunc(indexes, func(i int) bool { return i < 0 || r[i].state == absent })
}

// hasRequiredColumns reports whether the images hold all that the rule needs.
func (b *binding) hasRequiredColumns(before, after row) bool {
	return before.has(b.key) && after.has(b.key) && after.has(b.values) && (b.action != toStream || before.has(b.values))
}

// keyOf reports false if there is no row, or a column of its key is NULL.
func (b *binding) keyOf(prefix string, r row) (string, bool) {
	if r == nil || slices.ContainsFunc(b.key, func(i int) bool { return r[i].state == null }) {
		return "", false
	}
	if b.cache != "" {
		prefix = "" // the kit adds it
	}
	return b.rule.key.render(prefix, func(i int) string { return r[b.key[i]].text }), true
}

func (b *binding) encodeJSON(r row) string {
	out := append(b.buffer[:0], '{')
	for n, i := range b.values {
		if n > 0 {
			out = append(out, ',')
		}
		out = b.rowColumns[i].appendJSON(append(out, b.labels[n]...), r[i])
	}
	b.buffer = append(out, '}')
	return string(b.buffer)
}

// appendEffects appends the effects of a row change: at most one effect for the old key, and one for the new.
func (b *binding) appendEffects(out []effect, prefix string, before, after row) []effect {
	oldKey, hadKey := b.keyOf(prefix, before)
	newKey, has := b.keyOf(prefix, after)
	oldEffect, newEffect := b.deleteEffect(oldKey), b.deleteEffect(newKey)
	switch {
	case b.action == toStream:
		oldEffect = b.appendEffect(oldKey, b.changeFields(before, after)...)
		newEffect = oldEffect
		newEffect.Key = newKey
	case has && b.action == asJSON:
		newEffect.Op, newEffect.Args = opSet, []string{kit.Millis(b.ttl), b.encodeJSON(after)}
	case has && b.action == asHash:
		newEffect.Op, newEffect.Args = opHash, append(make([]string, 0, 1+2*len(b.values)), kit.Millis(b.ttl))
		for _, i := range b.values {
			if after[i].state == present {
				newEffect.Args = append(newEffect.Args, b.rowColumns[i].name, after[i].text)
			}
		}
	}
	if hadKey && (!has || oldKey != newKey) {
		out = append(out, oldEffect)
	}
	if has {
		out = append(out, newEffect)
	}
	return out
}

func (b *binding) changeFields(before, after row) []string {
	switch table := b.table.String(); {
	case before == nil:
		return []string{"op", "insert", "table", table, "after", b.encodeJSON(after)}
	case after == nil:
		return []string{"op", "delete", "table", table, "before", b.encodeJSON(before)}
	default:
		return []string{"op", "update", "table", table, "before", b.encodeJSON(before), "after", b.encodeJSON(after)}
	}
}

func (r *rule) deleteEffect(key string) effect {
	if r.cache != "" {
		return effect{Rule: r.index, Op: opInvalidateCache, Key: key}
	}
	return effect{Rule: r.index, Op: opDelete, Key: key}
}

func (r *rule) appendEffect(key string, fields ...string) effect {
	return effect{Rule: r.index, Op: opAppend, Key: key, Args: append([]string{kit.Int(r.maxLen)}, fields...)}
}

// gapEffect returns the effect for rows that changed without being logged. A rule with one key, and
// nothing to read back, needs no search for its keys.
func (r *rule) gapEffect(prefix, op, reason string) effect {
	fields := []string{"op", op, "table", r.table.String(), "reason", reason}
	switch {
	case len(r.key.columns) > 0:
		fields[1] = "gap" // a repair may follow later entries, which a "truncate" would invalidate
		return effect{Rule: r.index, Op: opRepair, Args: fields}
	case r.action == toStream:
		return r.appendEffect(prefix+r.key.source, fields...)
	case r.cache != "":
		return r.deleteEffect(r.key.source)
	}
	return r.deleteEffect(prefix + r.key.source)
}
