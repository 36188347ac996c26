package str

import (
	"cmp"
	"math"
	"strconv"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/module/handler"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value/float80"
)

func addCounterBoundedCommands(m *engine.Module) {
	m.AddCommands("string", []engine.Command{
		{Name: "increx", Arity: -2, Flags: command.GrowFast, Keys: command.KeyChanged, Run: increx,
			Since: "8.8.0", Summary: "Adds to the number in a string, within bounds, and sets its TTL."},
	})
}

// arithmetic is what INCREX needs of integers and of floats.
type arithmetic[N any] struct {
	parse   func([]byte) (N, bool)
	add     func(a, b N) (N, bool)
	sub     func(a, b N) (N, bool)
	compare func(a, b N) int
	isInf   func(N) bool
	store   func(*keyspace.Key, N)
	reply   func(*resp.Writer, N)

	minValue, maxValue N
	event              string
	invalid            string // ends the sentence "UBOUND is not ..."
	errValue           error
	errChange          error
}

var integerArithmetic = arithmetic[int64]{
	parse: resp.ParseInt, add: handler.AddInt64, compare: cmp.Compare[int64], reply: (*resp.Writer).Int64,
	sub:   func(a, b int64) (int64, bool) { return a - b, a-b < a == (b > 0) },
	isInf: func(int64) bool { return false },
	store: func(k *keyspace.Key, n int64) { storeCounter(k, strconv.AppendInt(make([]byte, 0, 20), n, 10)) },

	minValue: math.MinInt64, maxValue: math.MaxInt64, event: "incrby", invalid: "an integer or out of range",
	errValue: command.ErrNotInteger, errChange: command.Error("ERR applied increment would overflow"),
}

var floatArithmetic = arithmetic[float80.Float]{
	parse: float80.Parse, add: float80.Float.Add, compare: float80.Float.Cmp, isInf: float80.Float.IsInf,
	sub:   func(a, b float80.Float) (float80.Float, bool) { return a.Add(b.Neg()) },
	store: func(k *keyspace.Key, x float80.Float) { storeCounter(k, x.Append(make([]byte, 0, 48))) },
	reply: func(w *resp.Writer, x float80.Float) { w.FloatText(x.Append(make([]byte, 0, 48))) },

	minValue: float80.Max().Neg(), maxValue: float80.Max(), event: "incrbyfloat", invalid: "a valid float",
	errValue: command.ErrNotFloat, errChange: command.Error("ERR applied increment would be Infinity"),
}

type increxOptions struct {
	expiry                 setOptions
	onlyIfNoTTL            bool // ENX
	saturate               bool
	lowerIndex, upperIndex int // indexes of arguments, or zero

	byFloat   bool
	intStep   int64
	floatStep float80.Float
}

// parseIncrexOptions rejects a repeated option, unlike SET.
func parseIncrexOptions(c *engine.Call) (o increxOptions, err error) {
	o.intStep = 1
	hasStep := false
	for i := 2; i < len(c.Args) && err == nil; i++ {
		opt, hasValue := findSetOption(c.Args[i]), i+1 < len(c.Args)
		switch {
		case c.Is(i, "byint") && hasValue && !hasStep:
			i, hasStep = i+1, true
			o.intStep, err = integerArithmetic.parseArgument(c, i, "Increment", 0)
		case c.Is(i, "byfloat") && hasValue && !hasStep:
			i, hasStep, o.byFloat = i+1, true, true
			o.floatStep, err = floatArithmetic.parseArgument(c, i, "Increment", o.floatStep)
			if o.floatStep.IsInf() {
				err = command.Error("ERR BYFLOAT increment cannot be Infinity")
			}
		case c.Is(i, "lbound") && hasValue && o.lowerIndex == 0:
			i++
			o.lowerIndex = i
		case c.Is(i, "ubound") && hasValue && o.upperIndex == 0:
			i++
			o.upperIndex = i
		case c.Is(i, "saturate") && !o.saturate:
			o.saturate = true
		case c.Is(i, "enx") && !o.onlyIfNoTTL && !o.expiry.has(optPersist):
			o.onlyIfNoTTL = true
		case opt&optTimes != 0 && hasValue && o.expiry.given == 0:
			i++
			o.expiry = setOptions{given: opt, timeIndex: i}
		case opt == optPersist && o.expiry.given == 0 && !o.onlyIfNoTTL:
			o.expiry.given = opt
		default:
			err = command.ErrSyntax
		}
	}
	return o, err
}

// parseArgument parses argument i, or returns absent if i is zero.
func (a *arithmetic[N]) parseArgument(c *engine.Call, i int, name string, absent N) (N, error) {
	if i == 0 {
		return absent, nil
	}
	n, ok := a.parse(c.Args[i])
	if !ok {
		return n, command.Errorf("ERR %s is not %s", name, a.invalid)
	}
	return n, nil
}

func increx(c *engine.Call) error {
	o, err := parseIncrexOptions(c)
	switch {
	case err != nil:
		return err
	case o.byFloat:
		return floatArithmetic.increment(c, o, o.floatStep)
	}
	return integerArithmetic.increment(c, o, o.intStep)
}

func (a *arithmetic[N]) bounds(c *engine.Call, o increxOptions) (lower, upper N, err error) {
	lower, errLower := a.parseArgument(c, o.lowerIndex, "LBOUND", a.minValue)
	upper, errUpper := a.parseArgument(c, o.upperIndex, "UBOUND", a.maxValue)
	if err = cmp.Or(errLower, errUpper); err == nil && a.compare(lower, upper) > 0 {
		err = command.Error("ERR LBOUND can't be greater than UBOUND")
	}
	return lower, upper, err
}

// clampedSum returns n + step, or else the bound that the sum exceeds.
func (a *arithmetic[N]) clampedSum(n, step, lower, upper N) (sum N, isInRange bool) {
	var zero N
	switch sum, fits := a.add(n, step); {
	case fits && a.compare(sum, upper) > 0, !fits && a.compare(step, zero) > 0:
		return upper, false
	case !fits || a.compare(sum, lower) < 0:
		return lower, false
	default:
		return sum, true
	}
}

func (a *arithmetic[N]) increment(c *engine.Call, o increxOptions, step N) error {
	lower, upper, err := a.bounds(c, o)
	if err != nil {
		return err
	}
	if o.onlyIfNoTTL && !o.expiry.has(optTimes) {
		return command.Error("ERR ENX flag requires an expiration")
	}
	expiresAt, err := o.expiry.parseExpiresAt(c)
	if err != nil {
		return err
	}
	k, old, err := openCounter(c, a.parse, a.errValue)
	if err != nil {
		return err
	}
	if a.isInf(old) {
		return command.Error("ERR value cannot be Infinity")
	}
	sum, isInRange := a.clampedSum(old, step, lower, upper)
	applies := isInRange || o.saturate
	if !applies {
		sum = old
	}
	change, ok := a.sub(sum, old)
	if !ok {
		return a.errChange
	}
	if applies {
		a.commit(c, k, o, sum, expiresAt)
	}
	c.Reply.Array(2)
	a.reply(c.Reply, sum)
	a.reply(c.Reply, change)
	return nil
}

func (a *arithmetic[N]) commit(c *engine.Call, k *keyspace.Key, o increxOptions, sum N, expiresAt int64) {
	expires := expiresAt != 0 && (!o.onlyIfNoTTL || k.ExpiresAt() == 0)
	if expires && c.Past(expiresAt) {
		handler.ExpireKey(c, k, expiresAt)
		return
	}
	a.store(k, sum)
	c.Notify(k, config.EventString, a.event)
	if expires {
		k.SetExpiresAt(expiresAt)
		c.Notify(k, config.EventGeneric, "expire")
	} else if o.expiry.has(optPersist) {
		handler.PersistKey(c, k)
	}
	journalString(c, k, k.Bytes())
}
