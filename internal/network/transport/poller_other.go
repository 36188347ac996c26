//go:build !linux

package transport

import "net"

// poller is never made where there is no epoll.
type poller struct{}

func newPoller(*Transport, int) (*poller, error) { return nil, nil }
func (*poller) size() int                        { return 0 }
func (*poller) adopt(net.Conn) bool              { return false }
func (*poller) stop()                            {}
