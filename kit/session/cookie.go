package session

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"regexp"
)

// maxCookies bounds the look-ups that one request can cause. A browser sends more
// than one cookie of a name when they were set for different domains.
const maxCookies = 4

// A token is a cookie's value: the digest of the user, which finds the key, and
// the secret.
type token struct{ owner, secret string }

var tokenForm = regexp.MustCompile(`^([0-9a-f]{32})\.([A-Z2-7]{26,64})$`)

func newToken(user string) token { return token{digest(user), rand.Text()} }

func (t token) String() string { return t.owner + "." + t.secret }

// field names the session in its user's hash.
func (t token) field() string { return digest(t.secret) }

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:16])
}

// parseTokens returns the request's cookies that could name a session.
func (m *Manager[T]) parseTokens(r *http.Request) (parseTokens []token) {
	for _, cookie := range r.CookiesNamed(m.o.Cookie) {
		if parts := tokenForm.FindStringSubmatch(cookie.Value); parts != nil && len(parseTokens) < maxCookies {
			parseTokens = append(parseTokens, token{parts[1], parts[2]})
		}
	}
	return parseTokens
}

func (m *Manager[T]) setCookie(w http.ResponseWriter, value string, maxAge int) {
	w.Header().Set("Cache-Control", "no-store")
	http.SetCookie(w, &http.Cookie{
		Name: m.o.Cookie, Value: value, Path: "/", Domain: m.o.Domain, MaxAge: maxAge,
		HttpOnly: true, Secure: !m.o.Insecure, SameSite: m.o.SameSite,
	})
}
