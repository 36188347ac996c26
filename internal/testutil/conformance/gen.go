package conformance

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

// Two servers' clocks differ, so generated expiration times are far from each other and from
// the current time.
const (
	// maxClockSkew is the maximum difference between the two clocks.
	maxClockSkew = time.Hour
	ttlStep      = 3 * maxClockSkew
	// ttlSteps is a prime. That many steps make about 34 years.
	ttlSteps = 100_003
)

// farFuture is the earliest absolute expiration time, later than every relative one.
var farFuture = time.Date(2200, time.January, 1, 0, 0, 0, 0, time.UTC)

// A Gen gives a [Family] seeded randomness, and collects its commands.
type Gen struct {
	*rand.Rand
	// Compared is set when Redis gets the same commands. A command whose effect is random or
	// time-dependent must then be undone at once, or left out.
	Compared bool

	keys  int
	ttls  int64
	batch []*Command
}

// A Command is a generated command, and how to compare its replies.
type Command struct {
	args      []string
	views     []View
	tolerance int64
}

// Do adds a command. An argument is a string or a number, a slice of
// arguments, or nil for none.
func (g *Gen) Do(args ...any) *Command {
	c := &Command{args: flatten(nil, args)}
	g.batch = append(g.batch, c)
	return c
}

func flatten(flat []string, args []any) []string {
	for _, arg := range args {
		switch arg := arg.(type) {
		case nil:
		case string:
			flat = append(flat, arg)
		case []string:
			flat = append(flat, arg...)
		case []any:
			flat = flatten(flat, arg)
		default:
			flat = append(flat, fmt.Sprint(arg))
		}
	}
	return flat
}

// WithViews applies views to the replies before they are compared.
func (c *Command) WithViews(views ...View) *Command {
	c.views = append(c.views, views...)
	return c
}

// WithClockTolerance lets positive integers in the replies, measured in unit, differ by up to
// maxClockSkew.
func (c *Command) WithClockTolerance(unit time.Duration) *Command {
	c.tolerance = int64(maxClockSkew / unit)
	return c
}

func (c *Command) withinTolerance(a, b int64) bool {
	return a > 0 && b > 0 && max(a-b, b-a) <= c.tolerance
}

// OneIn returns true once in n calls.
func (g *Gen) OneIn(n int) bool { return g.IntN(n) == 0 }

// Pick returns one of the words.
func (g *Gen) Pick(words ...string) string { return words[g.IntN(len(words))] }

// PickAny returns one of the arguments.
func (g *Gen) PickAny(args ...any) any { return args[g.IntN(len(args))] }

// Maybe returns args once in n calls, and otherwise none.
func (g *Gen) Maybe(n int, args ...any) []any {
	if g.OneIn(n) {
		return args
	}
	return nil
}

// Repeat returns the results of from lo to hi calls.
func (g *Gen) Repeat(lo, hi int, arg func() any) []any {
	args := make([]any, lo+g.IntN(hi-lo+1))
	for i := range args {
		args[i] = arg()
	}
	return args
}

// Shuffled returns args in a random order.
func (g *Gen) Shuffled(args ...any) []any {
	g.Shuffle(len(args), func(i, j int) { args[i], args[j] = args[j], args[i] })
	return args
}

// Key returns one of the family's keys: k0, k1 and so on.
func (g *Gen) Key() string { return "k" + strconv.Itoa(g.IntN(g.keys)) }

// Integer returns a number from -n to n, or occasionally one at the edge of an integer type, or
// something that is nearly an integer.
func (g *Gen) Integer(n int) string {
	if g.OneIn(12) {
		return g.Pick("9223372036854775807", "-9223372036854775808", "9223372036854775806", "-9223372036854775807",
			"9223372036854775808", "2147483647", "2147483648", "-2147483649", "4294967296",
			"", "x", "1.5", "+1", "01", "-0", " 1", "1 ")
	}
	return strconv.Itoa(g.IntN(2*n+1) - n)
}

// Value returns a string: mostly a short word or a number, sometimes empty,
// binary, or a few hundred bytes long.
func (g *Gen) Value() string {
	switch g.IntN(10) {
	case 0, 1, 2:
		return g.Integer(100)
	case 3:
		b := make([]byte, g.IntN(50))
		for i := range b {
			b[i] = byte(g.Uint32())
		}
		return string(b)
	case 4:
		return strings.Repeat(g.Pick("a", "b"), g.IntN(1<<g.IntN(10)))
	}
	return "v" + strconv.Itoa(g.IntN(8))
}

// TTL returns a time to live in unit. It outlasts a comparison with Redis, and
// is hours away from any other recent one.
func (g *Gen) TTL(unit time.Duration) int64 {
	const stride = 61_813 // visits every step, in no obvious order
	g.ttls = (g.ttls + stride) % ttlSteps
	return (g.ttls + 1) * int64(ttlStep/unit)
}

// ExpireAt returns a Unix time in unit: one of a few in the far future, or occasionally one long past.
func (g *Gen) ExpireAt(unit time.Duration) int64 {
	if g.OneIn(8) {
		return 1 + g.Int64N(1000)
	}
	return farFuture.UnixNano()/int64(unit) + g.Int64N(4)*int64(1500*time.Millisecond)/int64(unit)
}

// Expiry returns EX, PX, EXAT or PXAT with its argument.
func (g *Gen) Expiry() []any {
	switch g.IntN(4) {
	case 0:
		return []any{"EX", g.TTL(time.Second)}
	case 1:
		return []any{"PX", g.TTL(time.Millisecond)}
	case 2:
		return []any{"EXAT", g.ExpireAt(time.Second)}
	}
	return []any{"PXAT", g.ExpireAt(time.Millisecond)}
}
