//go:build multilevel && linux

package multilevel

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/test/kittest"
)

var (
	rounds = flag.Int("rounds", 8, "how many rounds of random updates and kills to run")
	seed   = flag.Uint64("seed", 1, "the seed of those rounds")
)

// The cases share one deployment, which takes seconds to start, and each has shops of
// its own. The cache keeps a value for far longer than any of them waits, so no
// expiry can hide a missed invalidation.
func TestMultilevel(t *testing.T) {
	d := newDeployment(t)
	t.Run("an update reaches every level", d.updateReachesEveryLevel)
	t.Run("inserts, moves and deletes reach the pages and the map", d.insertMoveAndDelete)
	t.Run("nginx does not cache a reply that was invalidated in flight", d.staleFill)
	t.Run("nginx drops its cache when its subscription breaks", d.brokenSubscription)
	t.Run("nginx bypasses its cache while its subscription is stalled", d.stalledSubscription)
	t.Run("nginx stays consistent through a reload and a crashed worker", d.reloadAndCrash)
	t.Run("nginx authenticates, and drops its cache on a flush", d.passwordAndFlush)
	t.Run("a sale across both processes sells exactly its stock", d.sale)
	t.Run("a browser logs in, posts and buys", d.browse)
	t.Run("every level ends equal to the database despite kills", d.randomUpdatesAndKills)
}

func (d *deployment) updateReachesEveryLevel(t *testing.T) {
	d.addShops(t, 10, 1)
	d.awaitEveryLevel(t, 10, "new")
	d.db.Exec(t, `UPDATE shops SET name = 'Café <b>"🍜"' WHERE id = 10`)
	const name = `Café <b>"🍜"`
	d.awaitEveryLevel(t, 10, name)

	// Each level answers when those before it cannot.
	fresh := d.newNginx(t, d.server.addr)
	for _, level := range []string{"redstart", "nginx"} {
		fresh.awaitShop(t, 10, observation{name, level})
	}
	d.newNginx(t, freeAddr(t)).awaitShop(t, 10, observation{name, "application"})
}

func (d *deployment) insertMoveAndDelete(t *testing.T) {
	awaitMissing := func(id int) {
		for _, p := range []*process{d.nginx, d.shops[0], d.shops[1]} {
			kittest.WaitUntil(t, "the shop is not found", func() bool {
				a, _ := p.request("GET", fmt.Sprint("/api/shops/", id))
				return a.status == http.StatusNotFound
			})
		}
	}
	awaitNear := func(longitude int, expected string) {
		waitUntil(t, func() error {
			a, err := d.nginx.request("GET", fmt.Sprint("/api/nearby?latitude=20&longitude=", longitude))
			if err == nil && !strings.HasPrefix(string(a.body), expected) {
				return fmt.Errorf("near %d is %s, expected %s", longitude, a.body, expected)
			}
			return err
		})
	}
	awaitMissing(20)
	d.db.Exec(t, "INSERT INTO shops VALUES (20, 'opened', '', 20, 20, 0, 0)")
	d.awaitEveryLevel(t, 20, "opened")
	awaitNear(20, `[{"id":20,`)

	d.db.Exec(t, "UPDATE shops SET id = 21, longitude = 21 WHERE id = 20")
	awaitMissing(20)
	d.awaitEveryLevel(t, 21, "opened")
	awaitNear(21, `[{"id":21,`)
	awaitNear(20, `[]`)

	d.db.Exec(t, "DELETE FROM shops WHERE id = 21")
	awaitMissing(21)
	awaitNear(21, `[]`)

	// More changes than the stream keeps, and the one that matters comes first.
	d.db.Exec(t, "INSERT INTO shops SELECT seq, 'many', '', IF(seq = 100000, 22, 60), 20, 0, 0 FROM seq_100000_to_112000")
	awaitNear(22, `[{"id":100000,`)
	d.db.Exec(t, "DELETE FROM shops WHERE id >= 100000")
	awaitNear(22, `[]`)
}

func (d *deployment) randomUpdatesAndKills(t *testing.T) {
	const first, shops = 1000, 200
	d.addShops(t, first, shops)
	random := rand.New(rand.NewPCG(*seed, 0))
	pause := func() { time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond) }
	for round := range *rounds {
		ctx, stop := context.WithCancel(t.Context())
		var load sync.WaitGroup
		t.Cleanup(load.Wait)
		for _, p := range []*process{d.nginx, d.nginx, d.shops[0], d.shops[1]} {
			reads, writes := rand.New(rand.NewPCG(random.Uint64(), 0)), rand.New(rand.NewPCG(random.Uint64(), 0))
			load.Go(func() {
				for kit.Sleep(ctx, 100*time.Microsecond) == nil {
					_, _ = p.getShop(first + reads.IntN(shops)) // fails while the server is down
				}
			})
			load.Go(func() {
				for kit.Sleep(ctx, 4*time.Millisecond) == nil {
					if err := d.rename(first+writes.IntN(shops), fmt.Sprint(writes.Uint64())); err != nil {
						t.Error(err)
					}
				}
			})
		}

		victims := [][]*process{{d.sync}, {d.server}, {d.sync, d.server}, {}}[round%4]
		random.Shuffle(len(victims), func(i, j int) { victims[i], victims[j] = victims[j], victims[i] })
		pause()
		for _, p := range victims {
			p.kill()
			pause()
		}
		// Later updates would repair what was missed, so half the rounds have none.
		if round/4%2 == 0 {
			stop()
		}
		// The server comes first, since the sync refuses to start without it.
		if slices.Contains(victims, d.server) {
			d.server.start(t)
			waitUntil(t, func() error { return d.client.Retry(t.Context(), d.client.B().Dbsize().Build()).Error() })
			pause()
		}
		if slices.Contains(victims, d.sync) {
			d.sync.start(t)
			d.sync.awaitPage(t, "/ready")
			pause()
		}
		stop()
		load.Wait()

		for id := first; id < first+shops; id++ {
			var name string
			kittest.Check(t, d.db.DB.QueryRow("SELECT name FROM shops WHERE id = ?", id).Scan(&name))
			d.awaitEveryLevel(t, id, name)
		}
	}
}
