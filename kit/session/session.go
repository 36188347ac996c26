// Package session is net/http middleware for logins that several services share.
//
// A session exists only from a login, under a random secret that the server chose then, so a
// visitor cannot choose the ID (session fixation). The server stores a digest of the secret,
// which does not work as a cookie. All of a user's sessions are in one key: logging out
// everywhere is one step, and no eviction can hide a session from it.
package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart/kit"
)

// ErrNoSession means that the request has no live session.
var ErrNoSession = errors.New("session: not logged in")

// Options configure a Manager. The zero value is ready to use.
type Options[T any] struct {
	// Idle ends a session that has made no request for this long, or up to 1%
	// sooner: 30 minutes by default.
	Idle time.Duration
	// Lifetime ends a session this long after its login, however busy it is: 30
	// days by default. A session keeps the Idle and Lifetime of its login.
	Lifetime time.Duration
	// MaxPerUser is how many sessions a user may have, at most 1,000: 32 by default.
	// A further login ends the one that is closest to timing out.
	MaxPerUser int
	// Cookie is the cookie's name: "session" by default.
	Cookie string
	// Domain shares the cookie with a domain's hosts. By default only the host
	// that set it gets it.
	Domain string
	// SameSite is Lax by default.
	SameSite http.SameSite
	// Insecure lets the cookie travel over plain HTTP, for development.
	Insecure bool
	// Codec stores a session's data. The default is JSON.
	Codec kit.Codec[T]
	// OnError answers a request whose session could not be read. By default the
	// error is logged and the answer is 503.
	OnError func(http.ResponseWriter, *http.Request, error)
}

func (o *Options[T]) applyDefaults() error {
	o.Idle = cmp.Or(o.Idle, 30*time.Minute)
	o.Lifetime = cmp.Or(o.Lifetime, max(o.Idle, 30*24*time.Hour))
	o.MaxPerUser = cmp.Or(o.MaxPerUser, 32)
	o.Cookie = cmp.Or(o.Cookie, "session")
	o.SameSite = cmp.Or(o.SameSite, http.SameSiteLaxMode)
	if o.Codec == nil {
		o.Codec = kit.JSON[T]{}
	}
	if o.OnError == nil {
		o.OnError = respondUnavailable
	}
	name := strings.ToLower(o.Cookie)
	hostOnly := strings.HasPrefix(name, "__host-")
	switch {
	case o.Idle < time.Second || o.Lifetime < time.Second:
		return fmt.Errorf("session: Idle %v and Lifetime %v must each be a second or more", o.Idle, o.Lifetime)
	case o.MaxPerUser < 1 || o.MaxPerUser > 1000:
		return fmt.Errorf("session: MaxPerUser is %d; give 1 to 1000", o.MaxPerUser)
	case o.SameSite < http.SameSiteDefaultMode || o.SameSite > http.SameSiteNoneMode:
		return fmt.Errorf("session: SameSite %d is not one of net/http's modes", o.SameSite)
	case o.Insecure && o.SameSite == http.SameSiteNoneMode:
		return errors.New("session: browsers refuse an Insecure cookie with SameSite None")
	case o.Insecure && (hostOnly || strings.HasPrefix(name, "__secure-")):
		return fmt.Errorf("session: browsers refuse an Insecure cookie named %q", o.Cookie)
	case hostOnly && o.Domain != "":
		return fmt.Errorf("session: browsers refuse a Domain on a cookie named %q", o.Cookie)
	}
	if err := (&http.Cookie{Name: o.Cookie, Domain: o.Domain}).Valid(); err != nil {
		return fmt.Errorf("session: Cookie %q with Domain %q: %w", o.Cookie, o.Domain, err)
	}
	return nil
}

func respondUnavailable(w http.ResponseWriter, r *http.Request, err error) {
	slog.ErrorContext(r.Context(), "session: cannot read a session", "error", err)
	http.Error(w, http.StatusText(http.StatusServiceUnavailable), http.StatusServiceUnavailable)
}

// A Session is a login, and the data that was stored with it.
type Session[T any] struct {
	User string
	Data T
}

// A Manager keeps the sessions of one namespace. It is safe for concurrent use.
type Manager[T any] struct {
	c         *kit.Client
	namespace string
	o         Options[T]
}

// New returns a manager. Services share logins when they use the same namespace
// and cookie. It does not call the server.
func New[T any](c *kit.Client, namespace string, o Options[T]) (*Manager[T], error) {
	if c == nil || namespace == "" {
		return nil, errors.New("session: a client and a namespace are required")
	}
	if err := o.applyDefaults(); err != nil {
		return nil, err
	}
	return &Manager[T]{c: c, namespace: namespace, o: o}, nil
}

// Middleware looks up each request's session for Get, and extends it. A request with no live
// session passes on without one. If the lookup fails, the request goes to Options.OnError
// instead.
func (m *Manager[T]) Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Add("Vary", "Cookie")
		s, err := m.load(r)
		switch {
		case err == nil:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), m, s)))
		case errors.Is(err, ErrNoSession):
			next.ServeHTTP(w, r)
		default:
			m.o.OnError(w, r, err)
		}
	})
}

// Require is Middleware that answers 401 to a request with no live session.
func (m *Manager[T]) Require(next http.Handler) http.Handler {
	guard := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, ok := m.Get(r.Context()); !ok {
			http.Error(w, http.StatusText(http.StatusUnauthorized), http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
	lookUp := m.Middleware(guard)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, ok := m.Get(r.Context()); ok {
			next.ServeHTTP(w, r)
		} else {
			lookUp.ServeHTTP(w, r)
		}
	})
}

// Get returns the session with which a request arrived, given its context.
func (m *Manager[T]) Get(ctx context.Context) (Session[T], bool) {
	s, ok := ctx.Value(m).(Session[T])
	return s, ok
}

func (m *Manager[T]) load(r *http.Request) (s Session[T], err error) {
	for _, t := range m.parseTokens(r) {
		reply, err := m.c.Run(r.Context(), loadScript, m.keys(t.owner), t.field()).AsStrSlice()
		if rueidis.IsRedisNil(err) {
			continue
		}
		if err != nil {
			return s, err
		}
		s.User = reply[0]
		if s.Data, err = m.o.Codec.Decode([]byte(reply[1])); err != nil {
			return s, fmt.Errorf("session: decoding its data: %w", err)
		}
		return s, nil
	}
	return s, ErrNoSession
}

// Login ends the session that the request came with, starts one with a new ID,
// and sets its cookie. Call it after checking the user's credentials, and before
// writing the response.
func (m *Manager[T]) Login(w http.ResponseWriter, r *http.Request, user string, data T) error {
	if user == "" {
		return errors.New("session: the user is empty")
	}
	encoded, err := m.encode(data)
	if err != nil {
		return err
	}
	// The old session may be another user's, in another slot. It ends first, so a
	// failure between the steps leaves the visitor logged out.
	if err := m.deleteSessions(r); err != nil {
		return err
	}
	t := newToken(user)
	if err := m.c.Run(r.Context(), loginScript, m.keys(t.owner), t.field(), user, encoded,
		kit.Millis(m.o.Idle), kit.Millis(m.o.Lifetime), kit.Int(m.o.MaxPerUser)).Error(); err != nil {
		return err
	}
	m.setCookie(w, t.String(), int(m.o.Lifetime/time.Second))
	return nil
}

// Save replaces the data of the request's session; the last to save wins. It never recreates a
// session that has ended, and returns ErrNoSession for one.
func (m *Manager[T]) Save(r *http.Request, data T) error {
	encoded, err := m.encode(data)
	if err != nil {
		return err
	}
	for _, t := range m.parseTokens(r) {
		if saved, err := m.c.Run(r.Context(), saveScript, m.keys(t.owner), t.field(), encoded).AsBool(); saved || err != nil {
			return err
		}
	}
	return ErrNoSession
}

// Logout ends the request's session, if it has one, and removes its cookie.
func (m *Manager[T]) Logout(w http.ResponseWriter, r *http.Request) error {
	if err := m.deleteSessions(r); err != nil {
		return err
	}
	m.setCookie(w, "", -1)
	return nil
}

// LogoutEverywhere ends all of a user's sessions, in every service.
func (m *Manager[T]) LogoutEverywhere(ctx context.Context, user string) error {
	return m.c.Run(ctx, endAllScript, m.keys(digest(user))).Error()
}

func (m *Manager[T]) deleteSessions(r *http.Request) error {
	for _, t := range m.parseTokens(r) {
		if err := m.c.Retry(r.Context(), m.c.B().Hdel().Key(m.keys(t.owner)[0]).Field(t.field()).Build()).Error(); err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager[T]) encode(data T) (string, error) {
	encoded, err := m.o.Codec.Encode(data)
	if err != nil {
		return "", fmt.Errorf("session: encoding its data: %w", err)
	}
	return string(encoded), nil
}

func (m *Manager[T]) keys(owner string) []string {
	return []string{m.c.Key("session", owner, m.namespace)}
}
