// Package snippets is the surroundings of the manual's Go. It compiles once each
// comment that names a page has been replaced by the block with that text.
package snippets

import (
	"context"
	"database/sql"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite"

	"github.com/redstart-db/redstart"
	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/cache"
	"github.com/redstart-db/redstart/kit/counter"
	"github.com/redstart-db/redstart/kit/limit"
	"github.com/redstart-db/redstart/kit/lock"
	"github.com/redstart-db/redstart/kit/queue"
	"github.com/redstart-db/redstart/kit/sale"
	"github.com/redstart-db/redstart/kit/session"
	"github.com/redstart-db/redstart/redstarttest"
)

type (
	Shop     struct{ Name string }
	Email    struct{ To string }
	Settings struct{}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expect(t *testing.T, ok bool, err error) {
	t.Helper()
	if !ok || err != nil {
		t.Fatalf("the result is wrong, or there is an error: %v", err)
	}
}

func connect(t *testing.T) (context.Context, context.CancelFunc, *kit.Client) {
	server := must(redstart.Open(redstart.Options{}))
	client := must(kit.Embed(t.Context(), server, kit.Options{Timeout: time.Minute}))
	t.Cleanup(func() { client.Close(); server.Close() })
	ctx, cancel := context.WithCancel(t.Context())
	return ctx, cancel, client
}

func database(t *testing.T, schema string) *sql.DB {
	db := must(sql.Open("sqlite", t.TempDir()+"/db"))
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { db.Close() })
	must(db.Exec(schema))
	return db
}

// from library.md: TestCodeExpires

func TestLibrary(t *testing.T) {
	t.Chdir(t.TempDir())
	ctx := t.Context()
	expect(t, true, func() error {
		// from library.md: redstart.Open
		expect(t, reply.String() == "5", err)
		return nil
	}())
}

func TestConnecting(t *testing.T) {
	ctx, addr := t.Context(), redstarttest.New(t).Addr()
	expect(t, true, func() error {
		// from kit.md: kit.Open
		expect(t, client.Prefix() == "shop:", nil)
		return nil
	}())
}

func TestLock(t *testing.T) {
	ctx, _, client := connect(t)
	db := database(t, "CREATE TABLE orders (id, state, fence); INSERT INTO orders VALUES (42, 'new', 0)")
	// from kit.md: lock.New
	var state string
	expect(t, db.QueryRow("SELECT state FROM orders").Scan(&state) == nil && state == "paid", err)
}

func TestCache(t *testing.T) {
	ctx, _, client := connect(t)
	loadShop := func(context.Context, int64) (Shop, error) { return Shop{"Tea"}, nil }
	// from kit.md: cache.New
	expect(t, shop.Name == "Tea", err)
}

func TestLimit(t *testing.T) {
	ctx, _, client := connect(t)
	const userID = "ann"
	// from kit.md: limit.New
	expect(t, result.Allowed && result.Remaining == 1, err)
}

func TestSale(t *testing.T) {
	ctx, cancel, client := connect(t)
	user, nine, stored := "ann", time.Now().Add(-time.Hour), make(chan sale.Order, 1)
	storeOrder := func(_ context.Context, job queue.Job[sale.Order]) error {
		stored <- job.Value
		cancel()
		return nil
	}
	// from kit-patterns.md: sale.New
	expect(t, (<-stored).ID == order.ID, err)
}

func TestQueue(t *testing.T) {
	t.Parallel() // A worker looks for jobs that are due every few seconds.
	server := redstarttest.New(t)
	client := must(kit.Open(t.Context(), "redis://"+server.Addr(), kit.Options{Timeout: time.Minute}))
	defer client.Close()
	ctx, cancel := context.WithCancel(t.Context())
	email, sent, over := Email{"ann"}, make(chan Email, 100), make(chan struct{})
	send := func(_ context.Context, e Email) error {
		sent <- e
		cancel()
		return nil
	}
	go func() {
		defer close(over)
		for must(server.Do(t.Context(), "DBSIZE")).String() == "0" {
			time.Sleep(time.Millisecond)
		}
		server.Advance(time.Hour)
	}()
	// from kit-patterns.md: queue.New
	<-over
	expect(t, <-sent == email && id != "", err)
}

func TestSession(t *testing.T) {
	_, _, client := connect(t)
	// Without a certificate, serving ends at once.
	addr, cert, key, mux := "127.0.0.1:0", "", "", http.NewServeMux()
	w, r, user := httptest.NewRecorder(), httptest.NewRequest("POST", "/login", nil), "ann"
	// from kit-patterns.md: session.New
	_, _ = me, ok
	expect(t, len(w.Result().Cookies()) == 1, err)
}

func TestWriteBehind(t *testing.T) {
	ctx, _, client := connect(t)
	db := database(t, "CREATE TABLE flushed (id PRIMARY KEY); CREATE TABLE posts (id TEXT, views); INSERT INTO posts VALUES ('7', 0)")
	// from kit-patterns.md: counter.SQL
	expect(t, err == nil, views.Add(ctx, "7", 3))
	for total := 0; total != 3; time.Sleep(10 * time.Millisecond) {
		expect(t, true, db.QueryRow("SELECT views FROM posts").Scan(&total))
	}
}
