// Package sale hands out a limited stock of coupons, one to a user.
//
// One atomic step checks the time, the user's invitation, the stock and the
// user's earlier claim, then records the claim and queues its order. A sale's
// terms, stock and claims are fields of one key, so eviction cannot leave stock
// without the claims against it: a sale that is missing refuses everyone.
package sale

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/queue"
)

// The errors of a Sale's methods.
var (
	ErrNotLoaded  = errors.New("sale: not loaded")
	ErrLoaded     = errors.New("sale: already loaded with other terms")
	ErrNotOpen    = errors.New("sale: not open yet")
	ErrEnded      = errors.New("sale: ended")
	ErrNotInvited = errors.New("sale: the user is not invited")
	ErrClaimed    = errors.New("sale: the user already has an order")
	ErrSoldOut    = errors.New("sale: sold out")
	ErrNoOrder    = errors.New("sale: no such order")
	ErrNoCoupon   = errors.New("sale: no such type of coupon")
)

// errorsByReply maps the scripts' status words to errors.
var errorsByReply = map[string]error{
	"unloaded": ErrNotLoaded, "loaded": ErrLoaded, "early": ErrNotOpen, "late": ErrEnded, "uninvited": ErrNotInvited,
	"claimed": ErrClaimed, "soldout": ErrSoldOut, "noorder": ErrNoOrder, "nocoupon": ErrNoCoupon,
}

// Limits on Terms.
const (
	maxCoupons = 1000
	maxStock   = 1 << 40
)

// Options configure a Sale. The zero value is ready to use.
type Options struct {
	// Orders configures the queue of orders. Its Codec and MaxJobs must be unset:
	// the sale writes the orders, and its stock bounds them.
	Orders queue.Options[Order]
}

// A Sale is safe for concurrent use.
type Sale struct {
	c      *kit.Client
	orders *queue.Queue[Order]
	keys   []string // the sale, and its stream of orders
}

// New returns the sale of that name. It does not call the server.
func New(c *kit.Client, name string, o Options) (*Sale, error) {
	if c == nil || name == "" {
		return nil, errors.New("sale: a client and a name are required")
	}
	if o.Orders.Codec != nil || o.Orders.MaxJobs != 0 {
		return nil, errors.New("sale: Orders.Codec and Orders.MaxJobs must be unset")
	}
	o.Orders.Codec = orderCodec{}
	name = "sale:" + name // apart from the program's own queues
	orders, err := queue.New(c, name, o.Orders)
	if err != nil {
		return nil, fmt.Errorf("sale: Orders: %w", err)
	}
	return &Sale{c: c, orders: orders, keys: []string{c.Key("sale", name), orders.Stream()}}, nil
}

// Orders returns the queue that gets each order, and each again if it is cancelled.
func (s *Sale) Orders() *queue.Queue[Order] { return s.orders }

// A Coupon is a type of coupon or item, and how many there are.
type Coupon struct {
	Type  string
	Count int64
}

// Terms describe a sale.
type Terms struct {
	// Stock is handed out in order: a claim gets the first type that has any left.
	Stock []Coupon
	// Opens and Ends bound the sale, by the server's clock: Opens is inside it and
	// Ends is not. A zero time is no bound.
	Opens, Ends time.Time
	// ByInvitation admits only the users given to Invite.
	ByInvitation bool
}

func (t Terms) check() error {
	if len(t.Stock) == 0 || len(t.Stock) > maxCoupons {
		return fmt.Errorf("sale: Stock has %d types of coupon; give 1 to %d", len(t.Stock), maxCoupons)
	}
	if !t.Ends.IsZero() && !t.Ends.After(t.Opens) {
		return fmt.Errorf("sale: Ends %v is not after Opens %v", t.Ends, t.Opens)
	}
	seen := map[string]bool{}
	for _, c := range t.Stock {
		switch {
		case c.Type == "" || strings.Contains(c.Type, "\t"):
			return fmt.Errorf("sale: coupon type %q is empty or has a tab", c.Type)
		case seen[c.Type]:
			return fmt.Errorf("sale: coupon type %q is listed twice", c.Type)
		case c.Count < 0 || c.Count > maxStock:
			return fmt.Errorf("sale: coupon type %q has a count of %d; give 0 to %d", c.Type, c.Count, int64(maxStock))
		}
		seen[c.Type] = true
	}
	return nil
}

// Load stores the terms and the stock. Every process may call it when it starts:
// with the same terms again it changes nothing, and with others it returns
// ErrLoaded. It never puts back what has been sold.
func (s *Sale) Load(ctx context.Context, t Terms) error {
	if err := t.check(); err != nil {
		return err
	}
	bound := func(at time.Time) string {
		if at.IsZero() {
			return ""
		}
		return kit.Int(at.UnixMilli())
	}
	args := []string{bound(t.Opens), bound(t.Ends), fmt.Sprint(t.ByInvitation)}
	for _, c := range t.Stock {
		args = append(args, c.Type, kit.Int(c.Count))
	}
	_, err := s.runScript(ctx, loadScript, args...)
	return err
}

// Invite admits users to a loaded sale that is ByInvitation. It sends a thousand at a time, and
// can be repeated if it fails partway.
func (s *Sale) Invite(ctx context.Context, users ...string) error {
	for chunk := range slices.Chunk(users, 1000) {
		if _, err := s.runScript(ctx, inviteScript, chunk...); err != nil {
			return err
		}
	}
	return nil
}

// Claim gives the user one coupon and queues the order. A user who has an order gets it back
// with ErrClaimed, even once the sale has ended or sold out, so calling again resolves a call
// that ended in kit.ErrUnavailable.
func (s *Sale) Claim(ctx context.Context, user string) (Order, error) {
	if user == "" {
		return Order{}, errors.New("sale: the user is empty")
	}
	return s.claim(ctx, user, rand.Text())
}

func (s *Sale) claim(ctx context.Context, user, id string) (Order, error) {
	return parseOrderReply(s.runScript(ctx, claimScript, "user:"+user, "invited:"+user, "cancelled:"+id, id, user))
}

// Order returns the user's order, or ErrNoOrder.
func (s *Sale) Order(ctx context.Context, user string) (Order, error) {
	return parseOrderReply(s.runScript(ctx, orderScript, user))
}

// Cancel returns an order's coupon to the stock, queues the order again with Cancelled set, and
// lets its user claim again. Cancelling it again does nothing. If the user never had that
// order, the error is ErrNoOrder.
func (s *Sale) Cancel(ctx context.Context, user, orderID string) error {
	_, err := s.runScript(ctx, cancelScript, user, orderID)
	return err
}

// Restock adds n coupons of a type that the terms list.
func (s *Sale) Restock(ctx context.Context, couponType string, n int64) error {
	if n < 1 || n > maxStock {
		return fmt.Errorf("sale: restocking %d; give 1 to %d", n, int64(maxStock))
	}
	_, err := s.runScript(ctx, restockScript, couponType, kit.Int(n))
	return err
}

// Remaining returns the stock that is left, in the order of the terms.
func (s *Sale) Remaining(ctx context.Context) ([]Coupon, error) {
	reply, err := s.c.Run(ctx, remainingScript, s.keys).ToArray()
	if err != nil {
		return nil, err
	}
	if len(reply) == 0 {
		return nil, ErrNotLoaded
	}
	stock := make([]Coupon, len(reply)/2)
	for i := range stock {
		if stock[i].Type, err = reply[2*i].ToString(); err != nil {
			return nil, err
		}
		if stock[i].Count, err = reply[2*i+1].AsInt64(); err != nil {
			return nil, err
		}
	}
	return stock, nil
}

// Delete removes the terms, the stock and the claims. Queued orders stay.
func (s *Sale) Delete(ctx context.Context) error {
	return s.c.Retry(ctx, s.c.B().Unlink().Key(s.keys[0]).Build()).Error()
}

// runScript runs a script that replies with a status word, and optionally a tab and an order.
func (s *Sale) runScript(ctx context.Context, script *kit.Script, args ...string) (order string, err error) {
	reply, err := s.c.Run(ctx, script, s.keys, args...).ToString()
	if err != nil {
		return "", err
	}
	status, order, _ := strings.Cut(reply, "\t")
	return order, errorsByReply[status]
}

func parseOrderReply(text string, replyErr error) (Order, error) {
	if text == "" {
		return Order{}, replyErr
	}
	order, err := parseOrder(text)
	if err != nil {
		return Order{}, err
	}
	return order, replyErr
}
