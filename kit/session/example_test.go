package session_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/redstart-db/redstart/kit/session"
	"github.com/redstart-db/redstart/test/kittest"
)

func Example() {
	client, done := kittest.Example()
	defer done()

	type Settings struct{ Theme string }
	sessions := kittest.Must(session.New(client, "shop", session.Options[Settings]{Domain: "example.com"}))
	report := func(w http.ResponseWriter, err error) {
		if err != nil {
			http.Error(w, "try again", http.StatusServiceUnavailable)
		}
	}

	mux := http.NewServeMux()
	mux.HandleFunc("POST /login", func(w http.ResponseWriter, r *http.Request) {
		// Check the credentials first.
		report(w, sessions.Login(w, r, "ann", Settings{"light"}))
	})
	mux.HandleFunc("POST /logout", func(w http.ResponseWriter, r *http.Request) {
		report(w, sessions.Logout(w, r))
	})
	mux.HandleFunc("GET /me", func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(sessions.Get(r.Context()))
	})
	mux.Handle("POST /dark", sessions.Require(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		report(w, sessions.Save(r, Settings{"dark"}))
	})))
	mux.Handle("POST /password", sessions.Require(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		me, _ := sessions.Get(r.Context())
		report(w, sessions.LogoutEverywhere(r.Context(), me.User))
	})))
	site := sessions.Middleware(mux)

	var cookies []*http.Cookie
	for _, step := range [][2]string{{"POST", "/login"}, {"POST", "/dark"}, {"GET", "/me"}, {"POST", "/password"}, {"GET", "/me"}} {
		w := httptest.NewRecorder()
		r := httptest.NewRequest(step[0], step[1], nil)
		for _, cookie := range cookies {
			r.AddCookie(cookie)
		}
		site.ServeHTTP(w, r)
		cookies = append(cookies, w.Result().Cookies()...)
	}
	// Output:
	// {ann {dark}} true
	// { {}} false
}
