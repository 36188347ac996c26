// Package failover tests groups of real server processes: their lifecycle from bootstrap to
// member replacement, and linearizability under crashes, pauses and partitions.
package failover
