package config

import (
	"strconv"
	"strings"
)

// Replication holds the settings of REPLICAOF replication.
type Replication struct {
	// Primary is empty, or a host and a port.
	Primary   []string
	ReadOnly  bool
	Priority  int
	Announced bool

	BacklogSize int64
	BacklogTTL  int // seconds, as are the next two and MaxLag
	PingPeriod  int
	Timeout     int
	MinReplicas int
	MaxLag      int
}

var hostAndPort = listOf(text).withCheck(func(words []string) ([]string, error) {
	if len(words) == 0 || len(words) == 2 && strings.EqualFold(words[0]+" "+words[1], "no one") {
		return nil, nil
	}
	if len(words) != 2 {
		return nil, valueError("must be a host and a port")
	}
	n, err := port.parse(words[1])
	return []string{words[0], strconv.Itoa(n)}, err
})

var replicationSection = section{"Replication", []*setting{
	field("replicaof slaveof", "", hostAndPort, func(c *Config) *[]string { return &c.Replication.Primary },
		"Host and port of a primary to follow. REPLICAOF changes it.").with(immutable),
	field("replica-read-only slave-read-only", "yes", yesNo, func(c *Config) *bool { return &c.Replication.ReadOnly },
		"Refuse writes on a replica. With `no` they stay on that replica, until its next full sync."),
	field("replica-priority slave-priority", "100", count32, func(c *Config) *int { return &c.Replication.Priority },
		"Sentinel promotes the replica with the lowest value, and never one with 0."),
	field("replica-announced", "yes", yesNo, func(c *Config) *bool { return &c.Replication.Announced },
		"Let Sentinel report this replica to clients."),
	field("repl-backlog-size", "1048576", size[int64](1), func(c *Config) *int64 { return &c.Replication.BacklogSize },
		"Recent writes kept so that a replica can reconnect without a full sync."),
	field("repl-backlog-ttl", "3600", count.withCheck(func(seconds int) (int, error) { return min(seconds, maxInt32), nil }), func(c *Config) *int { return &c.Replication.BacklogTTL },
		"Seconds that a primary keeps the backlog after its last replica disconnects. 0 is no limit."),
	field("repl-ping-replica-period repl-ping-slave-period", "10", integer[int](1, maxInt32), func(c *Config) *int { return &c.Replication.PingPeriod },
		"Seconds between a primary's pings to its replicas."),
	field("repl-timeout", "60", integer[int](1, maxInt32), func(c *Config) *int { return &c.Replication.Timeout },
		"Seconds without traffic after which either side drops the link."),
	field("min-replicas-to-write min-slaves-to-write", "0", count32, func(c *Config) *int { return &c.Replication.MinReplicas },
		"Refuse writes unless this many replicas have a lag within `min-replicas-max-lag`."),
	field("min-replicas-max-lag min-slaves-max-lag", "10", count32, func(c *Config) *int { return &c.Replication.MaxLag },
		"Maximum seconds since a replica's last acknowledgement. 0 turns the check off."),
}}
