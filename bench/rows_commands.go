//go:build linux

package main

import (
	"slices"
	"strconv"
)

// tableGroup times every data command. The table_*.go files hold its ops.
const tableGroup = "commands"

var (
	collectionShapes = []shape{{"small", 30_000, 10, 16}, {"medium", 300, 1000, 16}, {"large", 1, million, 16}}
	stringShapes     = []shape{{"16b", million, 1, 16}, {"1kb", 100_000, 1, 1 << 10}, {"64kb", 2000, 1, 64 << 10}, {"1mb", 128, 1, 1 << 20}}
	// elementShapes are collections of large elements.
	elementShapes = []shape{{"1kb", 500, 100, 1 << 10}, {"64kb", 50, 20, 64 << 10}, {"1mb", 32, 2, 1 << 20}}
)

func families() []family {
	return slices.Concat(stringFamilies(), hashFamilies(), listFamilies(), setFamilies(), sortedSetFamilies(), streamFamilies(),
		bloomFamilies(), messageFamilies())
}

// untimed says why the table has no row for a command.
var untimed = map[string]string{
	"quit":           "ends the connection",
	"reset":          "touches no data",
	"flushall":       "is FLUSHDB on each database",
	"restore-asking": "is RESTORE, as one node of a cluster sends it to another",
	"object|freq":    "needs an LFU policy, and reads the field that OBJECT IDLETIME reads",
	"object|help":    "is a fixed text",
	"pubsub|help":    "is a fixed text",
	"xgroup|help":    "is a fixed text",
	"xinfo|help":     "is a fixed text",
}

// wholeKeyOps are the ops on a key of any type whose cost depends on its size.
func wholeKeyOps(kind string) []op {
	return []op{
		{name: "copy-" + kind, do: "COPY $key $unique", after: "DEL $unique"},
		{name: "del-" + kind, before: "COPY $key $unique", do: "DEL $unique"},
		{name: "dump-" + kind, do: "DUMP $key"},
		{name: "restore-" + kind, do: "RESTORE $unique 0 $dump", after: "DEL $unique"},
	}
}

func init() {
	var rows []row
	for n, f := range families() {
		rows = append(rows, f.rows(tableGroup+strconv.Itoa(n))...)
	}
	register(group{
		name: tableGroup,
		description: "50 connections at pipeline 16, or N where a name ends in pN. small is 30,000 keys of 10 members, medium 300 of " +
			"1,000, and large one of 1M, with names and values of 16 bytes. 16b, 1kb, 64kb and 1mb are the size of a value.",
		rows: rows,
	})
}
