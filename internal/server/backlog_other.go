//go:build !unix

package server

import "net"

// setBacklog does nothing: Windows ignores a second listen.
func setBacklog(net.Listener, int) {}
