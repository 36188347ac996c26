package config

import (
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/redstart-db/redstart/internal/network/resp"
)

// valueError says why a value was rejected, with Redis's message if there is one.
type valueError string

func (r valueError) Error() string { return string(r) }

// valueType is the syntax of a value.
type valueType[T any] struct {
	parse  func(string) (T, error)
	format func(T) string
	// words marks a value that a file gives as several arguments. They reach
	// parse joined by spaces, as they come from CONFIG SET.
	words bool
}

const (
	maxInt32 = math.MaxInt32
	maxInt64 = math.MaxInt64
)

func identity[T ~string](s T) string { return string(s) }

var text = valueType[string]{parse: func(s string) (string, error) { return s, nil }, format: identity[string]}

var fileName = valueType[string]{
	parse: func(s string) (string, error) {
		if s != filepath.Base(s) || s == "." || s == ".." {
			return "", valueError("argument must be a name, not a path")
		}
		return s, nil
	},
	format: identity[string],
}

// optionalFileName is fileName, or empty for no file.
var optionalFileName = fileName.withAliases(map[string]string{"": ""})

var yesNo = valueType[bool]{
	parse: func(s string) (bool, error) {
		s = strings.ToLower(s)
		if s != "yes" && s != "no" {
			return false, valueError("argument must be 'yes' or 'no'")
		}
		return s == "yes", nil
	},
	format: func(b bool) string {
		if b {
			return "yes"
		}
		return "no"
	},
}

func oneOf[T ~string](choices ...string) valueType[T] {
	return valueType[T]{
		parse: func(s string) (T, error) {
			for _, choice := range choices {
				if strings.EqualFold(s, choice) {
					return T(choice), nil
				}
			}
			return "", valueError("argument(s) must be one of the following: " + strings.Join(choices, ", "))
		},
		format: identity[T],
	}
}

// listOf reads space-separated values of another type.
func listOf[T any](item valueType[T]) valueType[[]T] {
	return valueType[[]T]{
		words: true,
		parse: func(s string) ([]T, error) {
			var list []T
			for word := range strings.FieldsSeq(s) {
				v, err := item.parse(word)
				if err != nil {
					return nil, err
				}
				list = append(list, v)
			}
			return list, nil
		},
		format: func(list []T) string {
			words := make([]string, len(list))
			for i, v := range list {
				words[i] = item.format(v)
			}
			return strings.Join(words, " ")
		},
	}
}

// withCheck returns k with a further step after parsing, which may reject or normalize the value.
func (k valueType[T]) withCheck(step func(T) (T, error)) valueType[T] {
	parse := k.parse
	k.parse = func(s string) (T, error) {
		v, err := parse(s)
		if err != nil {
			return v, err
		}
		return step(v)
	}
	return k
}

// withAliases returns k with further spellings, in lower case, and their values.
// The error for a bad value stays that of k, which is Redis's.
func (k valueType[T]) withAliases(aliases map[string]T) valueType[T] {
	parse := k.parse
	k.parse = func(s string) (T, error) {
		if v, found := aliases[strings.ToLower(s)]; found {
			return v, nil
		}
		return parse(s)
	}
	return k
}

func inRange[T int | int64](read func(string) (int64, error), lo, hi int64) valueType[T] {
	return valueType[T]{
		parse: func(s string) (T, error) {
			n, err := read(s)
			if err == nil && (n < lo || n > hi) {
				err = fmt.Errorf("argument must be between %d and %d inclusive", lo, hi)
			}
			return T(n), err
		},
		format: func(n T) string { return strconv.FormatInt(int64(n), 10) },
	}
}

func integer[T int | int64](lo, hi int64) valueType[T] { return inRange[T](parseInteger, lo, hi) }

func size[T int | int64](lo int64) valueType[T] { return inRange[T](parseSize, lo, maxInt64) }

func parseInteger(s string) (int64, error) {
	n, ok := resp.ParseInt([]byte(s))
	if !ok {
		return 0, valueError("argument couldn't be parsed into an integer")
	}
	return n, nil
}

// parseDecimal also takes a plus sign and leading zeros, as Redis does for the
// numbers in a list.
func parseDecimal(s string) (int64, error) { return strconv.ParseInt(s, 10, 64) }

var sizeUnits = map[string]uint64{
	"": 1, "b": 1, "k": 1e3, "kb": 1 << 10, "m": 1e6, "mb": 1 << 20, "g": 1e9, "gb": 1 << 30,
}

// parseSize reads a number of bytes with an optional unit. A size too large
// for an int64 comes back negative, which no setting's range admits. As in
// Redis, a missing number is 0.
func parseSize(s string) (int64, error) {
	suffix := strings.TrimLeft(s, "0123456789")
	unit, known := sizeUnits[strings.ToLower(suffix)]
	n, err := strconv.ParseUint("0"+s[:len(s)-len(suffix)], 10, 64)
	if !known || err != nil {
		return 0, valueError("argument must be a memory value")
	}
	if n > maxInt64/unit {
		return -1, nil
	}
	return int64(n * unit), nil
}

// sizeOrPercent holds a percentage as its negative.
var sizeOrPercent = valueType[int64]{
	parse: func(s string) (int64, error) {
		digits, percent := strings.CutSuffix(s, "%")
		read := parseSize
		if percent {
			read = parseInteger
		}
		switch n, err := read(digits); {
		case err != nil || n < 0:
			return 0, valueError("argument must be a memory or percent value")
		case !percent:
			return n, nil
		case n > 100:
			return 0, valueError("percentage argument must be less or equal to 100")
		default:
			return -n, nil
		}
	},
	format: func(n int64) string {
		if n < 0 {
			return fmt.Sprintf("%d%%", -n)
		}
		return strconv.FormatInt(n, 10)
	},
}

var fileMode = valueType[fs.FileMode]{
	parse: func(s string) (fs.FileMode, error) {
		n, err := strconv.ParseUint("0"+s, 8, 9)
		if err != nil {
			return 0, valueError("argument must be an octal number between 0 and 777")
		}
		return fs.FileMode(n), nil
	},
	format: func(m fs.FileMode) string { return strconv.FormatUint(uint64(m), 8) },
}

var events = valueType[Events]{parse: ParseEvents, format: Events.String}

var percentile = valueType[float64]{
	parse: func(s string) (float64, error) {
		p, err := strconv.ParseFloat(s, 64)
		if err != nil || math.IsNaN(p) {
			return 0, valueError("Invalid latency-tracking-info-percentiles parameters")
		}
		if p < 0 || p > 100 {
			return 0, valueError("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]")
		}
		return p, nil
	},
	format: func(p float64) string { return strconv.FormatFloat(p, 'f', -1, 64) },
}

// shutdownOptions includes Valkey's safe and failover, which ask for what the
// primary of a group always does: transfer its leadership first.
var shutdownOptions = listOf(oneOf[string]("default", "save", "nosave", "now", "force").
	withAliases(map[string]string{"safe": "safe", "failover": "failover"})).withCheck(
	func(given []string) ([]string, error) {
		if slices.Contains(given, "save") && slices.Contains(given, "nosave") {
			return nil, valueError("shutdown options SAVE and NOSAVE can't be used simultaneously")
		}
		options := slices.DeleteFunc([]string{"save", "nosave", "now", "force", "safe", "failover"},
			func(option string) bool { return !slices.Contains(given, option) })
		if len(options) == 0 {
			options = append(options, "default")
		}
		return options, nil
	})

var saveRules = valueType[[]SaveRule]{
	words: true,
	parse: func(s string) ([]SaveRule, error) {
		const invalid = valueError("Invalid save parameters")
		numbers, err := listOf(inRange[int64](parseDecimal, 0, maxInt64)).parse(s)
		if err != nil || len(numbers)%2 != 0 {
			return nil, invalid
		}
		var rules []SaveRule
		for pair := range slices.Chunk(numbers, 2) {
			if pair[0] == 0 {
				return nil, invalid
			}
			rules = append(rules, SaveRule{Seconds: pair[0], Changes: pair[1]})
		}
		return rules, nil
	},
	format: func(rules []SaveRule) string {
		var words []string
		for _, rule := range rules {
			words = append(words, fmt.Sprint(rule.Seconds, rule.Changes))
		}
		return strings.Join(words, " ")
	},
}

// compression reads the algorithms of Valkey's rdbcompression as yes.
var compression = yesNo.withAliases(map[string]bool{"lzf": true, "lz4": true, "zstd": true})

var oomScores = listOf(inRange[int](parseDecimal, math.MinInt32, maxInt32)).withCheck(func(scores []int) ([]int, error) {
	if len(scores) != 3 {
		return nil, valueError("wrong number of arguments")
	}
	if slices.Min(scores) < -2000 || slices.Max(scores) > 2000 {
		return nil, valueError("Invalid oom-score-adj-values, elements must be between -2000 and 2000.")
	}
	return scores, nil
})

// setMaxBulkLen accepts Redis's whole range, although a string is shorter than 4 GB.
func setMaxBulkLen(c *Config, s string) error {
	n, err := size[int64](1 << 20).parse(s)
	if err == nil {
		c.ProtoMaxBulkLen = min(n, math.MaxUint32)
		c.excessBulkLen = n - c.ProtoMaxBulkLen
	}
	return err
}

func getMaxBulkLen(c *Config) string { return strconv.FormatInt(c.ProtoMaxBulkLen+c.excessBulkLen, 10) }

// setOutputLimits changes only the classes that s names.
func setOutputLimits(c *Config, s string) error {
	words := strings.Fields(s)
	if len(words) == 0 || len(words)%4 != 0 {
		return valueError("Wrong number of arguments in buffer limit configuration.")
	}
	limits := &c.OutputLimits
	classes := map[string]*OutputLimit{
		"normal": &limits.Normal, "replica": &limits.Replica, "slave": &limits.Replica, "pubsub": &limits.PubSub,
	}
	for group := range slices.Chunk(words, 4) {
		limit := classes[strings.ToLower(group[0])]
		if limit == nil {
			return valueError("Invalid client class specified in buffer limit configuration.")
		}
		hard, hardErr := size[int64](0).parse(group[1])
		soft, softErr := size[int64](0).parse(group[2])
		seconds, secondsErr := inRange[int](parseDecimal, 0, maxInt32).parse(group[3])
		if hardErr != nil || softErr != nil || secondsErr != nil {
			return valueError("Error in hard, soft or soft_seconds setting in buffer limit configuration.")
		}
		*limit = OutputLimit{Hard: hard, Soft: soft, SoftSeconds: seconds}
	}
	return nil
}

func getOutputLimits(c *Config) string {
	class := func(l OutputLimit) string { return fmt.Sprint(l.Hard, l.Soft, l.SoftSeconds) }
	limits := c.OutputLimits
	return "normal " + class(limits.Normal) + " slave " + class(limits.Replica) + " pubsub " + class(limits.PubSub)
}
