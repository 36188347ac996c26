package probabilistic

import (
	"fmt"
	"strconv"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/network/resp"
)

const errorRateSettingName = "bf-error-rate"

// errorRateSetting keeps the spelling of the value, which CONFIG GET returns.
type errorRateSetting struct {
	value float64
	text  string
}

var (
	defaultErrorRate = config.NewSetting(errorRateSettingName, errorRateSetting{0.01, "0.01"},
		parseErrorRateSetting, func(s errorRateSetting) string { return s.text },
		"The false-positive rate of a Bloom filter that is created without one. At most 0.25.")
	defaultCapacity = newIntegerSetting("bf-initial-size", 100, 1, maxCapacity,
		"The capacity of a Bloom filter that is created without one.")
	defaultExpansion = newIntegerSetting("bf-expansion-factor", 2, 0, maxExpansion,
		"The expansion of a Bloom filter that is created without one. 0 makes every new filter non-scaling.")
)

func getDefaultOptions(c *engine.Call) bloomOptions {
	settings := c.Config()
	expansion := defaultExpansion.Get(settings)
	return bloomOptions{
		errorRate: defaultErrorRate.Get(settings).value, capacity: defaultCapacity.Get(settings),
		expansion: expansion, nonScaling: expansion == 0,
	}
}

// settingError is a reason of CONFIG SET, in the module's own wording.
type settingError struct{ name, validRange string }

func (e settingError) Error() string {
	if e.validRange == "" {
		return fmt.Sprintf("Invalid value for `%s`", e.name)
	}
	return fmt.Sprintf("Value for `%s` must be in the range %s", e.name, e.validRange)
}

func parseErrorRateSetting(text string) (s errorRateSetting, err error) {
	switch errorRate, ok := resp.ParseFloat([]byte(text)); {
	case !ok:
		return s, settingError{name: errorRateSettingName}
	case !isValidErrorRate(errorRate):
		return s, settingError{errorRateSettingName, errorRateRange}
	case errorRate > maxErrorRate:
		return errorRateSetting{maxErrorRate, fmt.Sprint(maxErrorRate)}, nil
	default:
		return errorRateSetting{errorRate, text}, nil
	}
}

func newIntegerSetting(name string, defaultValue, low, high int64, doc string) *config.Setting[int64] {
	parse := func(text string) (int64, error) {
		switch n, ok := resp.ParseInt([]byte(text)); {
		case !ok:
			return 0, settingError{name: name}
		case n < low || n > high:
			return 0, settingError{name, fmt.Sprintf("[%d, %d]", low, high)}
		default:
			return n, nil
		}
	}
	return config.NewSetting(name, defaultValue, parse, func(n int64) string { return strconv.FormatInt(n, 10) }, doc)
}
