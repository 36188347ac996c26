//go:build linux

package main

import (
	"fmt"

	"github.com/redstart-db/redstart/bench/load"
)

func init() {
	var rows []row
	for _, count := range []int{2 * million, 20 * million} {
		size, data, anyKey := fmt.Sprint(count/million, "m"), fillKeys(count), key(load.Uniform(count))
		timed := func(name string, command ...any) row {
			return row{name: name + "/" + size, sharedSetup: "scale" + size, data: []fill{data}, workload: speed{request: load.Command(command...), pipeline: 16}}
		}
		rows = append(rows,
			row{name: "fill/" + size, sharedSetup: "scale" + size, workload: footprint{unit: "key", count: count, fill: data}},
			timed("get", "GET", anyKey), timed("set", "SET", anyKey, value))
	}
	register(group{
		name:        "scale",
		description: "2M and 20M keys of 16 bytes with 32-byte values, read and written at random on 50 connections at pipeline 16.",
		rows:        rows,
	})
}
