package config

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// CheckAddress refuses what is not a host and a port.
func CheckAddress(addr string) error {
	host, text, err := net.SplitHostPort(addr)
	if number, _ := strconv.ParseUint(text, 10, 17); err != nil || host == "" || number == 0 || number > 65535 || !isWord(host) {
		return valueError(fmt.Sprintf("%q is not of the form host:port", addr))
	}
	return nil
}

func isWord(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r == ',' || unicode.IsSpace(r) || unicode.IsControl(r) })
}

// word is text that goes into replies whose parts are separated by spaces or commas.
var word = text.withCheck(func(s string) (string, error) {
	if !isWord(s) {
		return "", valueError("argument must have no spaces or commas")
	}
	return s, nil
})

// Grouped reports whether the server is a member of a group, as a node of a cluster is.
func (c *Config) Grouped() bool { return len(c.Group) > 0 || c.ClusterEnabled }

var members = valueType[[]string]{
	words: true,
	parse: func(s string) (list []string, err error) {
		for addr := range strings.FieldsSeq(strings.ReplaceAll(s, ",", " ")) {
			if err := CheckAddress(addr); err != nil {
				return nil, err
			}
			if slices.Contains(list, addr) {
				return nil, valueError(addr + " is listed twice")
			}
			list = append(list, addr)
		}
		return list, nil
	},
	format: func(list []string) string { return strings.Join(list, ",") },
}

var groupSettings = section{"Groups", []*setting{
	field("group", "", members, func(c *Config) *[]string { return &c.Group },
		"The client addresses of the group's members, this one included, separated by commas. It matters until the node has joined.").with(immutable),
	field("group-name", "mymaster", word, func(c *Config) *string { return &c.GroupName },
		"The name that Sentinel clients ask for. All members must have the same.").with(immutable),
	field("group-election-timeout", "500", integer[int](100, 60000), func(c *Config) *int { return &c.GroupElectionTimeout },
		"Milliseconds. Followers elect a new primary after one to two times this without a heartbeat.").with(immutable),
	field("group-stall-timeout", "10000", integer[int](500, 3600000), func(c *Config) *int { return &c.GroupStallTimeout },
		"Milliseconds that one command may block a primary, or one write wait for a majority, before the primary steps down.").with(immutable),
	field("sentinel-port", "0", port, func(c *Config) *int { return &c.SentinelPort },
		"Port on which to answer as a Sentinel for the group. 0 turns it off.").with(immutable),
	field("sentinel-announce-ip", "", word, func(c *Config) *string { return &c.SentinelAnnounceIP },
		"Host that clients are given for this Sentinel. Empty is the one given for the node.").with(immutable),
	field("sentinel-announce-port", "0", port, func(c *Config) *int { return &c.SentinelAnnouncePort },
		"Port that clients are given for this Sentinel. 0 is `sentinel-port`.").with(immutable),
}}
