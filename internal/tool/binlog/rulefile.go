package binlog

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

const (
	maxFileSize = 1 << 20
	maxRules    = 1000
)

// Load reads a rule file, and the passwords and certificates that it names.
func Load(path string) (*Config, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // it was only read
	text, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s is over 1 MB, the limit for a rule file", path)
	}
	return parse(path, text)
}

func parse(path string, text []byte) (*Config, error) {
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s is empty: it needs a source, a target and rules", path)
	}
	if err == nil {
		err = decoder.Decode(&second)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: %w (indent with spaces, and put quotes around a value that has a brace, a # or a colon)", path, err)
	}
	p := &parser{c: &Config{path: path}}
	if err == nil && second.Content[0].ShortTag() != "!!null" {
		return nil, p.c.errorAt(second.Line, "a second document begins here: remove the ---")
	}
	p.parseFile(document.Content[0])
	if p.err != nil {
		return nil, p.err
	}
	return p.c, nil
}

// A parser keeps the first error, so that its steps need not each check.
type parser struct {
	c   *Config
	err error
}

func (p *parser) fail(n *yaml.Node, format string, args ...any) {
	if p.err == nil {
		p.err = p.c.errorAt(n.Line, format, args...)
	}
}

// decodeFields decodes a mapping into the variables that its keys name, and returns the
// nodes of those that it has. No error quotes a value, which could be a password.
func (p *parser) decodeFields(n *yaml.Node, description string, into map[string]any, required ...string) map[string]*yaml.Node {
	found, known := map[string]*yaml.Node{}, strings.Join(slices.Sorted(maps.Keys(into)), ", ")
	if n = cmp.Or(n.Alias, n); n.Kind != yaml.MappingNode {
		p.fail(n, "%s must be lines of the form `name: value`, from: %s", description, known)
		return found
	}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := pair[0], cmp.Or(pair[1].Alias, pair[1])
		variable, ok := into[key.Value]
		switch {
		case !ok:
			name, _, _ := strings.Cut(key.Value, ":")
			p.fail(key, "%s has no setting %q: use one of %s", description, name, known)
		case found[key.Value] != nil:
			p.fail(key, "%s is given twice: remove one", key.Value)
		case value.ShortTag() == "!!null":
			p.fail(key, "%s has no value: give it one, or remove it", key.Value)
		case variable != nil && value.Decode(variable) != nil:
			p.fail(key, "%s must be %s", key.Value, describeType(variable))
		}
		found[key.Value] = value
	}
	for _, name := range required {
		if found[name] == nil {
			p.fail(n, "%s has no %s: add it", description, name)
		}
	}
	return found
}

func describeType(variable any) string {
	switch variable.(type) {
	case *bool:
		return "true or false"
	case *int, *float64:
		return "a number"
	case *time.Duration:
		return "a time with its unit, such as 30s or 12h"
	case *[]string:
		return "a list, such as [id, name]"
	}
	return "text: put it in quotes"
}

var plainName = regexp.MustCompile(`^[\w.-]{1,64}$`)

func (p *parser) parseFile(n *yaml.Node) {
	c, ifPurged := p.c, "stop"
	c.name, c.lease = "default", 5*time.Second
	nodes := p.decodeFields(n, "the file", map[string]any{
		"name": &c.name, "source": nil, "target": nil, "rules": nil, "metrics": &c.Metrics, "lease": &c.lease, "if_purged": &ifPurged,
	}, "source", "target", "rules")
	switch _, _, err := net.SplitHostPort(c.Metrics); {
	case p.err != nil:
		return
	case !plainName.MatchString(c.name):
		p.fail(nodes["name"], "name may have only letters, digits, dots, dashes and underscores, up to 64")
	case c.lease < time.Second:
		p.fail(nodes["lease"], "lease must be at least 1s")
	case ifPurged != "stop" && ifPurged != "reset":
		p.fail(nodes["if_purged"], "if_purged must be stop or reset")
	case c.Metrics != "" && err != nil:
		p.fail(nodes["metrics"], "metrics must be an address, such as 127.0.0.1:9121")
	case nodes["rules"].Kind != yaml.SequenceNode || len(nodes["rules"].Content) == 0 || len(nodes["rules"].Content) > maxRules:
		p.fail(nodes["rules"], "rules must be a list of 1 to %d, each beginning with `- table: NAME`", maxRules)
	}
	c.resetIfLost = ifPurged == "reset"
	c.source = p.parseEndpoint(nodes["source"], "source", map[string]any{}, "mysql", "mysqls")
	c.target = p.parseEndpoint(nodes["target"], "target", map[string]any{"prefix": &c.prefix}, "redis", "rediss", "unix")
	if strings.ContainsAny(c.prefix, "{}") {
		p.fail(nodes["target"], "the prefix has a brace, which would put every key in one cluster slot: remove it")
	}
	for _, item := range nodes["rules"].Content {
		if p.err == nil {
			p.parseRule(item)
		}
	}
}

// parseEndpoint reads a server's settings. The second scheme is the one with TLS.
func (p *parser) parseEndpoint(n *yaml.Node, description string, into map[string]any, schemes ...string) (e endpoint) {
	var address, variable, parseFile, ca, cert, key string
	maps.Copy(into, map[string]any{"url": &address, "password_env": &variable, "password_file": &parseFile, "tls_ca": &ca, "tls_cert": &cert, "tls_key": &key})
	nodes := p.decodeFields(n, description, into, "url")
	u, err := url.Parse(address)
	if p.err != nil {
		return e
	}
	if err != nil || !slices.Contains(schemes, u.Scheme) || u.Hostname() == "" && u.Scheme != "unix" || u.Fragment != "" ||
		strings.Contains(u.Path+u.RawQuery, "@") && u.User == nil || description == "source" && (u.RawQuery != "" || u.User == nil) {
		p.fail(nodes["url"], "the url must look like %s://user:password@host:port, or %s:// for TLS; in a password, write punctuation as %%XX or use password_env", schemes[0], schemes[1])
		return e
	}
	read := func(setting, path string) []byte {
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(p.c.path), path)
		}
		data, err := os.ReadFile(path)
		if err != nil {
			p.fail(cmp.Or(nodes[setting], n), "%s: %v", setting, err)
		}
		return data
	}
	switch _, inURL := u.User.Password(); {
	case inURL && variable+parseFile != "", variable != "" && parseFile != "":
		p.fail(n, "the %s has two passwords: keep one of the url's, password_env and password_file", description)
	case variable != "" && os.Getenv(variable) == "":
		p.fail(nodes["password_env"], "the environment variable that password_env names is not set: set it to the password")
	case variable != "":
		u.User = url.UserPassword(u.User.Username(), os.Getenv(variable))
	case parseFile != "":
		u.User = url.UserPassword(u.User.Username(), strings.TrimRight(string(read("password_file", parseFile)), "\r\n"))
	}
	e.url = u
	if u.Scheme != schemes[1] {
		if ca+cert+key != "" {
			p.fail(nodes["url"], "the %s has TLS settings, but its url is not for TLS: begin it with %s://", description, schemes[1])
		}
		return e
	}
	e.tls = &tls.Config{MinVersion: tls.VersionTLS12}
	if description == "source" {
		e.tls.ServerName = u.Hostname() // a target has many nodes, each checked by its own name
	}
	if ca != "" {
		if e.tls.RootCAs = x509.NewCertPool(); !e.tls.RootCAs.AppendCertsFromPEM(read("tls_ca", ca)) {
			p.fail(nodes["tls_ca"], "tls_ca holds no certificate: name a PEM file")
		}
	}
	if (cert == "") != (key == "") {
		p.fail(n, "tls_cert and tls_key go together: give both")
	} else if cert != "" {
		pair, err := tls.X509KeyPair(read("tls_cert", cert), read("tls_key", key))
		e.tls.Certificates = []tls.Certificate{pair}
		if err != nil {
			p.fail(nodes["tls_cert"], "tls_cert and tls_key: %v", err)
		}
	}
	return e
}

// settingsOf lists the actions that each optional setting of a rule is for.
var settingsOf = map[string][]string{
	"cache": {invalidate}, "filter": {invalidate}, "columns": {asJSON, asHash, toStream},
	"ttl": {asJSON, asHash}, "warm": {asJSON, asHash}, "maxlen": {toStream},
}

func (p *parser) parseRule(n *yaml.Node) {
	r := &rule{index: len(p.c.rules), line: n.Line, action: invalidate}
	var table, key string
	nodes := p.decodeFields(n, "a rule", map[string]any{
		"table": &table, "key": &key, "action": &r.action, "cache": &r.cache, "filter": nil,
		"columns": &r.columns, "ttl": &r.ttl, "warm": &r.warm, "maxlen": &r.maxLen,
	}, "table", "key")
	if p.err != nil {
		return
	}
	if !slices.Contains([]string{invalidate, asJSON, asHash, toStream}, r.action) {
		p.fail(nodes["action"], "there is no action %q: use invalidate, json, hash or stream", r.action)
	}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		if actions := settingsOf[name]; actions != nil && !slices.Contains(actions, r.action) {
			p.fail(nodes[name], "%s is only for the action %s: remove it, or set the action", name, strings.Join(actions, " or "))
		}
	}
	r.table = tableName{strings.TrimPrefix(p.c.source.url.Path, "/"), table}
	if database, name, qualified := strings.Cut(table, "."); qualified {
		r.table = tableName{database, name}
	}
	var err error
	switch r.key, err = parseTemplate(key); {
	case err != nil:
		p.fail(nodes["key"], "the key %q: %v", key, err)
	case r.table.database == "" || r.table.table == "":
		p.fail(nodes["table"], "the table %q has no database: write DATABASE.TABLE, or end the source's url with /DATABASE", table)
	case len(r.key.columns) == 0 && (key == "" || strings.ContainsAny(key, "${<")):
		p.fail(nodes["key"], "the key %q names no column: write one as ${column}", key)
	case r.cache == "" && r.key.literals[0] == "":
		p.fail(nodes["key"], "the key %q must begin with text of its own, such as %q, or a TRUNCATE would delete other keys; for a kit/cache, add `cache: NAME`", key, table+":"+key)
	case r.cache == "" && strings.HasPrefix(key, stateKind+":"):
		p.fail(nodes["key"], "keys that begin with %s: are the sync's own: choose another", stateKind)
	case nodes["cache"] != nil && (r.cache == "" || strings.ContainsAny(r.cache, ":{}")):
		p.fail(nodes["cache"], "cache must be the name given to cache.New, which has no colon or brace")
	case nodes["ttl"] != nil && r.ttl < time.Millisecond:
		p.fail(nodes["ttl"], "ttl must be at least 1ms: for no expiry, remove it")
	case nodes["maxlen"] != nil && r.maxLen < 1:
		p.fail(nodes["maxlen"], "maxlen must be positive: for no limit, remove it")
	case nodes["columns"] != nil && len(r.columns) == 0:
		p.fail(nodes["columns"], "columns is empty: for all columns, remove it")
	case nodes["filter"] != nil && r.cache == "":
		p.fail(nodes["filter"], "a filter belongs to a cache: add `cache: NAME`")
	case nodes["filter"] != nil:
		r.filter = &filterSpec{}
		p.decodeFields(nodes["filter"], "a filter", map[string]any{
			"name": &r.filter.name, "capacity": &r.filter.capacity, "false_positives": &r.filter.falsePositives,
		}, "name", "capacity", "false_positives")
	}
	for _, other := range p.c.rules {
		shareable := r.action == other.action && (r.action == invalidate || r.action == toStream && r.table != other.table)
		if p.err == nil && r.cache+other.cache == "" && !shareable && r.key.overlaps(other.key) {
			p.fail(nodes["key"], "the key %q could be the same as that of the rule on line %d: begin one of them differently", key, other.line)
		}
	}
	p.c.rules = append(p.c.rules, r)
}
