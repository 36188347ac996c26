package probabilistic

import (
	"cmp"
	"slices"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
)

const (
	maxCapacity  = 1 << 30
	maxExpansion = 32768
	// maxErrorRate replaces any higher error rate.
	maxErrorRate   = 0.25
	errorRateRange = "(0.000000, 1.000000)"
)

// bloomOptions say how to create a filter.
type bloomOptions struct {
	errorRate  float64
	capacity   int64
	expansion  int64
	nonScaling bool
	noCreate   bool
}

// planFilter returns the header of an empty filter.
func (o bloomOptions) planFilter() (bloomHeader, error) {
	header, errorRate := bloomHeader{flags: defaultFlags, expansion: uint32(o.expansion)}, min(o.errorRate, maxErrorRate)
	if o.nonScaling || o.expansion == 0 {
		header.flags |= flagNonScaling
	} else {
		errorRate /= 2 // The rates of all the sub-filters then add up to less than o.errorRate.
	}
	first, err := planSubfilter(uint64(o.capacity), errorRate, header.flags, 0)
	header.subfilters = []subfilter{first}
	return header, err
}

func isValidErrorRate(errorRate float64) bool { return 0 < errorRate && errorRate < 1 }

// parseReserveOptions parses key error_rate capacity [EXPANSION expansion] [NONSCALING].
// Like Redis, it ignores unknown words.
func parseReserveOptions(c *engine.Call) (o bloomOptions, err error) {
	const firstOption, maxArgCount = 4, 7
	if len(c.Args) > maxArgCount {
		return o, c.ErrArity()
	}
	o = getDefaultOptions(c)
	if o.errorRate, err = c.Float(2); err != nil {
		return o, command.Error("ERR bad error rate")
	}
	if !isValidErrorRate(o.errorRate) {
		return o, command.Error("ERR error rate must be in the range " + errorRateRange)
	}
	if o.capacity, err = c.Int(3); err != nil {
		return o, command.Error("ERR bad capacity")
	}
	if o.capacity < 1 || o.capacity > maxCapacity {
		return o, command.Errorf("ERR capacity must be in the range [1, %d]", maxCapacity)
	}
	findOption := func(name string) int {
		return slices.IndexFunc(c.Args[firstOption:], func(arg []byte) bool { return resp.Is(arg, name) })
	}
	o.nonScaling = o.nonScaling || findOption("nonscaling") >= 0
	index := findOption("expansion")
	if index < 0 {
		return o, nil
	}
	if firstOption+index+1 == len(c.Args) {
		return o, command.Error("ERR no expansion")
	}
	switch o.expansion, err = c.Int(firstOption + index + 1); {
	case err != nil:
		return o, command.Error("ERR bad expansion")
	case o.nonScaling && o.expansion != 0:
		return o, command.Error("Nonscaling filters cannot expand")
	case o.expansion < 0 || o.expansion > maxExpansion:
		return o, command.Errorf("ERR expansion must be in the range [0, %d]", maxExpansion)
	}
	return o, nil
}

// parseInsertOptions parses key [CAPACITY capacity] [ERROR error_rate] [EXPANSION expansion]
// [NOCREATE] [NONSCALING] ITEMS item... Like Redis, it checks only the letters that
// distinguish the options.
func parseInsertOptions(c *engine.Call) (o bloomOptions, items [][]byte, err error) {
	o = getDefaultOptions(c)
	for i := 2; i < len(c.Args) && err == nil; i++ {
		option := c.Args[i]
		hasLetter := func(index int, lower byte) bool { return index < len(option) && option[index]|0x20 == lower }
		switch isLast := i == len(c.Args)-1; {
		case isLast && (hasLetter(0, 'i') || hasLetter(0, 'c') || hasLetter(0, 'e')):
			err = c.ErrArity()
		case hasLetter(0, 'i'):
			return o, c.Args[i+1:], nil
		case hasLetter(0, 'c'):
			i++
			o.capacity, err = c.IntIn(i, 1, maxCapacity, "Bad capacity")
		case hasLetter(0, 'e') && hasLetter(1, 'r'):
			i++
			if o.errorRate, err = c.Float(i); err != nil || !isValidErrorRate(o.errorRate) {
				err = command.Error("Bad error rate")
			}
		case hasLetter(0, 'e'):
			i++
			o.expansion, err = c.IntIn(i, 0, maxExpansion, "Bad expansion")
		case hasLetter(0, 'n') && hasLetter(2, 'c'):
			o.noCreate = true
		case hasLetter(0, 'n'):
			o.nonScaling = true
		default:
			err = command.Error("Unknown argument received")
		}
	}
	return o, nil, cmp.Or(err, c.ErrArity())
}
