// Package cluster tests clusters of real server processes: linearizability while slots migrate
// and nodes crash, and what blocked clients see during a migration.
package cluster
