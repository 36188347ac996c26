package sale

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// An Order is one user's claim to one coupon.
type Order struct {
	// ID is unique, and suits a unique key in the database.
	ID     string
	User   string
	Coupon string
	// At is the server's time of the claim.
	At time.Time
	// Cancelled marks the second job of an order that was cancelled. Jobs may run
	// out of order, so the first must not undo it.
	Cancelled bool
}

// orderCodec is the form in which the scripts write an order: its state, ID, time
// in milliseconds, coupon and user, with tabs between. The user may be any bytes.
type orderCodec struct{}

func (orderCodec) Encode(o Order) ([]byte, error) {
	if strings.Contains(o.ID+o.Coupon, "\t") {
		return nil, fmt.Errorf("sale: order %q for coupon %q has a tab", o.ID, o.Coupon)
	}
	state := "placed"
	if o.Cancelled {
		state = "cancelled"
	}
	return fmt.Appendf(nil, "%s\t%s\t%d\t%s\t%s", state, o.ID, o.At.UnixMilli(), o.Coupon, o.User), nil
}

func (orderCodec) Decode(data []byte) (Order, error) { return parseOrder(string(data)) }

func parseOrder(text string) (Order, error) {
	f := strings.SplitN(text, "\t", 5)
	if len(f) < 5 {
		return Order{}, fmt.Errorf("sale: %q is not an order", text)
	}
	ms, err := strconv.ParseInt(f[2], 10, 64)
	if err != nil {
		return Order{}, fmt.Errorf("sale: the time of order %q: %w", f[1], err)
	}
	return Order{Cancelled: f[0] == "cancelled", ID: f[1], At: time.UnixMilli(ms), Coupon: f[3], User: f[4]}, nil
}
