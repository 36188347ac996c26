package limit

import (
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/redstart-db/redstart/kit"
)

// HTTPOptions configure Middleware.
type HTTPOptions struct {
	// Subject says whose request this is. The default is RemoteIP, which behind a
	// proxy is the proxy's address: use ProxiedIP there.
	Subject func(*http.Request) string
	// OnError is called when the limit cannot be checked, and reports whether to
	// serve the request anyway. By default it is refused with status 503.
	OnError func(*http.Request, error) (serve bool)
}

// Middleware answers requests over the limit with status 429 and Retry-After. It
// sets X-RateLimit-Remaining on every request that it checks.
func (l *Limiter) Middleware(o HTTPOptions) func(http.Handler) http.Handler {
	if o.Subject == nil {
		o.Subject = RemoteIP
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			result, err := l.Allow(r.Context(), o.Subject(r))
			if err == nil {
				w.Header().Set("X-RateLimit-Remaining", kit.Int(result.Remaining))
			}
			switch {
			case result.Allowed, err != nil && o.OnError != nil && o.OnError(r, err):
				next.ServeHTTP(w, r)
			case err != nil:
				http.Error(w, http.StatusText(http.StatusServiceUnavailable), http.StatusServiceUnavailable)
			default:
				w.Header().Set("Retry-After", kit.Int((result.RetryAfter+time.Second-1)/time.Second))
				http.Error(w, http.StatusText(http.StatusTooManyRequests), http.StatusTooManyRequests)
			}
		})
	}
}

// RemoteIP returns the address that a request came from, or for IPv6 its /64 network, which one
// user typically controls. It trusts no header.
func RemoteIP(r *http.Request) string {
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil {
		return r.RemoteAddr
	}
	return subjectOf(peer.Addr())
}

// ProxiedIP is RemoteIP for a service that every request reaches through one proxy,
// which sets a header such as X-Real-IP or appends to one such as X-Forwarded-For.
// Only the last address counts, since the visitor may have sent those before it. If
// that is missing or malformed, the proxy's own address does.
func ProxiedIP(header string) func(*http.Request) string {
	return func(r *http.Request) string {
		list := strings.Join(r.Header.Values(header), ",")
		addr, err := netip.ParseAddr(strings.TrimSpace(list[strings.LastIndexByte(list, ',')+1:]))
		if err != nil {
			return RemoteIP(r)
		}
		return subjectOf(addr)
	}
}

func subjectOf(addr netip.Addr) string {
	if addr = addr.Unmap(); addr.Is4() {
		return addr.String()
	}
	return netip.PrefixFrom(addr, 64).Masked().String()
}
