package conformance

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/network/resp"
)

const databases = 16

// A dump is a server's contents as a client can read them. Each key has its type, expiration
// time and value, and a hash also its fields' expiration times.
type dump map[dumpKey]resp.Value

type dumpKey struct {
	db   int
	name string
}

// readers says how to read a whole value. The key goes in the empty argument.
var readers = map[string]struct {
	args []string
	view View
}{
	"string": {args: []string{"GET", ""}},
	"list":   {args: []string{"LRANGE", "", "0", "-1"}},
	"zset":   {args: []string{"ZRANGE", "", "0", "-1", "WITHSCORES"}},
	"set":    {[]string{"SMEMBERS", ""}, Unordered},
	"hash":   {[]string{"HGETALL", ""}, UnorderedPairs},
	// These fields describe the layout in memory, or change without a write.
	"stream": {
		[]string{"XINFO", "STREAM", "", "FULL", "COUNT", "0"},
		Mask("radix-tree-keys", "radix-tree-nodes", "seen-time", "active-time", "iids-duplicates"),
	},
	"MBbloom--": {args: []string{"EVAL_RO", readBloomChunks, "1", ""}},
}

const readBloomChunks = `local chunks, cursor = {}, 0
repeat
	cursor, chunks[#chunks + 1] = unpack(redis.call('BF.SCANDUMP', KEYS[1], cursor))
until cursor == 0
return chunks`

func takeDump(t *testing.T, s testServer) dump {
	c := connect(t, s, 2)
	defer c.close()
	c.location = "dump"
	var probes [][]string
	for db := range databases {
		probes = append(probes, []string{"SELECT", strconv.Itoa(db)}, scanCommand("0"))
	}
	firstPages, d := c.doAll(probes), dump{}
	for db := range databases {
		page := firstPages[2*db+1]
		keys := page.Elems[1].Elems
		if len(keys) == 0 && string(page.Elems[0].Text) == "0" {
			continue
		}
		c.do("SELECT", strconv.Itoa(db))
		for string(page.Elems[0].Text) != "0" {
			page = c.do(scanCommand(string(page.Elems[0].Text))...)
			keys = append(keys, page.Elems[1].Elems...)
		}
		d.add(c, db, keys)
	}
	return d
}

func scanCommand(cursor string) []string { return []string{"SCAN", cursor, "COUNT", "1000"} }

// add reads the keys of the selected database into d.
func (d dump) add(c *client, db int, keys []resp.Value) {
	var probes, reads [][]string
	for _, key := range keys {
		probes = append(probes, []string{"TYPE", string(key.Text)}, []string{"PEXPIRETIME", string(key.Text)})
	}
	metadata := c.doAll(probes)
	for i, key := range keys {
		reader, ok := readers[string(metadata[2*i].Text)]
		if !ok {
			c.t.Fatalf("key %s has the type %s, which has no entry in readers", formatReply(key), formatReply(metadata[2*i]))
		}
		args := slices.Clone(reader.args)
		args[slices.Index(args, "")] = string(key.Text)
		reads = append(reads, args)
	}
	for i, value := range c.doAll(reads) {
		name, kind := string(keys[i].Text), string(metadata[2*i].Text)
		if view := readers[kind].view; view != nil {
			value = view(value)
		}
		entry := list(metadata[2*i], metadata[2*i+1], value)
		if kind == "hash" {
			if len(value.Elems) == 0 { // all its fields had expired
				continue
			}
			args := []string{"HPEXPIRETIME", name, "FIELDS", strconv.Itoa(len(value.Elems) / 2)}
			for pair := range slices.Chunk(value.Elems, 2) {
				args = append(args, string(pair[0].Text))
			}
			entry.Elems = append(entry.Elems, c.do(args...))
		}
		d[dumpKey{db, name}] = entry
	}
}

// A tolerance says whether two unequal integers count as the same.
type tolerance func(a, b int64) bool

func noTolerance(int64, int64) bool { return false }

// firstDifference returns the path of indexes to where two replies first differ.
func firstDifference(a, b resp.Value, withinTolerance tolerance) (path []int, differ bool) {
	if a.Kind != b.Kind || a.Null != b.Null ||
		!bytes.Equal(a.Text, b.Text) && (a.Kind != ':' || !withinTolerance(a.Int, b.Int)) {
		return nil, true
	}
	for i := range min(len(a.Elems), len(b.Elems)) {
		if path, differ := firstDifference(a.Elems[i], b.Elems[i], withinTolerance); differ {
			return append([]int{i}, path...), true
		}
	}
	return nil, len(a.Elems) != len(b.Elems)
}

// describeDifference returns "" if two replies are the same.
func describeDifference(expected, got resp.Value, withinTolerance tolerance) string {
	path, differ := firstDifference(expected, got, withinTolerance)
	if !differ {
		return ""
	}
	text := fmt.Sprintf("expected: %s\n got: %s", formatReply(expected), formatReply(got))
	if len(path) > 0 {
		for _, i := range path {
			expected, got = expected.Elems[i], got.Elems[i]
		}
		text += fmt.Sprintf("\nat %v, expected %s, got %s", path, formatReply(expected), formatReply(got))
	}
	return text
}

// diff returns the first key in which got differs from d, and how.
func (d dump) diff(got dump, withinTolerance tolerance) (key, difference string) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(d)), maps.Keys(got))
	slices.SortFunc(keys, func(a, b dumpKey) int { return strings.Compare(a.name, b.name) })
	for _, k := range keys {
		if text := describeDifference(d.entry(k), got.entry(k), withinTolerance); text != "" {
			return k.name, fmt.Sprintf("key %q in database %d, as [type expiration value]:\n%s", k.name, k.db, text)
		}
	}
	return "", ""
}

func (d dump) entry(k dumpKey) resp.Value {
	if v, ok := d[k]; ok {
		return v
	}
	return placeholder("absent")
}
