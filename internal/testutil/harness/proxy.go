//go:build unix

package harness

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/network/resp"
)

// Proxy forwards connections to a server. It stalls traffic between members that the Harness
// has partitioned, as a network that drops packets does.
type Proxy struct {
	Addr    string
	Backend atomic.Pointer[string]
}

// An Interceptor receives data before it is forwarded, or nil once the client has closed the
// connection. It may block to delay the data, or return false to close the connection.
type Interceptor func(data []byte, fromServer bool) bool

func listen(t testing.TB) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	return l
}

// NewProxy returns a proxy that has no server yet.
func (h *Harness) NewProxy() *Proxy {
	l := listen(h)
	h.Cleanup(func() { _ = l.Close(); h.Heal() })
	p := &Proxy{Addr: l.Addr().String()}
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go h.relay(p, client)
		}
	}()
	return p
}

func (h *Harness) relay(p *Proxy, client net.Conn) {
	defer func() { _ = client.Close() }()
	backend := p.Backend.Load()
	if backend == nil {
		return
	}
	server, err := net.Dial("tcp", *backend)
	if err != nil {
		return
	}
	var dialler atomic.Value // A member names itself in GROUP LINK.
	dialler.Store("")
	var interceptor atomic.Pointer[Interceptor]
	forward := func(to, from net.Conn, direction func(data []byte) [2]string) {
		defer func() { _ = to.Close() }()
		for buf := make([]byte, 64<<10); ; {
			n, err := from.Read(buf)
			for key := direction(buf[:n]); (*h.blocked.Load())[key]; {
				time.Sleep(5 * time.Millisecond)
			}
			if intercept := interceptor.Load(); intercept != nil && (n > 0 && !(*intercept)(buf[:n], from == server) || err != nil && from == client && !(*intercept)(nil, false)) {
				return
			}
			if _, writeErr := io.Copy(to, bytes.NewReader(buf[:n])); err != nil || writeErr != nil {
				return
			}
		}
	}
	var wg sync.WaitGroup
	wg.Go(func() {
		forward(client, server, func([]byte) [2]string { return [2]string{p.Addr, dialler.Load().(string)} })
	})
	first := true
	forward(server, client, func(data []byte) [2]string {
		if onConnect := h.OnConnect.Load(); first && onConnect != nil {
			if found := (*onConnect)(data); found != nil {
				interceptor.Store(&found)
			}
		}
		first = false
		if dialler.Load() == "" && bytes.Contains(data, []byte("\r\nLINK\r\n")) {
			if v, _, _ := resp.Decode(data); len(v.Elems) > 3 {
				dialler.Store(string(v.Elems[3].Text))
			}
		}
		return [2]string{dialler.Load().(string), p.Addr}
	})
	wg.Wait()
}
