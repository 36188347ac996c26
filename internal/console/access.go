package console

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/admin"
	"github.com/redstart-db/redstart/internal/engine"
)

// accessLevel says whether a path requires authentication.
type accessLevel bool

const (
	unauthenticated accessLevel = false
	authenticated   accessLevel = true
)

// requester is the sender of a request. Its user is nil on a path that needs no authentication.
type requester struct {
	engine *engine.Engine
	user   *acl.User
}

// checkCommand reports whether the requester may run a command. One that rename-command
// has hidden is hidden here too.
func (v requester) checkCommand(command string) (admin.Viewer, bool) {
	var r engine.Request
	for word := range strings.FieldsSeq(command) {
		r.Args = append(r.Args, []byte(word))
	}
	v.engine.Prepare(&r, nil)
	if r.Command() == nil {
		return admin.Viewer{}, false
	}
	reason, _ := v.engine.Access.CheckPermission(v.user, r.Command(), r.Args)
	return admin.Viewer{User: v.user, Command: r.Command()}, reason == acl.Allowed
}

// guard makes the checks that every request must pass. Then it calls read with
// the engine's lock held, and what read returns without it, so that a slow peer
// blocks no other client.
func (c console) guard(level accessLevel, read func(requester) http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "+
			"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		response := textResponse(http.StatusMisdirectedRequest, "This server does not answer to that host name. Add the name to http-hosts.")
		if c.isAllowedHost(r) {
			response = textResponse(http.StatusServiceUnavailable, "The server has stopped.")
			c.withLock(func() { response = c.authorize(r, level, read) })
		}
		response.ServeHTTP(w, r)
	})
}

// withLock is Engine.Do without the wait for a busy script, so that the console works while one runs.
func (c console) withLock(f func()) {
	c.Engine.DoNow(func() {
		if c.Engine.Stopped() == nil {
			f()
		}
	})
}

// isAllowedHost checks the Host header, to prevent DNS rebinding.
func (c console) isAllowedHost(r *http.Request) bool {
	host := strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), ".")
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	settings := c.Engine.Config()
	same := func(name string) bool { return strings.EqualFold(strings.TrimPrefix(name, "-"), host) }
	return same("localhost") || slices.ContainsFunc(settings.HTTPHosts, same) || slices.ContainsFunc(settings.Bind, same) ||
		r.TLS != nil && c.certificateMatchesHost(host)
}

func (c console) authorize(r *http.Request, level accessLevel, read func(requester) http.Handler) http.Handler {
	remote, _ := netip.ParseAddrPort(r.RemoteAddr) // one that does not parse is not local
	peer := engine.Peer{Addr: r.RemoteAddr, LocalAddr: "http", FD: -1, Local: remote.Addr().IsLoopback()}
	var login *[2]string
	if name, password, given := r.BasicAuth(); given && level == authenticated {
		login = &[2]string{cmp.Or(name, acl.DefaultName), password}
	}
	if level == authenticated && r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		peer.CertificateName = r.TLS.VerifiedChains[0][0].Subject.CommonName
	}
	user, err := c.Engine.Access.Identify(peer, login)
	switch {
	case err != nil:
		return textResponse(http.StatusForbidden, err.Error())
	case level == unauthenticated:
		return read(requester{engine: c.Engine})
	case user == nil:
		return http.HandlerFunc(requestLogin)
	}
	return read(requester{c.Engine, user})
}

func requestLogin(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("WWW-Authenticate", `Basic realm="Redstart", charset="UTF-8"`)
	http.Error(w, "Log in with the name and password of an ACL user. For requirepass the name is default.", http.StatusUnauthorized)
}
