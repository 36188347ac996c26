//go:build multilevel && linux

package multilevel

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/test/kittest"
)

const (
	firstBenchShop, benchShopCount = 1000, 1000
	updatesPerSecond               = 1000
	clients                        = 32
)

var (
	probeTime = flag.Duration("probe-time", 30*time.Second, "how long to time invalidations")
	rateTime  = flag.Duration("rate-time", 4*time.Second, "how long to count requests at each level")
)

// Each part runs for a fixed time, so run this with -benchtime 1x.
func BenchmarkMultilevel(b *testing.B) {
	d := newDeployment(b)
	d.addShops(b, firstBenchShop, benchShopCount)
	for id := range benchShopCount {
		d.awaitEveryLevel(b, firstBenchShop+id, "new")
	}
	// A dictionary this small holds almost none of the shops.
	tinyCacheNginx := d.newNginx(b, d.server.addr, "levels 64m", "levels 32k")
	b.Run("requests/nginx", func(b *testing.B) { measureRate(b, d.nginx.newReader(b, "nginx")) })
	b.Run("requests/redstart", func(b *testing.B) { measureRate(b, tinyCacheNginx.newReader(b, "redstart")) })
	b.Run("requests/application", func(b *testing.B) { measureRate(b, d.shops[0].newReader(b, "")) })
	b.Run("requests/database", func(b *testing.B) { measureRate(b, d.rowReader(b)) })
	b.Run("invalidation", d.measureInvalidation)
}

// A reader gets a shop, and reports whether the level under test answered.
type reader func(id int) (bool, error)

// measureRate counts the answers that clients get, each with one request at a time.
func measureRate(b *testing.B, connect func() reader) {
	var answers atomic.Int64
	var running sync.WaitGroup
	start := time.Now()
	for range clients {
		read := connect()
		running.Go(func() {
			for time.Since(start) < *rateTime {
				if fromLevel, err := read(firstBenchShop + rand.N(benchShopCount)); err != nil {
					b.Error(err)
					return
				} else if fromLevel {
					answers.Add(1)
				}
			}
		})
	}
	running.Wait()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(answers.Load())/time.Since(start).Seconds(), "requests/s")
}

// newReader avoids http.Client, which would use more CPU than nginx does.
func (p *process) newReader(b *testing.B, level string) func() reader {
	return func() reader {
		conn := kittest.Must(net.Dial("tcp", p.addr))
		b.Cleanup(func() { conn.Close() })
		in := bufio.NewReader(conn)
		return func(id int) (bool, error) {
			fmt.Fprintf(conn, "GET /api/shops/%d HTTP/1.1\r\nHost: %s\r\n\r\n", id, p.addr)
			response, err := http.ReadResponse(in, nil)
			if err != nil {
				return false, err
			}
			defer response.Body.Close()
			if _, err = io.Copy(io.Discard, response.Body); err != nil || response.StatusCode != http.StatusOK {
				return false, errors.Join(err, errors.New(response.Status))
			}
			if response.Close { // as nginx does after 1,000 requests
				conn.Close()
				conn = kittest.Must(net.Dial("tcp", p.addr))
				in.Reset(conn)
			}
			return response.Header.Get("X-Cache-Level") == level, nil
		}
	}
}

func (d *deployment) rowReader(b *testing.B) func() reader {
	d.db.DB.SetMaxIdleConns(clients)
	query := kittest.Must(d.db.DB.Prepare("SELECT name, about FROM shops WHERE id = ?"))
	b.Cleanup(func() { query.Close() })
	return func() reader {
		return func(id int) (bool, error) { return true, query.QueryRow(id).Scan(new(string), new(string)) }
	}
}

// measureInvalidation times, for each level in turn, how long after a commit has returned
// the old value is gone. It polls, and a level that has dropped a value loads the new
// one before it answers, so these are upper bounds.
func (d *deployment) measureInvalidation(b *testing.B) {
	const id = 10
	d.addShops(b, id, 1)
	name := func(p *process) func(int) (string, error) {
		return func(id int) (string, error) {
			s, err := p.getShop(id)
			return s.Name, err
		}
	}
	levels := []struct {
		name  string
		read  func(id int) (string, error)
		times []time.Duration
	}{{name: "redstart", read: d.getCachedName}, {name: "application", read: name(d.shops[0])}, {name: "nginx", read: name(d.nginx)}}

	stop := d.keepUpdating(b)
	old := "new"
	for n, start := 0, time.Now(); time.Since(start) < *probeTime; n++ {
		level, next := &levels[n%len(levels)], fmt.Sprint(n)
		d.awaitEveryLevel(b, id, old)
		kittest.Check(b, d.rename(id, next))
		committed := time.Now()
		for kittest.Must(level.read(id)) == old {
			time.Sleep(200 * time.Microsecond)
			if time.Since(committed) > kittest.Timeout {
				b.Fatalf("%s keeps the old value", level.name)
			}
		}
		level.times, old = append(level.times, time.Since(committed)), next
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(stop(), "updates/s")
	b.ReportMetric(float64(len(levels[2].times)), "probes/level")
	for _, level := range levels {
		slices.Sort(level.times)
		for _, p := range []int{50, 99} {
			b.ReportMetric(level.times[len(level.times)*p/100].Seconds()*1000, fmt.Sprintf("%s-p%d-ms", level.name, p))
		}
	}
}

// keepUpdating commits on a fixed schedule, and reads each shop first so that there
// is something to invalidate. Its stop returns the rate that it reached.
func (d *deployment) keepUpdating(b *testing.B) (stop func() float64) {
	const writers = 16
	d.db.DB.SetMaxIdleConns(writers + 1)
	update := kittest.Must(d.db.DB.Prepare("UPDATE shops SET stars = stars + 1 WHERE id = ?"))
	ctx, cancel := context.WithCancel(b.Context())
	var ticks, done atomic.Int64
	var running sync.WaitGroup
	start := time.Now()
	for range writers {
		read := d.nginx.newReader(b, "")()
		running.Go(func() {
			for {
				tick := ticks.Add(1)
				if kit.Sleep(ctx, time.Until(start.Add(time.Duration(tick)*time.Second/updatesPerSecond))) != nil || ctx.Err() != nil {
					return
				}
				id := firstBenchShop + int(tick%benchShopCount)
				_, readErr := read(id)
				if _, err := update.Exec(id); err != nil || readErr != nil {
					b.Error(err, readErr)
					return
				}
				done.Add(1)
			}
		})
	}
	return func() float64 {
		cancel()
		running.Wait()
		update.Close()
		return float64(done.Load()) / time.Since(start).Seconds()
	}
}
