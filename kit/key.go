package kit

import (
	"strings"

	"github.com/redstart-db/redstart/kit/internal/hashtag"
)

var (
	escapeName   = strings.NewReplacer("%", "%25", "{", "%7B", "}", "%7D")
	unescapeName = strings.NewReplacer("%25", "%", "%7B", "{", "%7D", "}", "%", "")
	escapePart   = strings.NewReplacer("%", "%25", ":", "%3A")
)

// Key returns "<prefix><kind>:{<name>}:<part>:<part>". All keys of one name lie in
// one cluster slot, so a script may use them together. The name and the parts may
// be any text: they are escaped, so that different ones never share a key.
func (c *Client) Key(kind, name string, parts ...string) string {
	if name = escapeName.Replace(name); name == "" {
		name = "%" // an empty hash tag would be ignored
	}
	key := c.prefix + kind + ":{" + name + "}"
	for _, part := range parts {
		key += ":" + escapePart.Replace(part)
	}
	return key
}

// Name returns the name that Key made a key from.
func Name(key string) string {
	tag, _ := hashtag.Of(key)
	return unescapeName.Replace(tag)
}

// Prefix returns the text that begins every key.
func (c *Client) Prefix() string { return c.prefix }
