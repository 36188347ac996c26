package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/sale"
)

// A coupon has a sale of its own. The server alone decides who gets one, so a rush
// never reaches the database; orders.go then stores the winners.
type coupon struct {
	ID    int64  `json:"id"`
	Title string `json:"title"`
	Opens int64  `json:"opens"`
	Ends  int64  `json:"ends"`
	Total int64  `json:"total"`
	sale  *sale.Sale
}

func (c *coupon) fields() []any { return []any{&c.ID, &c.Title, &c.Opens, &c.Ends, &c.Total} }

// openSales is safe in every process and at every start: Load puts back nothing sold.
func (a *app) openSales(ctx context.Context) (err error) {
	if a.coupons, err = selectAll[coupon](ctx, a.db, "SELECT id, title, opens, ends, total FROM coupons ORDER BY id"); err != nil {
		return err
	}
	for i := range a.coupons {
		c := &a.coupons[i]
		if c.sale, err = sale.New(a.client, kit.Int(c.ID), sale.Options{Orders: orderQueue}); err != nil {
			return err
		}
		if err := c.sale.Load(ctx, sale.Terms{
			Stock: []sale.Coupon{{Type: "coupon", Count: c.Total}},
			Opens: time.Unix(c.Opens, 0), Ends: time.Unix(c.Ends, 0),
		}); err != nil {
			return fmt.Errorf("coupon %d: %w", c.ID, err)
		}
	}
	return nil
}

type offer struct {
	coupon
	Left  int64  `json:"left"`
	Order *order `json:"order"` // the user's, if any
}

type order struct {
	ID     string `json:"id"`
	Stored bool   `json:"stored"` // it has reached the database
}

func (a *app) getCoupons(r *http.Request, user string) (any, error) {
	offers := make([]offer, len(a.coupons))
	for i, c := range a.coupons {
		stock, err := c.sale.Remaining(r.Context())
		if err != nil {
			return nil, err
		}
		offers[i] = offer{coupon: c, Left: stock[0].Count}
		if user == "" {
			continue
		}
		if offers[i].Order, err = a.findOrder(r.Context(), c, user); err != nil {
			return nil, err
		}
	}
	return offers, nil
}

func (a *app) findOrder(ctx context.Context, c coupon, user string) (*order, error) {
	claim, err := c.sale.Order(ctx, user)
	if errors.Is(err, sale.ErrNoOrder) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	stored, err := a.hasOrder(ctx, claim.ID)
	return &order{claim.ID, stored}, err
}

func (a *app) findSale(r *http.Request) (*sale.Sale, error) {
	for _, c := range a.coupons {
		if c.ID == pathID(r) {
			return c.sale, nil
		}
	}
	return nil, notFound("coupon")
}

func (a *app) buy(r *http.Request, user string) (any, error) {
	s, err := a.findSale(r)
	if err != nil {
		return nil, err
	}
	switch claim, err := s.Claim(r.Context(), user); {
	case err == nil, errors.Is(err, sale.ErrClaimed): // a second click gets the same order
		return map[string]string{"id": claim.ID}, nil
	case errors.Is(err, sale.ErrSoldOut):
		return nil, newAPIError(http.StatusConflict, "Sold out.")
	case errors.Is(err, sale.ErrNotOpen):
		return nil, newAPIError(http.StatusConflict, "The sale has not begun.")
	case errors.Is(err, sale.ErrEnded):
		return nil, newAPIError(http.StatusConflict, "The sale is over.")
	default:
		return nil, err
	}
}

func (a *app) cancel(r *http.Request, user string) (any, error) {
	s, err := a.findSale(r)
	if err != nil {
		return nil, err
	}
	if err = s.Cancel(r.Context(), user, r.PathValue("order")); errors.Is(err, sale.ErrNoOrder) {
		return nil, notFound("order")
	}
	return emptyResponse, err
}
