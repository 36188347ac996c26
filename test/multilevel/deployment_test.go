//go:build multilevel && linux

package multilevel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart/internal/testutil/refserver/database"
	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/test/kittest"
)

const example = "../../examples/shop"

// A deployment runs the whole stack from the example's own files.
type deployment struct {
	db                  *database.Server
	server, sync, nginx *process
	shops               [2]*process
	client              *kit.Client
}

func newDeployment(tb testing.TB) *deployment {
	d := &deployment{db: database.Start(tb, database.MariaDB)}
	d.server, d.client = startServer(tb)
	addr := d.server.addr

	// They start together, on a database with no tables.
	for i := range d.shops {
		listen := freeAddr(tb)
		d.shops[i] = newProcess(tb, listen, filepath.Join(binDirectory, "shop"),
			"-listen", listen, "-mysql", d.db.DSN(), "-server", "redis://"+addr, "-proxied")
	}
	for _, shop := range d.shops {
		shop.awaitPage(tb, "/")
	}

	metrics := freeAddr(tb)
	rules := copyWithReplacements(tb, tb.TempDir(), "sync.yaml", "mysql://sync@127.0.0.1:3306/shop", d.db.URL(),
		"password_env: SYNC_PASSWORD", "", "127.0.0.1:6379", addr, "metrics: 127.0.0.1:9121", "lease: 1s\nmetrics: "+metrics)
	d.sync = newProcess(tb, metrics, filepath.Join(binDirectory, "redstart"), "sync", rules)
	d.sync.awaitPage(tb, "/ready")
	d.nginx = d.newNginx(tb, addr)
	return d
}

func startServer(tb testing.TB, settings ...string) (server *process, client *kit.Client) {
	addr := freeAddr(tb)
	_, port, _ := net.SplitHostPort(addr)
	server = newProcess(tb, addr, append([]string{filepath.Join(binDirectory, "redstart"),
		"--bind", "127.0.0.1", "--port", port, "--dir", tb.TempDir(), "--io-threads", "1"}, settings...)...)
	waitUntil(tb, func() (err error) {
		client, err = kit.Open(tb.Context(), "redis://"+addr, kit.Options{Prefix: "shop:"})
		return err
	})
	tb.Cleanup(client.Close)
	return server, client
}

// newNginx starts an nginx that reaches the server at an address.
func (d *deployment) newNginx(tb testing.TB, server string, changes ...string) *process {
	dir, addr := tb.TempDir(), freeAddr(tb)
	_, port, _ := net.SplitHostPort(server)
	copyWithReplacements(tb, dir, "nginx/levels.lua")
	conf := copyWithReplacements(tb, dir, "nginx/nginx.conf", append(changes, "port = 6379", "port = "+port,
		"127.0.0.1:8001", d.shops[0].addr, "127.0.0.1:8002", d.shops[1].addr, "127.0.0.1:8080", addr)...)
	nginx := newProcess(tb, addr, "nginx", "-p", dir, "-c", conf, "-e", "stderr")
	nginx.awaitPage(tb, "/")
	return nginx
}

// copyWithReplacements copies one of the example's files to a directory, applying changes as old, new pairs.
func copyWithReplacements(tb testing.TB, dir, name string, changes ...string) (path string) {
	tb.Helper()
	text := string(kittest.Must(os.ReadFile(filepath.Join(example, name))))
	for i := 0; i < len(changes); i += 2 {
		if !strings.Contains(text, changes[i]) {
			tb.Fatalf("%s lacks %q", name, changes[i])
		}
	}
	path = filepath.Join(dir, filepath.Base(name))
	kittest.Check(tb, os.WriteFile(path, []byte(strings.NewReplacer(changes...).Replace(text)), 0o644))
	return path
}

var httpClient = &http.Client{Timeout: kittest.Timeout, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

type httpResult struct {
	status int
	header http.Header
	body   []byte
}

func (p *process) request(method, path string, cookies ...*http.Cookie) (httpResult, error) {
	request := kittest.Must(http.NewRequest(method, "http://"+p.addr+path, nil))
	for _, cookie := range cookies {
		request.AddCookie(cookie)
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return httpResult{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", method, request.URL, response.Status, body)
	}
	return httpResult{response.StatusCode, response.Header, body}, err
}

func (p *process) awaitPage(tb testing.TB, path string) {
	tb.Helper()
	waitUntil(tb, func() error {
		_, err := p.request("GET", path)
		return err
	})
}

// An observation is a shop's name, and for nginx the level that had it.
type observation struct{ Name, level string }

func (p *process) getShop(id int) (s observation, err error) {
	a, err := p.request("GET", fmt.Sprint("/api/shops/", id))
	if err != nil {
		return s, err
	}
	s.level = a.header.Get("X-Cache-Level")
	return s, json.Unmarshal(a.body, &s)
}

func (p *process) checkShop(id int, expected observation) error {
	got, err := p.getShop(id)
	if err == nil && got != expected {
		return fmt.Errorf("%s has %+v for shop %d, expected %+v", p.addr, got, id, expected)
	}
	return err
}

func (p *process) awaitShop(tb testing.TB, id int, expected observation) {
	tb.Helper()
	waitUntil(tb, func() error { return p.checkShop(id, expected) })
}

// getCachedName returns the name that the server has for a shop, or "" if it has none.
func (d *deployment) getCachedName(id int) (string, error) {
	key := d.client.Key("cache:shops", kit.Int(id))
	value, err := d.client.Retry(context.Background(), d.client.B().Hget().Key(key).Field("value").Build()).AsBytes()
	if rueidis.IsRedisNil(err) {
		return "", nil
	}
	var s observation
	err = errors.Join(err, json.Unmarshal(value, &s))
	return s.Name, err
}

// checkEveryLevel fails unless each level holds the name itself. The reads also fill the caches.
func (d *deployment) checkEveryLevel(id int, name string) error {
	err := errors.Join(d.shops[0].checkShop(id, observation{Name: name}), d.shops[1].checkShop(id, observation{Name: name}))
	if got, failure := d.getCachedName(id); got != name {
		err = errors.Join(err, failure, fmt.Errorf("the server has %q for shop %d, expected %q", got, id, name))
	}
	_, _ = d.nginx.getShop(id) // the next call reports any error
	return errors.Join(err, d.nginx.checkShop(id, observation{name, "nginx"}))
}

func (d *deployment) awaitEveryLevel(tb testing.TB, id int, name string) {
	tb.Helper()
	waitUntil(tb, func() error { return d.checkEveryLevel(id, name) })
}

func (d *deployment) rename(id int, name string) error {
	_, err := d.db.DB.Exec("UPDATE shops SET name = ? WHERE id = ?", name, id)
	return err
}

// addShops inserts n shops named "new", far from the sample town. It returns once the sync has
// deleted a stale entry seeded for the last, so that no invalidation is pending.
func (d *deployment) addShops(tb testing.TB, first, n int) {
	last := first + n - 1
	seedStaleEntry(tb, d.client, last)
	d.db.Exec(tb, fmt.Sprintf(`INSERT INTO shops (id, name, about, longitude, latitude)
		SELECT seq, 'new', REPEAT('text ', 40), 50, 50 FROM seq_%d_to_%d`, first, last))
	kittest.WaitUntil(tb, "the sync has seen the new shops", func() bool { return kittest.Must(d.getCachedName(last)) == "" })
}

// seedStaleEntry caches a shop that the database does not have.
func seedStaleEntry(tb testing.TB, client *kit.Client, id int) {
	kittest.Check(tb, client.Do(tb.Context(), client.B().Hset().Key(client.Key("cache:shops", kit.Int(id))).FieldValue().
		FieldValue("value", `{"name":"planted"}`).FieldValue("fresh", "9999999999999").Build()).Error())
}
