//go:build linux

package main

import "time"

func init() {
	var rows []row
	add := func(kind, per string, shapes []shape, loadSteps ...loadStep) {
		for _, size := range shapes {
			rows = append(rows, row{name: kind + "/" + size.name, workload: footprint{
				unit: per, count: size.keys * size.members, data: &dataSet{shape: size, loadSteps: loadSteps},
			}})
		}
	}
	// Each is large enough that the few megabytes which a server takes at its first write do not decide.
	strings := []shape{
		{"16b", 2 * million, 1, 16}, {"100b", million, 1, 100}, {"1kb", 200_000, 1, 1 << 10}, {"64kb", 3000, 1, 64 << 10}, {"1mb", 200, 1, 1 << 20},
	}
	sizes := []shape{{"small", 300_000, 10, 16}, {"medium", 3000, 1000, 16}, {"large", 3, million, 16}}
	values := append(sizes[:3:3], shape{"100b", 10_000, 100, 100}, shape{"1kb", 2000, 100, 1 << 10}, shape{"64kb", 150, 20, 64 << 10})
	entries := perMember("XADD $key $lap-1 field $value")

	add("string", "key", strings, perKey("SET $key $value"))
	add("string-expiring", "key", strings[:2], perKey("SET $key $value EX 100000"))
	add("counter", "key", strings[:1], perKey("INCRBY $key $future"))
	add("bitmap", "key", strings[2:4], perKey("SETBIT $key $lastbit 1"))
	add("hash", "member", values, perMember("HSET $key ($member $value)*10"))
	add("hash-expiring", "member", sizes, perMember("HSETEX $key EXAT $future FIELDS 10 ($member $value)*10"))
	add("list", "member", values, perMember("RPUSH $key ($value)*10"))
	add("set", "member", sizes, perMember("SADD $key ($member)*10"))
	add("set", "member", values[3:5], perMember("SADD $key ($item)*10"))
	add("set-integers", "member", []shape{{"small", million, 10, 16}, {"500", 30_000, 500, 16}, sizes[1], sizes[2]},
		perMember("SADD $key ($id000)*10"))
	add("zset", "member", sizes, perMember("ZADD $key ($score $member)*10"))
	add("zset", "member", values[3:5], perMember("ZADD $key ($score $item)*10"))
	add("geo", "member", sizes[1:2], perMember("GEOADD $key ($lon $lat $member)*10"))
	add("stream", "member", values, entries)
	add("stream-pending", "member", sizes[1:2], entries, perKey("XGROUP CREATE $key all 0; XREADGROUP GROUP all worker STREAMS $key >"))
	add("hyperloglog", "member", []shape{{"small", 500_000, 10, 16}, {"medium", 10_000, 300, 16}, {"dense", 3000, 3000, 16}},
		perMember("PFADD $key ($word)*10"))

	// The reference servers shrink a connection's buffers after some seconds.
	idle := func(count int) footprint {
		return footprint{unit: "connection", count: count, settleTime: 7 * time.Second}
	}
	rows = append(rows, row{name: "connection/tcp", workload: idle(5000)}, row{name: "connection/tls", tls: true, workload: idle(1000)})
	register(group{
		name: "memory",
		description: "Growth of resident memory from an empty server, measured once. Names, members and values have 16 bytes, unless a " +
			"row names the size of its values. small is keys of 10 members, medium of 1,000 and large of 1M, with 3M members in all. " +
			"An idle connection has sent GETs and idled for 7 s; the kernel's memory for it is not counted.",
		rows: rows,
	})
}
