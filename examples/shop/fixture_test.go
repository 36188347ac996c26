package main

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/redstart-db/redstart/test/kittest"
)

func init() { passwordCost = bcrypt.MinCost }

// A site is a running shop.
type site struct {
	*app
	t    *testing.T
	url  string
	stop func()
}

// openSite starts the shop as main does, on the embedded stores.
func openSite(t *testing.T, c config) *site {
	t.Helper()
	c.sample = true
	listener := kittest.Must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, cancel := context.WithCancel(context.Background())
	opened, ended := make(chan *app), make(chan struct{})
	var err error
	go func() {
		defer close(ended)
		err = withStores(ctx, c, func(s stores) error {
			a, err := newApp(ctx, c, s)
			if err != nil {
				return err
			}
			opened <- a
			return a.serve(ctx, listener)
		})
	}()
	s := &site{t: t, url: "http://" + listener.Addr().String(), stop: func() {
		cancel()
		<-ended
		kittest.Check(t, err)
	}}
	t.Cleanup(s.stop)
	select {
	case s.app = <-opened:
	case <-ended:
		t.Fatal(err)
	}
	return s
}

func (s *site) queryInt(query string) (n int) {
	s.t.Helper()
	kittest.Check(s.t, s.db.QueryRow(query).Scan(&n))
	return n
}

// A visitor has cookies of their own.
type visitor struct {
	site   *site
	client *http.Client
	header http.Header
}

func (s *site) newGuest() *visitor {
	transport := &http.Transport{DisableKeepAlives: true}
	return &visitor{s, &http.Client{Jar: kittest.Must(cookiejar.New(nil)), Transport: transport}, http.Header{}}
}

func credentialsJSON(name string) string { return `{"name":"` + name + `","password":"long enough"}` }

func (s *site) newMember(name string) *visitor {
	v := s.newGuest()
	v.expect(200, "POST /api/signup", credentialsJSON(name))
	return v
}

type httpResult struct {
	status int
	header http.Header
	body   string
}

func (v *visitor) send(route, body string) httpResult {
	method, path, _ := strings.Cut(route, " ")
	request := kittest.Must(http.NewRequest(method, v.site.url+path, strings.NewReader(body)))
	request.Header = v.header.Clone()
	response, err := v.client.Do(request)
	if err != nil {
		return httpResult{body: err.Error()}
	}
	defer response.Body.Close()
	return httpResult{response.StatusCode, response.Header, string(kittest.Must(io.ReadAll(response.Body)))}
}

func (v *visitor) expect(status int, route, body string) httpResult {
	v.site.t.Helper()
	got := v.send(route, body)
	if got.status != status {
		v.site.t.Fatalf("%s %.80s: got %d %s, expected %d", route, body, got.status, got.body, status)
	}
	return got
}

// call returns the JSON of a request that must succeed.
func call[T any](v *visitor, route, body string) (value T) {
	v.site.t.Helper()
	kittest.Check(v.site.t, json.Unmarshal([]byte(v.expect(200, route, body).body), &value))
	return value
}
