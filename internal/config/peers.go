package config

var peerSettings = section{"Links between servers", []*setting{
	field("masterauth primaryauth", "", text, func(c *Config) *string { return &c.MasterAuth },
		"Password with which to log in to other servers. In a group, empty is `requirepass`.").with(secret),
	field("masteruser primaryuser", "", text, func(c *Config) *string { return &c.MasterUser },
		"User to log in as. Empty is the default user.").with(secret),
	field("tls-replication", "no", yesNo, func(c *Config) *bool { return &c.TLSReplication },
		"Connect to other servers with TLS."),
	field("replica-announce-ip slave-announce-ip", "", word, func(c *Config) *string { return &c.ReplicaAnnounceIP },
		"Host that clients are given for this server."),
	field("replica-announce-port slave-announce-port", "0", port, func(c *Config) *int { return &c.ReplicaAnnouncePort },
		"Port that clients are given for this server."),
	field("replica-serve-stale-data slave-serve-stale-data", "yes", yesNo, func(c *Config) *bool { return &c.ReplicaServeStaleData },
		"Keep serving reads while disconnected from the primary."),
}}
