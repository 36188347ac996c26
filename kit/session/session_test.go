package session_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/session"
	"github.com/redstart-db/redstart/test/kittest"
)

func TestMain(m *testing.M) { kittest.Main(m, nil) }

type options = session.Options[string]

type site struct {
	*session.Manager[string]
	t *testing.T
}

func newSite(t *testing.T, c *kit.Client, o options) site {
	return site{kittest.Must(session.New(c, "shop", o)), t}
}

func request(cookies ...*http.Cookie) *http.Request {
	r := httptest.NewRequest("GET", "/", nil)
	for _, cookie := range cookies {
		r.AddCookie(cookie)
	}
	return r
}

func (s site) login(user string, with ...*http.Cookie) *http.Cookie {
	w := httptest.NewRecorder()
	kittest.Check(s.t, s.Login(w, request(with...), user, "data"))
	kittest.Equal(s.t, w.Header().Get("Cache-Control"), "no-store")
	return w.Result().Cookies()[0]
}

// visit returns the session that a guarded page sees, or else the status.
func (s site) visit(r *http.Request) string {
	w := httptest.NewRecorder()
	s.Middleware(s.Require(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		login, _ := s.Get(r.Context())
		fmt.Fprint(w, login.User, " ", login.Data)
	}))).ServeHTTP(w, r)
	if w.Code != http.StatusOK {
		return fmt.Sprint(w.Code)
	}
	return w.Body.String()
}

func (s site) expect(expected string, cookies ...*http.Cookie) {
	s.t.Helper()
	kittest.Equal(s.t, s.visit(request(cookies...)), expected)
}

func TestServicesOfOneNamespaceShareALogin(t *testing.T) {
	env := kittest.New(t)
	a, b := newSite(t, env.Client(), options{}), newSite(t, env.Client(), options{})
	cookie := a.login("ann {1}\n")
	b.expect("ann {1}\n data", cookie)
	kittest.Check(t, b.Save(request(cookie), "saved"))
	a.expect("ann {1}\n saved", cookie)
	site{kittest.Must(session.New(env.Client(), "admin", options{})), t}.expect("401", cookie)
}

func TestCookieIsSafeByDefault(t *testing.T) {
	c := kittest.New(t).Client()
	for expected, o := range map[string]options{
		"session=; Path=/; Max-Age=2592000; HttpOnly; Secure; SameSite=Lax": {},
		"id=; Path=/; Domain=example.com; Max-Age=3600; HttpOnly; SameSite=Strict": {
			Cookie: "id", Domain: "example.com", Lifetime: time.Hour, SameSite: http.SameSiteStrictMode, Insecure: true,
		},
	} {
		cookie := newSite(t, c, o).login("ann")
		kittest.Equal(t, strings.Replace(cookie.Raw, cookie.Value, "", 1), expected)
	}
}

func TestLoginReplacesTheSessionThatCameWithIt(t *testing.T) {
	s := newSite(t, kittest.New(t).Client(), options{})
	first := s.login("ann")
	second := s.login("ann", first)
	third := s.login("bob", second)
	s.expect("401", first)
	s.expect("401", second)
	s.expect("bob data", first, third) // as from a browser that has one for another domain
}

func TestCookiesThatWereNotIssuedAreNoSession(t *testing.T) {
	c := kittest.New(t).Client()
	s := newSite(t, c, options{})
	ann, secret, _ := strings.Cut(s.login("ann").Value, ".")
	bob, _, _ := strings.Cut(s.login("bob").Value, ".")
	stored := kittest.Must(c.Retry(t.Context(), c.B().Hgetall().Key(c.Key("session", ann, "shop")).Build()).AsStrMap())
	if len(stored) != 1 || strings.Contains(fmt.Sprint(stored), secret) {
		t.Errorf("the server holds %q", stored)
	}
	s.expect("401")
	for _, value := range []string{"", ann, bob + "." + secret, ann + "." + strings.Repeat("A", 26), strings.Repeat("x", 5000)} {
		s.expect("401", &http.Cookie{Name: "session", Value: value})
	}
}

func TestLogoutEndsOneSessionAndEverywhereEndsAll(t *testing.T) {
	s := newSite(t, kittest.New(t).Client(), options{})
	phone, laptop, tablet, bob := s.login("ann"), s.login("ann"), s.login("ann"), s.login("bob")
	w := httptest.NewRecorder()
	kittest.Check(t, s.Logout(w, request(phone)))
	kittest.Equal(t, w.Result().Cookies()[0].MaxAge, -1)
	kittest.ErrorIs(t, s.Save(request(phone), "late"), session.ErrNoSession)
	s.expect("401", phone)
	s.expect("ann data", laptop)

	kittest.Check(t, s.LogoutEverywhere(t.Context(), "ann"))
	s.expect("401", laptop, tablet)
	s.expect("bob data", bob)
}

func TestRequestsExtendTheIdleTimeoutButNotTheLifetime(t *testing.T) {
	env := kittest.New(t)
	const tick = 1500 * time.Millisecond
	s := newSite(t, env.Client(), options{Idle: 2 * tick, Lifetime: 4 * tick})
	busy, idle := s.login("ann"), s.login("ann")
	for range 3 {
		env.Advance(tick)
		s.expect("ann data", busy)
	}
	s.expect("401", idle)
	env.Advance(tick + time.Millisecond)
	s.expect("401", busy)
	c := env.Client()
	kittest.Equal(t, len(kittest.Must(c.Retry(t.Context(), c.B().Keys().Pattern(env.Prefix+"session:*").Build()).AsStrSlice())), 0)
}

func TestLoginPastTheLimitEndsTheStalestSession(t *testing.T) {
	env := kittest.New(t)
	s := newSite(t, env.Client(), options{MaxPerUser: 2})
	var cookies []*http.Cookie
	for range 3 {
		cookies = append(cookies, s.login("ann"))
		env.Advance(2 * time.Millisecond)
	}
	s.expect("401", cookies[0])
	s.expect("ann data", cookies[1])
	s.expect("ann data", cookies[2])
}

func TestLostReplyMakesOneSessionAndAnOutageLetsNobodyIn(t *testing.T) {
	c, network := kittest.New(t).FaultyClient()
	s := newSite(t, c, options{MaxPerUser: 2})
	first := s.login("ann")
	network.LoseReply("EVAL")
	s.expect("ann data", s.login("ann"))
	s.expect("ann data", first)
	kittest.Equal(t, network.LostReplies(), 1)

	network.Down()
	kittest.Equal(t, s.visit(request(first).WithContext(kittest.ShortContext(t))), "503")
	w := httptest.NewRecorder()
	if err := s.Logout(w, request(first).WithContext(kittest.ShortContext(t))); err == nil || len(w.Result().Cookies()) > 0 {
		t.Errorf("a logout that failed returned %v and set %v", err, w.Result().Cookies())
	}
}

func TestSessionsSurviveWhenTheServerIsOutOfMemory(t *testing.T) {
	env, fill := kittest.NewFillable(t)
	s := newSite(t, env.Client(), options{})
	cookie := s.login("ann")
	fill()
	for range 2 {
		env.Advance(20 * time.Minute)
		s.expect("ann data", cookie)
	}
	kittest.Check(t, s.LogoutEverywhere(t.Context(), "ann"))
	s.expect("401", cookie)
}

func TestInvalidOptionsAreRefused(t *testing.T) {
	c := kittest.New(t).Client()
	for _, o := range []options{
		{Idle: -1}, {Lifetime: 30}, {MaxPerUser: -1}, {MaxPerUser: 1001}, {Cookie: "a b"}, {Domain: "a;b"}, {SameSite: 9},
		{Insecure: true, SameSite: http.SameSiteNoneMode}, {Insecure: true, Cookie: "__Secure-id"}, {Cookie: "__Host-id", Domain: "example.com"},
	} {
		if _, err := session.New(c, "shop", o); err == nil {
			t.Errorf("accepted %+v", o)
		}
	}
	if _, err := session.New(c, "", options{}); err == nil {
		t.Error("accepted an empty namespace")
	}
	if newSite(t, c, options{}).Login(httptest.NewRecorder(), request(), "", "") == nil {
		t.Error("accepted an empty user")
	}
}
