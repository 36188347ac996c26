//go:build linux

package main

import "github.com/redstart-db/redstart/bench/load"

func init() {
	rows := []row{{name: "fill-20m", slow: true, workload: pause{
		fill:    fillKeys(20 * million),
		traffic: []load.Request{load.Command("SET", key(load.Uniform(20*million)), value)},
	}}}
	for _, kind := range []struct {
		name string
		add  load.Request
	}{
		{"hash", load.Command("HSET", "big", newMember, "1")},
		{"list", load.Command("RPUSH", "big", newMember)},
		{"set", load.Command("SADD", "big", newMember)},
		{"stream", load.Command("XADD", "big", "*", "field", newMember)},
		{"zset", load.Command("ZADD", "big", load.Number(load.InOrder), newMember)},
	} {
		add := func(name string, e event) {
			rows = append(rows, row{
				name: name + "-" + kind.name, slow: true, data: []fill{{10 * million, kind.add}}, workload: pause{event: e},
			})
		}
		add("delete", newFreeingEvent(0, "DEL", "big"))
		add("expire", newFreeingEvent(0, "PEXPIRE", "big", 1))
		add("overwrite", newFreeingEvent(1, "SET", "big", "small"))
	}
	register(group{
		name: "pauses",
		description: "The longest wait of a client that sends a GET every 0.2 ms, while the server fills to 20M keys " +
			"or loses a collection of 10M members. The fill's control overwrites the same keys; the others' is an idle server.",
		rows: rows,
	})
}
