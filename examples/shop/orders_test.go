package main

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redstart-db/redstart/kit/queue"
	"github.com/redstart-db/redstart/kit/sale"
	"github.com/redstart-db/redstart/test/kittest"
)

const (
	stockLeft  = "SELECT stock FROM coupons WHERE id = 2" // of 5
	ordersHeld = "SELECT COUNT(holder) FROM orders"
)

func TestConcurrentBuyersGetExactlyTheStock(t *testing.T) {
	s := openSite(t, config{})
	var buyers sync.WaitGroup
	var sold atomic.Int64
	for i := range 15 {
		v := s.newMember(fmt.Sprint("buyer_", i))
		buyers.Go(func() {
			first := v.send("POST /api/coupons/2/orders", "")
			kittest.Equal(t, v.send("POST /api/coupons/2/orders", "").body, first.body)
			if first.status == 200 {
				sold.Add(1)
			}
		})
	}
	buyers.Wait()
	kittest.Equal(t, sold.Load(), 5)
	kittest.WaitUntil(t, "the orders are stored", func() bool { return s.queryInt(ordersHeld) == 5 })
	kittest.Equal(t, s.queryInt(stockLeft), 0)
}

func TestOnlyItsBuyerCanGiveACouponBack(t *testing.T) {
	s := openSite(t, config{})
	v := s.newMember("buyer")
	id := call[order](v, "POST /api/coupons/2/orders", "").ID
	kittest.WaitUntil(t, "the order is stored", func() bool { return *call[[]offer](v, "GET /api/coupons", "")[1].Order == order{id, true} })
	s.newMember("other").expect(404, "DELETE /api/coupons/2/orders/"+id, "")
	v.expect(200, "DELETE /api/coupons/2/orders/"+id, "")
	kittest.Equal(t, call[[]offer](v, "GET /api/coupons", "")[1].Left, 5)
	kittest.WaitUntil(t, "the stock is back", func() bool { return s.queryInt(stockLeft) == 5 })
}

// A lineCounter counts what is logged.
type lineCounter struct{ atomic.Int64 }

func (c *lineCounter) Write(line []byte) (int, error) {
	c.Add(1)
	return len(line), nil
}

func TestAnOrderOutlastsAnOutageOfTheDatabase(t *testing.T) {
	usual, failures := orderQueue, new(lineCounter)
	t.Cleanup(func() { orderQueue = usual })
	orderQueue.MaxBackoff, orderQueue.Logger = 20*time.Millisecond, slog.New(slog.NewTextHandler(failures, nil))
	s := openSite(t, config{})
	kittest.Must(s.db.Exec("ALTER TABLE orders RENAME TO away"))
	s.newMember("buyer").expect(200, "POST /api/coupons/2/orders", "")
	kittest.WaitUntil(t, "it has failed more often than a queue's default allows", func() bool { return failures.Load() > 10 })
	kittest.Must(s.db.Exec("ALTER TABLE away RENAME TO orders"))
	kittest.WaitUntil(t, "the order is stored", func() bool { return s.queryInt(ordersHeld) == 1 })
}

func TestJobsMayRepeatAndComeInAnyOrder(t *testing.T) {
	s := openSite(t, config{})
	random := rand.New(rand.NewPCG(1, 1))
	for range 30 {
		kittest.Must(s.db.Exec("DELETE FROM orders; UPDATE coupons SET stock = 1"))
		// A user buys the last coupon, gives it back, and buys it again.
		jobs := []sale.Order{{ID: "a", User: "u"}, {ID: "a", User: "u", Cancelled: true}, {ID: "b", User: "u"}}
		jobs = append(jobs, jobs...)
		random.Shuffle(len(jobs), func(i, j int) { jobs[i], jobs[j] = jobs[j], jobs[i] })
		for i := 0; i < len(jobs) && i < 20; i++ {
			if s.storeOrder(2)(t.Context(), queue.Job[sale.Order]{Value: jobs[i]}) != nil {
				jobs = append(jobs, jobs[i])
			}
		}
		kittest.Equal(t, s.queryInt(ordersHeld), 1)
		kittest.Equal(t, s.queryInt(ordersHeld+" WHERE id = 'b'"), 1)
		kittest.Equal(t, s.queryInt(stockLeft), 0)
	}
}

func TestTheDatabaseRefusesWhatTheServerShouldNotHaveSold(t *testing.T) {
	s := openSite(t, config{})
	store := func(id, user string) error {
		return s.storeOrder(2)(t.Context(), queue.Job[sale.Order]{Value: sale.Order{ID: id, User: user}})
	}
	kittest.Check(t, store("first", "u"))
	if store("second", "u") == nil {
		t.Error("a user holds two coupons")
	}
	for _, name := range []string{"a", "b", "c", "d"} {
		kittest.Check(t, store(name, name))
	}
	kittest.ErrorIs(t, store("sixth", "e"), errNoStock)
	kittest.Equal(t, s.queryInt(ordersHeld), 5)
	kittest.Equal(t, s.queryInt(stockLeft), 0)
}
