// Package console serves http-port: health and readiness, Prometheus metrics, and
// a page that shows the server's state. Only the binary imports it.
//
// It is read-only, and shows a peer only what that peer could read with commands: each part of
// a response requires the ACL permission for the equivalent command. It runs no command, so
// monitoring does not change the server's counters.
package console

import (
	"crypto/tls"
	"embed"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/server"
)

const (
	maxConnections = 256
	maxHeaderBytes = 16 << 10
)

//go:embed web
var embedded embed.FS

type console struct{ *server.Server }

// Serve answers requests from l until it is closed, and then drops its clients.
func Serve(s *server.Server, l net.Listener) {
	var open atomic.Int64
	log := s.Engine.Logger
	web := &http.Server{
		Handler:     newHandler(s),
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		ConnState: func(c net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				open.Add(-1)
			} else if state == http.StateNew && open.Add(1) > maxConnections {
				_ = c.Close()
			}
		},
	}
	log.Info("Serving the console and metrics", "address", l.Addr().String())
	if err := web.Serve(l); !errors.Is(err, net.ErrClosed) {
		log.Error("http-port has stopped", "error", err)
	}
	_ = web.Close()
}

func newHandler(s *server.Server) http.Handler {
	c := console{s}
	files, _ := fs.Sub(embedded, "web") // the name is valid
	page := http.FileServerFS(files)
	routes := http.NewServeMux()
	routes.Handle("GET /healthz", c.guard(unauthenticated, func(requester) http.Handler { return textResponse(http.StatusOK, "ok") }))
	routes.Handle("GET /readyz", c.guard(unauthenticated, c.readiness))
	routes.Handle("GET /metrics", c.guard(authenticated, c.metrics))
	routes.Handle("GET /state.json", c.guard(authenticated, c.state))
	routes.Handle("GET /", c.guard(authenticated, func(requester) http.Handler { return page }))
	return routes
}

func textResponse(status int, body string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) })
}

func (c console) readiness(requester) http.Handler {
	if reason := c.notReadyReason(parseInfo(c.Admin.Info("persistence", "replication"))); reason != "" {
		return textResponse(http.StatusServiceUnavailable, reason)
	}
	return textResponse(http.StatusOK, "ready")
}

// notReadyReason returns why clients should be sent elsewhere, or "".
func (c console) notReadyReason(info info) string {
	switch {
	case c.Engine.Loading():
		return "loading the data"
	case c.Engine.IsBusy():
		return "a script has run for too long"
	case c.ClusterStatus() != nil && c.ClusterStatus().Metadata == nil:
		return "the node is in no cluster yet"
	case info["persistence"]["aof_last_write_status"] == "err":
		return "the journal has failed"
	case info["replication"]["master_link_status"] == "down":
		return "the link to the primary is down"
	case info["replication"]["group_has_primary"] == "0":
		return "the group has no primary"
	}
	return ""
}

// certificateMatchesHost reports whether the server's certificate is for a host name.
func (c console) certificateMatchesHost(host string) bool {
	current, err := c.TLSConfig().GetConfigForClient(&tls.ClientHelloInfo{})
	return err == nil && current != nil && current.Certificates[0].Leaf != nil &&
		current.Certificates[0].Leaf.VerifyHostname(host) == nil
}
