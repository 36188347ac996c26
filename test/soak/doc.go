// Package soak keeps a standalone server, a group and a cluster under mixed load and faults,
// and checks that their resource usage is bounded and their replicas end with identical data.
// Its test has the build tag soak, and make soak runs it.
package soak
