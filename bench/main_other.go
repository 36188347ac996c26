//go:build !linux

package main

import "log"

func main() {
	log.SetFlags(0)
	log.Fatal("bench needs Linux: it relies on epoll, CPU affinity and /proc")
}
