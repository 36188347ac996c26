package main

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed web
var web embed.FS

func (a *app) routes() http.Handler {
	mux := http.NewServeMux()
	page, _ := fs.Sub(web, "web") // fails only for a malformed name
	mux.Handle("GET /", http.FileServerFS(page))

	// The same for every visitor, so they need no session and a proxy may keep them.
	mux.Handle("GET /api/shops/{id}", endpoint(a.getShop))
	mux.Handle("GET /api/nearby", endpoint(a.getNearby))
	mux.Handle("GET /api/ranking", endpoint(a.getRanking))
	mux.Handle("GET /api/posts/{id}/comments", endpoint(a.getComments))

	mux.Handle("POST /api/signup", endpoint(a.signUp))
	mux.Handle("POST /api/login", endpoint(a.logIn))
	mux.Handle("POST /api/logout", endpoint(a.logOut))

	mux.Handle("GET /api/me", a.optionalLogin(a.getMe))
	mux.Handle("GET /api/shops/{id}/posts", a.optionalLogin(a.getPosts))
	mux.Handle("GET /api/coupons", a.optionalLogin(a.getCoupons))

	mux.Handle("POST /api/shops/{id}/posts", a.requireLogin(a.addPost))
	mux.Handle("POST /api/posts/{id}/comments", a.requireLogin(a.addComment))
	mux.Handle("PUT /api/posts/{id}/like", a.requireLogin(a.like))
	mux.Handle("DELETE /api/posts/{id}/like", a.requireLogin(a.unlike))
	mux.Handle("PUT /api/following/{name}", a.requireLogin(a.follow))
	mux.Handle("DELETE /api/following/{name}", a.requireLogin(a.unfollow))
	mux.Handle("GET /api/feed", a.requireLogin(a.getFeed))
	mux.Handle("POST /api/checkin", a.requireLogin(a.checkIn))
	mux.Handle("POST /api/coupons/{id}/orders", a.requireLogin(a.buy))
	mux.Handle("DELETE /api/coupons/{id}/orders/{order}", a.requireLogin(a.cancel))

	protected := http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, 16<<10))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		protected.ServeHTTP(w, r)
	})
}

// A userEndpoint receives the user's name, or "" for a guest.
type userEndpoint func(r *http.Request, user string) (any, error)

func (a *app) optionalLogin(next userEndpoint) http.Handler {
	return a.sessions.Middleware(endpoint(func(_ http.ResponseWriter, r *http.Request) (any, error) {
		s, _ := a.sessions.Get(r.Context())
		return next(r, s.User)
	}))
}

func (a *app) requireLogin(next userEndpoint) http.Handler {
	return a.optionalLogin(func(r *http.Request, user string) (any, error) {
		if user == "" {
			return nil, newAPIError(http.StatusUnauthorized, "Log in first.")
		}
		return next(r, user)
	})
}
