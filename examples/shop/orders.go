package main

// Orders reach the database through the sale's queue. A job may run twice, two may
// run at once, and a cancellation may come before its order. So each looks at what
// is stored, and the keys of the table refuse it if that has changed since. A job
// that fails is tried again, which also lets an order wait for the cancellation
// that frees its coupon.

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/redstart-db/redstart/kit/queue"
	"github.com/redstart-db/redstart/kit/sale"
)

// A buyer has been promised the coupon, so an order is tried for a day or two. By
// default it would be a dead letter after some minutes without the database.
var orderQueue = queue.Options[sale.Order]{MaxAttempts: 3000, MaxBackoff: time.Minute}

var errNoStock = errors.New("the database has no stock for this order")

func (a *app) storeOrder(coupon int64) queue.Handler[sale.Order] {
	return func(ctx context.Context, job queue.Job[sale.Order]) error {
		o := job.Value
		switch stored, err := a.hasOrder(ctx, o.ID); {
		case err != nil:
			return err
		case stored && o.Cancelled:
			return a.returnCoupon(ctx, coupon, o)
		case stored:
			return nil
		case o.Cancelled: // this row blocks the order's job, which is still to run
			_, err := a.db.ExecContext(ctx, "INSERT INTO orders VALUES (?, ?, ?, NULL)", o.ID, coupon, o.User)
			return err
		default:
			return a.takeCoupon(ctx, coupon, o)
		}
	}
}

func (a *app) hasOrder(ctx context.Context, id string) (bool, error) {
	return a.exists(ctx, "SELECT 1 FROM orders WHERE id = ?", id)
}

// takeCoupon holds even if the server has lost its data and sells the stock again:
// the condition keeps the stock from going below zero, and the unique key keeps a
// user from holding two. Such an order ends among the queue's dead letters.
func (a *app) takeCoupon(ctx context.Context, coupon int64, o sale.Order) error {
	return transact(ctx, a.db, func(tx *sql.Tx) error {
		taken, err := rowsChanged(tx.ExecContext(ctx, "UPDATE coupons SET stock = stock - 1 WHERE id = ? AND stock > 0", coupon))
		if err != nil {
			return err
		}
		if !taken {
			return errNoStock
		}
		_, err = tx.ExecContext(ctx, "INSERT INTO orders VALUES (?, ?, ?, ?)", o.ID, coupon, o.User, o.User)
		return err
	})
}

func (a *app) returnCoupon(ctx context.Context, coupon int64, o sale.Order) error {
	return transact(ctx, a.db, func(tx *sql.Tx) error {
		held, err := rowsChanged(tx.ExecContext(ctx, "UPDATE orders SET holder = NULL WHERE id = ? AND holder IS NOT NULL", o.ID))
		if err != nil || !held {
			return err
		}
		_, err = tx.ExecContext(ctx, "UPDATE coupons SET stock = stock + 1 WHERE id = ?", coupon)
		return err
	})
}
