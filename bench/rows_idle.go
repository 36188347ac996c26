//go:build linux

package main

func init() {
	register(group{
		name:        "idle",
		description: "CPU used with no request to serve, measured once: when empty, and with 1M keys that expire in an hour.",
		rows: []row{
			{name: "empty", workload: idle{}},
			{name: "keys-ttl", data: []fill{expiringKeys(million)}, workload: idle{}},
		},
	})
}
