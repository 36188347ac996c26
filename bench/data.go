//go:build linux

package main

import (
	"fmt"
	"strings"

	"github.com/redstart-db/redstart/bench/load"
)

// The pieces from which rows are made.

const million = 1_000_000

func key(index load.Index) load.Arg    { return load.Name("key:", 16, index) }
func member(index load.Index) load.Arg { return load.Name("mem:", 16, index) }

var (
	value     = load.Value(32)
	anyKey    = key(load.Uniform(million))
	newMember = member(load.InOrder)
	anyScore  = load.Number(load.Uniform(1000 * million))

	getAny = load.Command("GET", anyKey)
	setAny = load.Command("SET", anyKey, value)
)

// fillKeys makes count strings of 32 bytes.
func fillKeys(count int) fill {
	return fill{count, load.Command("SET", key(load.InOrder), value)}
}

// expiringKeys makes count strings of 32 bytes that outlive any row.
func expiringKeys(count int) fill {
	return fill{count, load.Command("SET", key(load.InOrder), value, "EX", "3600")}
}

var (
	millionKeys = []fill{fillKeys(million)}
	millionSet  = fill{million, load.Command("SADD", "set", newMember)}
)

// What the floor answers.
var (
	replyOK  = load.Floor{Reply: "+OK\r\n"}
	replyInt = load.Floor{Reply: ":1\r\n"}
)

func replyBulk(size int) load.Floor { return load.Floor{Reply: encodeBulk(size)} }

func encodeBulk(size int) string {
	return fmt.Sprintf("$%d\r\n%s\r\n", size, strings.Repeat("x", size))
}

// atPipelines repeats a row of speed at each depth.
func atPipelines(r row, depths ...int) []row {
	var rows []row
	for _, depth := range depths {
		deep, w := r, r.workload.(speed)
		w.pipeline = depth
		deep.name, deep.workload = fmt.Sprintf("%s/p%d", r.name, depth), w
		rows = append(rows, deep)
	}
	return rows
}
