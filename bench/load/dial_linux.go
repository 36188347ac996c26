package load

import (
	"cmp"
	"crypto/tls"
	"fmt"

	"golang.org/x/sys/unix"
)

// A Target is a server on this machine.
type Target struct {
	// Port is on loopback. It is used unless there is a Socket, the path of a Unix socket.
	Port   int
	Socket string
	TLS    *tls.Config
	// Memcached says that the server uses memcached's protocol.
	Memcached bool
}

// Dial connects the groups.
func (t Target) Dial(groups ...Clients) (*Generator, error) {
	poller, err := newPoller()
	if err != nil {
		return nil, err
	}
	g := &Generator{poller: poller, useTLS: t.TLS != nil, buffer: make([]byte, 256<<10)}
	for _, clients := range groups {
		group := &group{Clients: clients}
		g.groups = append(g.groups, group)
		for range clients.Connections {
			if err := g.connect(t, group); err != nil {
				g.Close()
				return nil, fmt.Errorf("connection %d to %s: %w", len(g.clients), cmp.Or(t.Socket, fmt.Sprint("port ", t.Port)), err)
			}
		}
	}
	return g, nil
}

func (g *Generator) connect(t Target, group *group) error {
	family, address := unix.AF_INET, unix.Sockaddr(loopback(t.Port))
	if t.Socket != "" {
		family, address = unix.AF_UNIX, &unix.SockaddrUnix{Name: t.Socket}
	}
	socket, err := newSocket(family)
	if err != nil {
		return err
	}
	c := &client{socket: socket, group: group}
	g.clients, group.clients = append(g.clients, c), append(group.clients, c)
	if c.stream, err = socket.connect(address, t.TLS); err != nil {
		return err
	}
	// Any round trip proves that the server has accepted the connection before timing starts.
	handshake := Command("PING").Stream(0).Next(1)
	if t.Memcached {
		handshake = []byte("mn\r\n")
	} else if group.Channel != "" {
		handshake = Command(cmp.Or(group.Subscribe, "SUBSCRIBE"), group.Channel).Stream(0).Next(1)
		g.subscribers++
	}
	if _, err := c.stream.Write(handshake); err != nil {
		return err
	}
	for replies := 0; replies == 0; {
		n, err := c.stream.Read(g.buffer)
		if err != nil {
			return err
		}
		if replies, err = c.counter.Feed(g.buffer[:n]); err != nil {
			return err
		}
	}
	socket.dialing = false
	return g.poller.watch(socket.fd, len(g.clients)-1)
}
