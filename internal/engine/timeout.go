package engine

import (
	"math"
	"time"

	"github.com/redstart-db/redstart/internal/engine/blocking"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
)

const errTimeoutRange command.Error = "ERR timeout is out of range"

// TimeoutSeconds parses argument i as a blocking command's timeout.
func (c *Call) TimeoutSeconds(i int) (time.Duration, error) {
	seconds, ok := resp.ParseFloat(c.Args[i])
	switch ms := math.Ceil(seconds * 1000); {
	case !ok:
		return 0, command.Error("ERR timeout is not a float or out of range")
	case ms >= math.MaxInt64:
		return 0, errTimeoutRange
	default:
		return c.timeout(int64(max(ms, -1)))
	}
}

// TimeoutMillis parses argument i as a timeout in whole milliseconds.
func (c *Call) TimeoutMillis(i int) (time.Duration, error) {
	ms, ok := resp.ParseInt(c.Args[i])
	if !ok {
		return 0, command.Error("ERR timeout is not an integer or out of range")
	}
	return c.timeout(ms)
}

func (c *Call) timeout(ms int64) (time.Duration, error) {
	switch {
	case ms < 0:
		return 0, command.Error("ERR timeout is negative")
	case ms <= int64(blocking.Never/time.Millisecond):
		return time.Duration(ms) * time.Millisecond, nil
	case ms > math.MaxInt64-c.Now():
		return 0, errTimeoutRange
	}
	return blocking.Never, nil
}
