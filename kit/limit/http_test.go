package limit_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/kit/limit"
	"github.com/redstart-db/redstart/test/kittest"
)

func TestBehindAProxyOnlyTheAddressThatItAddedCounts(t *testing.T) {
	for lines, expected := range map[string]string{
		"":                            "192.0.2.9",
		"192.0.2.1":                   "192.0.2.1",
		"192.0.2.1, 192.0.2.2":        "192.0.2.2",
		"192.0.2.1\n::ffff:192.0.2.3": "192.0.2.3",
		"192.0.2.1, unknown":          "192.0.2.9",
		"2001:db8::1":                 "2001:db8::/64",
	} {
		r := &http.Request{RemoteAddr: "192.0.2.9:1", Header: http.Header{"X-Forwarded-For": strings.Split(lines, "\n")}}
		kittest.Equal(t, limit.ProxiedIP("X-Forwarded-For")(r), expected)
	}
}
