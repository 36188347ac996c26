// Package multilevel tests the example shop as it would be deployed: MariaDB, the
// sync, a server, two shop processes and nginx, all real and all on loopback.
//
// The tests need Linux and the build tag multilevel. Run them with make multilevel,
// and the benchmarks with make multilevel-bench.
package multilevel
