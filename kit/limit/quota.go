package limit

// A quota is a hash of its limit and of the amounts reserved and spent. Each
// reservation is a hash of its amount and state, which moves only forwards:
//
//	(none) -> reserved -> committed -> refunded
//
// with a refund allowed from any state. A transition to the current state is a no-op, so any
// process may repeat any call. A refund that comes before its reservation is remembered, and
// the reservation is refused.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redstart-db/redstart/kit"
)

// MaxAmount is the highest limit or amount: the last integer that Lua counts exactly.
const MaxAmount = 1<<53 - 1

// The errors of a Quota's methods.
var (
	ErrInsufficient = errors.New("limit: the quota has too little left")
	ErrNoQuota      = errors.New("limit: the quota has no limit; call SetLimit")
	ErrNotReserved  = errors.New("limit: no such reservation")
	ErrRefunded     = errors.New("limit: the reservation has been refunded")
	ErrMismatch     = errors.New("limit: the ID has been reserved with another amount")
)

var errorsByReply = map[string]error{
	"insufficient": ErrInsufficient, "no quota": ErrNoQuota, "not reserved": ErrNotReserved,
	"refunded": ErrRefunded, "mismatch": ErrMismatch,
}

// KEYS are the quota, the reservation and the pending IDs. ARGV are the ID, the amount, and how
// long to remember a committed or refunded reservation.
const luaReservation = `
local quota = redis.call('HMGET', KEYS[1], 'limit', 'reserved', 'spent')
if not quota[1] then return 'no quota' end
local totals = {reserved = tonumber(quota[2]) or 0, committed = tonumber(quota[3]) or 0, refunded = 0}
local kept = redis.call('HMGET', KEYS[2], 'state', 'amount')
local state, amount = kept[1], tonumber(kept[2] or ARGV[2])
local function become(next)
	if state then totals[state] = math.max(totals[state] - amount, 0) end
	totals[next] = totals[next] + amount
	redis.call('HSET', KEYS[1], 'reserved', totals.reserved, 'spent', totals.committed)
	redis.call('HSET', KEYS[2], 'state', next, 'amount', amount)
	if next == 'reserved' then
		redis.call('ZADD', KEYS[3], now(), ARGV[1])
	else
		redis.call('ZREM', KEYS[3], ARGV[1])
		redis.call('PEXPIRE', KEYS[2], ARGV[3])
	end
	return 'ok'
end
`

var (
	reserveScript = kit.NewScript(luaReservation + `
if state == 'refunded' then return state end
if state then return amount == tonumber(ARGV[2]) and 'ok' or 'mismatch' end
if amount > quota[1] - totals.reserved - totals.committed then return 'insufficient' end
return become('reserved')`)
	commitScript = kit.NewScript(luaReservation + `
if state == 'reserved' then return become('committed') end
return state == 'committed' and 'ok' or state or 'not reserved'`)
	refundScript = kit.NewScript(luaReservation + `
return state == 'refunded' and 'ok' or become('refunded')`)
	setLimitScript = kit.NewOnce(`return redis.call('HSET', KEYS[1], 'limit', ARGV[1])`)
	balanceScript  = kit.NewScript(`
local quota = redis.call('HMGET', KEYS[1], 'limit', 'reserved', 'spent')
return quota[1] and {tonumber(quota[1]), tonumber(quota[2]) or 0, tonumber(quota[3]) or 0} or {}`)
	pendingScript = kit.NewScript(`return redis.call('ZRANGE', KEYS[1], '-inf', now() - ARGV[1], 'BYSCORE', 'LIMIT', 0, ARGV[2])`)
)

// QuotaOptions configure a Quota.
type QuotaOptions struct {
	// Remember is how long a committed or refunded reservation is kept, and so how
	// long it can be refunded or safely repeated. The default is 30 days.
	Remember time.Duration
}

// A Quota is an amount that may be spent, such as a payment channel's. Amounts are
// in the smallest unit, such as cents. It is safe for concurrent use.
type Quota struct {
	client   *kit.Client
	name     string
	remember time.Duration
}

// NewQuota returns the quota of that name. For a daily one, put the date in the name.
func NewQuota(client *kit.Client, name string, o QuotaOptions) (*Quota, error) {
	o.Remember = cmp.Or(o.Remember, 30*24*time.Hour)
	if client == nil || name == "" {
		return nil, errors.New("limit: a Quota needs a client and a name")
	}
	if o.Remember < client.Timeout() {
		return nil, fmt.Errorf("limit: Remember %v is shorter than the %v for which a call is retried", o.Remember, client.Timeout())
	}
	return &Quota{client, name, o.Remember}, nil
}

func (q *Quota) key(parts ...string) string { return q.client.Key("quota", q.name, parts...) }

// SetLimit sets the maximum that may be reserved and spent together. A limit below that sum
// refuses new reservations, and leaves the others as they are.
func (q *Quota) SetLimit(ctx context.Context, limit int64) error {
	if limit < 0 || limit > MaxAmount {
		return fmt.Errorf("limit: the limit %d is not from 0 to 2^53-1", limit)
	}
	return q.client.Run(ctx, setLimitScript, []string{q.key()}, kit.Int(limit)).Error()
}

// Reserve reserves an amount under an ID, such as an order number, or returns ErrInsufficient.
// It stays so until Commit or Refund.
func (q *Quota) Reserve(ctx context.Context, id string, amount int64) error {
	if amount < 1 || amount > MaxAmount {
		return fmt.Errorf("limit: the amount %d is not from 1 to 2^53-1", amount)
	}
	return q.transition(ctx, reserveScript, id, amount)
}

// Commit marks a reservation as spent.
func (q *Quota) Commit(ctx context.Context, id string) error {
	return q.transition(ctx, commitScript, id, 0)
}

// Refund releases a reservation, committed or not, and blocks its ID from later use. So it also
// resolves a Reserve whose outcome is unknown.
func (q *Quota) Refund(ctx context.Context, id string) error {
	return q.transition(ctx, refundScript, id, 0)
}

func (q *Quota) transition(ctx context.Context, script *kit.Script, id string, amount int64) error {
	if id == "" {
		return errors.New("limit: the reservation's ID is empty")
	}
	keys := []string{q.key(), q.key("id", id), q.key("pending")}
	reply, err := q.client.Run(ctx, script, keys, id, kit.Int(amount), kit.Millis(q.remember)).ToString()
	return cmp.Or(err, errorsByReply[reply])
}

// A Balance is the state of a quota. No amount is below zero.
type Balance struct {
	Limit, Reserved, Spent, Available int64
}

// Balance returns the quota's state.
func (q *Quota) Balance(ctx context.Context) (Balance, error) {
	n, err := q.client.Run(ctx, balanceScript, []string{q.key()}).AsIntSlice()
	if err != nil || len(n) == 0 {
		return Balance{}, cmp.Or(err, ErrNoQuota)
	}
	return Balance{n[0], n[1], n[2], max(n[0]-n[1]-n[2], 0)}, nil
}

// Pending returns up to n IDs, oldest first, that have been reserved for at least age. None is
// refunded automatically, since only the payment's provider knows whether it succeeded: query
// it, then Commit or Refund each.
func (q *Quota) Pending(ctx context.Context, age time.Duration, n int) ([]string, error) {
	if age < 0 || n < 1 {
		return nil, fmt.Errorf("limit: cannot list %d reservations of age %v", n, age)
	}
	return q.client.Run(ctx, pendingScript, []string{q.key("pending")}, kit.Millis(age), kit.Int(n)).AsStrSlice()
}
