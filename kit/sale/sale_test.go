package sale_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/queue"
	"github.com/redstart-db/redstart/kit/sale"
	"github.com/redstart-db/redstart/test/kittest"
)

func tea(n int64) []sale.Coupon { return []sale.Coupon{{Type: "tea", Count: n}} }

func open(c *kit.Client) *sale.Sale { return kittest.Must(sale.New(c, "spring", sale.Options{})) }

func load(t testing.TB, c *kit.Client, terms sale.Terms) *sale.Sale {
	s := open(c)
	kittest.Check(t, s.Load(t.Context(), terms))
	return s
}

func expectClaim(t *testing.T, s *sale.Sale, user string, expected error) sale.Order {
	t.Helper()
	order, err := s.Claim(t.Context(), user)
	kittest.ErrorIs(t, err, expected)
	return order
}

// drainOrders runs every job of the sale's queue, and returns their orders.
func drainOrders(t *testing.T, s *sale.Sale) (orders []sale.Order) {
	ctx, stop := context.WithCancel(t.Context())
	var mu sync.Mutex
	var working sync.WaitGroup
	defer working.Wait()
	defer stop()
	working.Go(func() {
		_ = s.Orders().Work(ctx, func(_ context.Context, job queue.Job[sale.Order]) error {
			mu.Lock()
			defer mu.Unlock()
			orders = append(orders, job.Value)
			return nil
		})
	})
	kittest.WaitUntil(t, "the orders are done", func() bool { return kittest.Must(s.Orders().Stats(ctx)) == queue.Stats{} })
	mu.Lock()
	defer mu.Unlock()
	return orders
}

func TestCouponsGoInOrderAndOneToAUser(t *testing.T) {
	ctx := t.Context()
	s := load(t, kittest.New(t).Client(), sale.Terms{Stock: []sale.Coupon{{"none", 0}, {"gold", 1}, {"silver: 5%", 2}}})
	var got []string
	for _, user := range []string{"ann", "next", "\xff\t{odd}\n"} {
		order := kittest.Must(s.Claim(ctx, user))
		got = append(got, order.Coupon)
		kittest.Equal(t, order.User, user)
		kittest.Equal(t, expectClaim(t, s, user, sale.ErrClaimed), order)
		kittest.Equal(t, kittest.Must(s.Order(ctx, user)), order)
		kittest.Equal(t, drainOrders(t, s), []sale.Order{order})
	}
	kittest.Equal(t, got, []string{"gold", "silver: 5%", "silver: 5%"})
	expectClaim(t, s, "late", sale.ErrSoldOut)
	_, err := s.Order(ctx, "late")
	kittest.ErrorIs(t, err, sale.ErrNoOrder)

	kittest.Check(t, s.Restock(ctx, "gold", 2))
	kittest.ErrorIs(t, s.Restock(ctx, "bronze", 2), sale.ErrNoCoupon)
	kittest.Equal(t, kittest.Must(s.Claim(ctx, "late")).Coupon, "gold")
	kittest.Equal(t, kittest.Must(s.Remaining(ctx)), []sale.Coupon{{"none", 0}, {"gold", 1}, {"silver: 5%", 0}})
}

func TestWindowIncludesItsStartAndNotItsEnd(t *testing.T) {
	c, ctx := kittest.New(t).Client(), t.Context()
	s := load(t, c, sale.Terms{Stock: tea(1)})
	now := kittest.Must(s.Claim(ctx, "ann")).At // the embedded server's clock is manual
	for expected, terms := range map[error]sale.Terms{
		sale.ErrNotOpen: {Opens: now.Add(time.Hour)},
		nil:             {Opens: now, Ends: now.Add(time.Hour)},
		sale.ErrEnded:   {Ends: now},
	} {
		kittest.Check(t, s.Delete(ctx))
		terms.Stock = tea(1)
		expectClaim(t, load(t, c, terms), "ann", expected)
	}
}

func TestOnlyInvitedUsersMayClaim(t *testing.T) {
	s := load(t, kittest.New(t).Client(), sale.Terms{Stock: tea(5), ByInvitation: true})
	expectClaim(t, s, "ann", sale.ErrNotInvited)
	kittest.Check(t, s.Invite(t.Context(), append(slices.Repeat([]string{"bob"}, 1500), "ann")...))
	expectClaim(t, s, "ann", nil)
	expectClaim(t, s, "cy", sale.ErrNotInvited)
}

func TestCancellingReturnsStockOnce(t *testing.T) {
	ctx := t.Context()
	s := load(t, kittest.New(t).Client(), sale.Terms{Stock: []sale.Coupon{{"gold", 1}, {"silver", 1}}})
	first := kittest.Must(s.Claim(ctx, "ann"))
	drainOrders(t, s)
	kittest.ErrorIs(t, s.Cancel(ctx, "bob", first.ID), sale.ErrNoOrder)
	kittest.ErrorIs(t, s.Cancel(ctx, "ann", "other"), sale.ErrNoOrder)
	kittest.Check(t, s.Cancel(ctx, "ann", first.ID))
	first.Cancelled = true
	kittest.Equal(t, drainOrders(t, s), []sale.Order{first})

	second := kittest.Must(s.Claim(ctx, "ann"))
	kittest.Check(t, s.Cancel(ctx, "ann", first.ID))
	kittest.Equal(t, kittest.Must(s.Order(ctx, "ann")), second)
	kittest.Equal(t, kittest.Must(s.Remaining(ctx)), []sale.Coupon{{"gold", 0}, {"silver", 1}})
}

func TestLoadingAgainPutsNothingBack(t *testing.T) {
	c := kittest.New(t).Client()
	expectClaim(t, load(t, c, sale.Terms{Stock: tea(1)}), "ann", nil)
	s := load(t, c, sale.Terms{Stock: tea(1)})
	kittest.ErrorIs(t, s.Load(t.Context(), sale.Terms{Stock: tea(2)}), sale.ErrLoaded)
	expectClaim(t, s, "bob", sale.ErrSoldOut)
}

func TestLostRepliesChangeNothing(t *testing.T) {
	c, network := kittest.New(t).FaultyClient()
	s, ctx := load(t, c, sale.Terms{Stock: tea(1)}), t.Context()
	network.LoseReply("EVAL")
	order := kittest.Must(s.Claim(ctx, "ann"))
	kittest.Equal(t, drainOrders(t, s), []sale.Order{order})
	network.LoseReply("EVAL")
	kittest.Check(t, s.Cancel(ctx, "ann", order.ID))
	network.LoseReply("EVAL")
	kittest.Check(t, s.Restock(ctx, "tea", 10))
	kittest.Equal(t, kittest.Must(s.Remaining(ctx)), tea(11))
	kittest.Equal(t, network.LostReplies(), 3)
}

func TestSaleFailsClosed(t *testing.T) {
	c, network := kittest.New(t).FaultyClient()
	s, ctx := load(t, c, sale.Terms{Stock: tea(5)}), t.Context()
	network.Down()
	order, err := s.Claim(kittest.ShortContext(t), "ann")
	kittest.ErrorIs(t, err, context.DeadlineExceeded)
	kittest.Equal(t, order, sale.Order{})
	network.Up()

	kittest.Check(t, s.Delete(ctx)) // as eviction would
	kittest.ErrorIs(t, s.Invite(ctx, "ann"), sale.ErrNotLoaded)
	kittest.ErrorIs(t, s.Restock(ctx, "tea", 1), sale.ErrNotLoaded)
	expectClaim(t, s, "ann", sale.ErrNotLoaded)
	_, err = s.Remaining(ctx)
	kittest.ErrorIs(t, err, sale.ErrNotLoaded)
}

func TestClaimThatCannotBeQueuedTakesNothing(t *testing.T) {
	c := kittest.New(t).Client()
	s := load(t, c, sale.Terms{Stock: tea(1)})
	kittest.Check(t, c.Do(t.Context(), c.B().Set().Key(s.Orders().Stream()).Value("no stream").Build()).Error())
	if _, err := s.Claim(t.Context(), "ann"); err == nil {
		t.Error("the claim succeeded")
	}
	kittest.Equal(t, kittest.Must(s.Remaining(t.Context())), tea(1))
}

func TestInvalidInputIsRefused(t *testing.T) {
	c, ctx, now := kittest.New(t).Client(), t.Context(), time.Now()
	s := open(c)
	for _, terms := range []sale.Terms{
		{}, {Stock: tea(-1)}, {Stock: tea(1 << 62)}, {Stock: append(tea(1), tea(1)...)},
		{Stock: []sale.Coupon{{"", 1}}}, {Stock: []sale.Coupon{{"a\tb", 1}}}, {Stock: tea(1), Opens: now, Ends: now},
	} {
		if s.Load(ctx, terms) == nil {
			t.Errorf("loaded %+v", terms)
		}
	}
	s = load(t, c, sale.Terms{Stock: tea(1)})
	_, name := sale.New(c, "", sale.Options{})
	_, lease := sale.New(c, "s", sale.Options{Orders: queue.Options[sale.Order]{Lease: -1}})
	_, limit := sale.New(c, "s", sale.Options{Orders: queue.Options[sale.Order]{MaxJobs: 1}})
	_, user := s.Claim(ctx, "")
	if i := slices.Index([]error{name, lease, limit, user, s.Restock(ctx, "tea", -1)}, nil); i >= 0 {
		t.Errorf("call %d was accepted", i)
	}
}
