package sale_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redstart-db/redstart"
	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/sale"
	"github.com/redstart-db/redstart/test/kittest"
)

func TestMain(m *testing.M) { kittest.Main(m, kittest.Children{"buyers": runBuyers}) }

// runConcurrently calls claim for each number below n, from many goroutines.
func runConcurrently(goroutines, n int, claim func(int)) {
	var next atomic.Int64
	var all sync.WaitGroup
	for range goroutines {
		all.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				claim(i)
			}
		})
	}
	all.Wait()
}

// runBuyers claims for a range of users once told to, and prints the orders it wins.
func runBuyers(ctx context.Context, child kittest.Child) error {
	s, from, n := open(child.Client), kittest.Must(strconv.Atoi(child.Args[0])), kittest.Must(strconv.Atoi(child.Args[1]))
	<-child.Lines
	runConcurrently(32, n, func(i int) {
		switch order, err := s.Claim(ctx, kit.Int(from+i)); {
		case err == nil:
			fmt.Println(order.ID)
		case !errors.Is(err, sale.ErrSoldOut) && !errors.Is(err, sale.ErrClaimed):
			panic(err)
		}
	})
	<-child.Lines
	return nil
}

func TestConcurrentClaimsSellExactlyTheStockWhenProcessesAreKilledOrPaused(t *testing.T) {
	env := kittest.NewRealTime(t)
	users, stock := kittest.Size(2000, 100_000), kittest.Size(200, 1000)
	s := load(t, env.Client(), sale.Terms{Stock: tea(int64(stock))})
	start := func(from, n int) *kittest.Process { return env.Start("buyers", kit.Int(from), kit.Int(n)) }

	// These two are stopped at their first win, and are too few to end the sale.
	killed, paused := start(0, stock/3), start(stock/3, stock/3)
	// Every user, theirs included, tries in two more processes at once.
	rest := []*kittest.Process{start(0, users/2), start(0, users/2), start(users/2, users/2), start(users/2, users/2)}
	killed.Send("go")
	won := []string{killed.ReadLine()}
	killed.Kill()
	paused.Send("go")
	won = append(won, paused.ReadLine())
	paused.Pause()
	for _, p := range rest {
		p.Send("go\nand end")
	}
	for _, p := range rest {
		won = append(won, p.Wait()...)
	}
	paused.Resume()
	paused.Send("end")
	won = append(won, paused.Wait()...)

	orders, ids, winners := drainOrders(t, s), map[string]bool{}, map[string]bool{}
	for _, order := range orders {
		ids[order.ID], winners[order.User] = true, true
	}
	if len(orders) != stock || len(ids) != stock || len(winners) != stock {
		t.Errorf("%d items made %d orders with %d IDs for %d users", stock, len(orders), len(ids), len(winners))
	}
	for _, id := range won {
		if !ids[id] {
			t.Errorf("order %s was confirmed twice, or never queued", id)
		}
		delete(ids, id)
	}
	kittest.Equal(t, kittest.Must(s.Remaining(t.Context())), tea(0))
}

// BenchmarkClaim measures claims that succeed and are on disk when they return,
// over TCP, with the buyers and the server in one process.
func BenchmarkClaim(b *testing.B) {
	server := kittest.Must(redstart.Open(redstart.Options{Dir: b.TempDir(), Addr: "127.0.0.1:0"}))
	defer server.Close()
	c := kittest.Must(kit.Open(b.Context(), "redis://"+server.Addr(), kit.Options{Timeout: kittest.Timeout}))
	defer c.Close()
	s := load(b, c, sale.Terms{Stock: tea(int64(b.N))})

	b.ReportAllocs()
	b.ResetTimer()
	runConcurrently(1000, b.N, func(i int) { kittest.Must(s.Claim(b.Context(), kit.Int(i))) })
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "claims/s")
	kittest.Equal(b, kittest.Must(s.Orders().Stats(b.Context())).Unfinished, int64(b.N))
}
