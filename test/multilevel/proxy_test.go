//go:build multilevel && linux

package multilevel

import (
	"bytes"
	"net"
	"sync"
	"testing"

	"github.com/redstart-db/redstart/test/kittest"
)

// A proxy sits between nginx and the server. Its filter sees the server's data before nginx
// does: it may block, and it returns false to close that connection.
type proxy struct {
	addr string

	mu     sync.Mutex
	filter func(data []byte) bool
}

func newProxy(t *testing.T, server string) *proxy {
	listener := kittest.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	p := &proxy{addr: listener.Addr().String()}
	p.set(allowAll)
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			upstream, err := net.Dial("tcp", server)
			if err != nil {
				client.Close()
				continue
			}
			go forward(client, upstream, allowAll)
			go forward(upstream, client, p.pass)
		}
	}()
	return p
}

func allowAll([]byte) bool { return true }

func (p *proxy) set(filter func([]byte) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.filter = filter
}

func (p *proxy) pass(data []byte) bool {
	p.mu.Lock()
	filter := p.filter
	p.mu.Unlock()
	return filter(data)
}

// hold stops the next data that contains a marker, and so all behind it on that
// connection, until release is called.
func (p *proxy) hold(t *testing.T, marker string) (held func() bool, release func()) {
	caught, released := make(chan struct{}, 1), make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	p.set(func(data []byte) bool {
		if bytes.Contains(data, []byte(marker)) {
			select {
			case caught <- struct{}{}:
				<-released
			default:
			}
		}
		return true
	})
	return func() bool { return len(caught) > 0 }, release
}

func forward(from, to net.Conn, pass func([]byte) bool) {
	defer from.Close()
	defer to.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil || !pass(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
