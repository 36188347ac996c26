package binlog

// A repair is for rows that changed without being logged. It reads the table as it is now,
// which is no earlier than the events applied so far. Those that follow are then applied over
// it, and each carries a whole row, so every key ends with its last change.

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/redstart-db/redstart/kit"
)

// repair makes all of a rule's keys match its table. For a stream it only appends an entry with
// the given fields.
func (s *session) repair(ctx context.Context, r *rule, fields []string) error {
	if r.action == toStream {
		return s.forEachKey(ctx, r, func(key string) (effect, bool) { return r.appendEffect(key, fields...), true })
	}
	clear(s.catalog.tables)
	t, err := s.catalog.loadTable(r.table)
	if err != nil {
		return err
	}
	var schemaErr error
	var written []uint64
	if t != nil {
		schemaErr = s.catalog.check(r)
	}
	if t != nil && schemaErr == nil && (r.warm || r.filter != nil) {
		if written, err = s.rewriteRows(ctx, r, t); err != nil {
			return err
		}
	}
	err = s.forEachKey(ctx, r, func(key string) (effect, bool) {
		_, rewritten := slices.BinarySearch(written, xxh3.HashString(key))
		return r.deleteEffect(key), !rewritten
	})
	if err != nil {
		return err
	}
	return schemaErr
}

// rewriteRows writes every row, and returns the sorted hashes of their keys. For a cache
// it adds every key to the filter instead.
func (s *session) rewriteRows(ctx context.Context, r *rule, t *table) (written []uint64, err error) {
	var effects []effect
	size := 0
	flush := func() error {
		batch := effects
		effects, size = effects[:0], 0
		if r.filter == nil {
			return s.target.apply(ctx, batch)
		}
		keys := make([]string, len(batch))
		for i, e := range batch {
			keys[i] = e.Key
		}
		return s.target.filters[r.index].Add(ctx, keys...)
	}
	err = s.catalog.scan(r, t, func(b *binding, values row) error {
		from := len(effects)
		effects = b.appendEffects(effects, s.config.prefix, nil, values)
		for _, e := range effects[from:] {
			size += e.size()
			if r.warm {
				written = append(written, xxh3.HashString(e.Key))
			}
		}
		if size < maxBatchBytes {
			return nil
		}
		return flush()
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(written)
	return written, flush()
}

var escapeGlob = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// forEachKey applies an effect to each key of a rule that the target has.
func (s *session) forEachKey(ctx context.Context, r *rule, fn func(key string) (effect, bool)) error {
	prefixes, matcher := []string{s.config.prefix + r.key.literals[0]}, r.key.matcher(s.config.prefix)
	if r.cache != "" {
		prefixes, matcher = s.target.caches[r.index].Prefixes(), r.key.matcher("")
	}
	for _, prefix := range prefixes {
		err := s.target.eachPrimary(ctx, func(call commandFunc, _ int) error {
			for cursor := uint64(0); ; {
				page, err := call("SCAN", strconv.FormatUint(cursor, 10), "MATCH", escapeGlob.Replace(prefix)+"*", "COUNT", "1000").AsScanEntry()
				if err != nil {
					return err
				}
				var effects []effect
				for _, key := range page.Elements {
					if r.cache != "" {
						key = kit.Name(key)
					}
					if e, selected := fn(key); selected && (r.key.isSingleColumn() || matcher.MatchString(key)) {
						effects = append(effects, e)
					}
				}
				if err := s.target.apply(ctx, effects); err != nil || page.Cursor == 0 {
					return err
				}
				cursor = page.Cursor
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
