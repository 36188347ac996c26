package config

import (
	"net/netip"
	"slices"
	"strings"
)

// Cluster is the settings of cluster mode, apart from the one that turns it on.
type Cluster struct {
	AnnounceIP, AnnounceHostname  string
	AnnouncePort, AnnounceTLSPort int
	Endpoint                      string // ip, hostname or unknown-endpoint
	FullCoverage                  bool
	LinkLimit                     int64
	TLS                           bool
}

// CountsSlots reports whether cluster-slot-stats-enabled names anything.
func (c *Config) CountsSlots() bool {
	return slices.ContainsFunc(c.ClusterSlotStats, func(s string) bool { return s != "no" })
}

var hostname = text.withCheck(func(s string) (string, error) {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-."
	if len(s) > 255 {
		return "", valueError("Hostnames must be less than 256 characters")
	} else if strings.Trim(s, allowed) != "" {
		return "", valueError("Hostnames may only contain alphanumeric characters, hyphens or dots")
	}
	return s, nil
})

var hostOrIP = text.withCheck(func(s string) (string, error) {
	if ip, err := netip.ParseAddr(s); err == nil && ip.Zone() == "" {
		return s, nil
	}
	return hostname.parse(s)
})

var clusterSettings = section{"Cluster", []*setting{
	field("cluster-enabled", "no", yesNo, func(c *Config) *bool { return &c.ClusterEnabled },
		"Makes the server a node of a [cluster](cluster.md), with one database. The timeouts of groups apply to its shard.").with(immutable),
	field("cluster-announce-ip", "", hostOrIP, func(c *Config) *string { return &c.Cluster.AnnounceIP },
		"Host that clients are redirected to. Empty is that of the address by which the node was added."),
	field("cluster-announce-port", "0", port, func(c *Config) *int { return &c.Cluster.AnnouncePort },
		"Port that clients without TLS are redirected to. 0 is that of the node's address, or `port` if that address has TLS."),
	field("cluster-announce-tls-port", "0", port, func(c *Config) *int { return &c.Cluster.AnnounceTLSPort },
		"The same for clients with TLS."),
	field("cluster-announce-hostname", "", hostname, func(c *Config) *string { return &c.Cluster.AnnounceHostname },
		"Name that clients are given in addition to the host, or instead of it."),
	field("cluster-preferred-endpoint-type", "ip", oneOf[string]("ip", "hostname", "unknown-endpoint"),
		func(c *Config) *string { return &c.Cluster.Endpoint },
		"What this node's redirects name: `ip`, `hostname`, or with `unknown-endpoint` only a port."),
	field("cluster-require-full-coverage", "yes", yesNo, func(c *Config) *bool { return &c.Cluster.FullCoverage },
		"Whether `cluster_state` is `fail` while a shard is down. The other shards serve either way."),
	field("cluster-link-sendbuf-limit", "0", size[int64](0), func(c *Config) *int64 { return &c.Cluster.LinkLimit },
		"Bytes of published messages that may be queued for other nodes, in a group too. 0 is 64 MB."),
	field("cluster-slot-stats-enabled", "no", listOf(oneOf[string]("no", "yes", "cpu", "net", "mem")),
		func(c *Config) *[]string { return &c.ClusterSlotStats },
		"What `CLUSTER SLOT-STATS` counts in addition to keys."),
	field("tls-cluster", "no", yesNo, func(c *Config) *bool { return &c.Cluster.TLS },
		"Nodes of a cluster connect over TLS, as they also do with `tls-replication`."),
}}
