package str

import (
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/module/handler"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value"
)

// setOption is a set of the options that SET shares with its variants.
type setOption uint16

const (
	optEX setOption = 1 << iota
	optPX
	optNX
	optXX
	optGet
	optEXAT
	optPXAT
	optKeepTTL
	optPersist
	optIfEqual
	optIfNotEqual
	optIfDigestEqual
	optIfDigestNotEqual

	optTimes       = optEX | optPX | optEXAT | optPXAT
	optExpiry      = optTimes | optKeepTTL | optPersist
	optComparisons = optIfEqual | optIfNotEqual | optIfDigestEqual | optIfDigestNotEqual
)

// setOptionNames is in the order of the options' bits.
var setOptionNames = [...]string{
	"ex", "px", "nx", "xx", "get", "exat", "pxat", "keepttl", "persist", "ifeq", "ifne", "ifdeq", "ifdne",
}

func findSetOption(arg []byte) setOption {
	for i := range setOptionNames {
		if resp.Is(arg, setOptionNames[i]) {
			return 1 << i
		}
	}
	return 0
}

// mayFollow reports whether the option can come after those given. One may
// always be repeated, and as in Redis, NX may follow IFEQ but not precede it.
func (opt setOption) mayFollow(given setOption) bool {
	var conflicting setOption
	switch {
	case opt&optExpiry != 0:
		conflicting = optExpiry
	case opt&optComparisons != 0:
		conflicting = optComparisons | optNX | optXX
	case opt&(optNX|optXX) != 0:
		conflicting = optNX | optXX
	}
	return given&conflicting&^opt == 0
}

type setOptions struct {
	given setOption
	// The indexes of the arguments of one of optTimes and one of optComparisons.
	timeIndex, operandIndex int
}

func parseSetOptions(c *engine.Call, from int, allowed setOption) (setOptions, error) {
	var o setOptions
	for i := from; i < len(c.Args); i++ {
		opt := findSetOption(c.Args[i]) & allowed
		switch {
		case opt&optTimes != 0:
			i++
			o.timeIndex = i
		case opt&optComparisons != 0:
			i++
			o.operandIndex = i
		}
		if opt == 0 || !opt.mayFollow(o.given) || i == len(c.Args) {
			return o, command.ErrSyntax
		}
		o.given |= opt
	}
	return o, nil
}

func (o setOptions) has(anyOf setOption) bool { return o.given&anyOf != 0 }

// parseExpiresAt returns the time that one of optTimes asks for, or zero.
func (o setOptions) parseExpiresAt(c *engine.Call) (int64, error) {
	if !o.has(optTimes) {
		return 0, nil
	}
	n, err := c.Int(o.timeIndex)
	if err != nil {
		return 0, err
	}
	if n <= 0 {
		return 0, handler.ErrExpireTime(c)
	}
	return handler.TimeSpec{Seconds: o.has(optEX | optEXAT), Relative: o.has(optEX | optPX)}.ToUnixMilli(c, n)
}

func (o setOptions) keptExpiresAt(k *keyspace.Key) int64 {
	if o.has(optKeepTTL) {
		return k.ExpiresAt()
	}
	return 0
}

// presenceMet applies NX and XX.
func (o setOptions) presenceMet(k *keyspace.Key) bool {
	if k.Exists() {
		return !o.has(optNX)
	}
	return !o.has(optXX)
}

// conditionMet applies NX, XX and the comparisons.
func (o setOptions) conditionMet(c *engine.Call, k *keyspace.Key) (bool, error) {
	switch met := o.presenceMet(k); {
	case !met || !o.has(optComparisons):
		return met, nil
	case !k.Exists():
		return o.has(optIfNotEqual | optIfDigestNotEqual), nil
	case k.Kind() != value.String:
		return false, command.ErrWrongType
	}
	return compareString(k.Bytes(), o.given, c.Args[o.operandIndex])
}
