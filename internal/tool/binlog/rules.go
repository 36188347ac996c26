package binlog

import (
	"crypto/tls"
	"fmt"
	"net/url"
	"time"

	"github.com/zeebo/xxh3"
)

// The actions of a rule.
const (
	invalidate = "invalidate"
	asJSON     = "json"
	asHash     = "hash"
	toStream   = "stream"
)

// A Config is a rule file that has been parsed and validated.
type Config struct {
	Metrics string // the address to serve them on, if any

	path, name, prefix string
	source, target     endpoint
	lease              time.Duration
	resetIfLost        bool
	rules              []*rule
}

// An endpoint is a server. Its URL holds the password, so only its Host is shown.
type endpoint struct {
	url *url.URL
	tls *tls.Config
}

type tableName struct{ database, table string }

func (n tableName) String() string { return n.database + "." + n.table }

type rule struct {
	index, line int
	table       tableName
	action      string
	key         *template
	cache       string
	filter      *filterSpec
	columns     []string // all if empty
	ttl         time.Duration
	maxLen      int
	warm        bool
}

type filterSpec struct {
	name           string
	capacity       int
	falsePositives float64
}

func (r *rule) writesRows() bool { return r.action == asJSON || r.action == asHash }

func (r *rule) String() string {
	s := fmt.Sprintf("%s: %s %q", r.table, r.action, r.key.source)
	add := func(set bool, format string, value any) {
		if set {
			s += fmt.Sprintf(format, value)
		}
	}
	add(r.cache != "", " cache=%q", r.cache)
	add(r.filter != nil, " filter=%v", r.filter)
	add(r.columns != nil, " columns=%q", r.columns)
	add(r.ttl != 0, " ttl=%v", r.ttl)
	add(r.maxLen != 0, " maxlen=%d", r.maxLen)
	add(r.warm, " warm=%v", r.warm)
	return s
}

// fingerprint identifies a rule across runs. It is stored in the position.
func (r *rule) fingerprint() string { return fmt.Sprintf("%016x", xxh3.HashString(r.String())) }

// String lists the rules as parsed, without any secret.
func (c *Config) String() string {
	s := fmt.Sprintf("sync %q from %s to %s, prefix %q\n", c.name, c.source.url.Host, c.target.url.Host, c.prefix)
	for _, r := range c.rules {
		s += r.String() + "\n"
	}
	return s
}

func (c *Config) errorAt(line int, format string, args ...any) error {
	return fatalError{fmt.Errorf("%s:%d: %w", c.path, line, fmt.Errorf(format, args...))}
}
