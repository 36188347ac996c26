package acl

import (
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/glob"
)

// Request is a command to be checked.
type Request struct {
	Command int // ID of the command, or of the subcommand if it has one
	Args    [][]byte
	Keys    []Key
	// Args[FirstChannel:EndChannel] are channels, or with Patterns set,
	// patterns to subscribe to.
	FirstChannel, EndChannel int
	Patterns                 bool
}

// Key is one of a request's keys, by its index in Args.
type Key struct {
	Index  int
	Access Access
}

// Reason is why something was denied. A higher value is more specific.
type Reason uint8

// The reasons.
const (
	Allowed Reason = iota
	DeniedCommand
	DeniedKey
	DeniedChannel
	DeniedAuth
	DeniedCertificate
	reasonCount
)

// String returns the reason's name in ACL LOG.
func (r Reason) String() string {
	return [reasonCount]string{"", "command", "key", "channel", "auth", "tls-cert"}[r]
}

// Verdict is the result of a check. Index is the denied argument.
type Verdict struct {
	Reason Reason
	Index  int
}

// Check allows or denies req. If every selector denies it, the most specific verdict is returned.
func (u *User) Check(req *Request) Verdict {
	mostSpecific := Verdict{Reason: DeniedCommand}
	for i := range u.selectors {
		v := u.selectors[i].check(req)
		if v.Reason == Allowed {
			return v
		}
		if v.Reason > mostSpecific.Reason || (v.Reason == mostSpecific.Reason && v.Index > mostSpecific.Index) {
			mostSpecific = v
		}
	}
	return mostSpecific
}

// AllowsFast reports whether the user's root rules allow a command that names no
// channel, on the given key, or with nil on any keys at all. It is the fast path, which needs
// no Request; if it returns false, call Check.
func (u *User) AllowsFast(command int, key []byte, required Access) bool {
	if u.deleted {
		return false
	}
	root := &u.selectors[0]
	return root.allowed[command] && (root.allKeys || key != nil && root.hasKey(key, required))
}

// ReadsAnyKey reports whether the user may run the request and also read every
// key, as SORT's BY and GET patterns require.
func (u *User) ReadsAnyKey(req *Request) bool {
	readsAll := func(k keyPattern) bool { return k.pattern == "*" && k.access&ReadAccess != 0 }
	return slices.ContainsFunc(u.selectors, func(s Selector) bool {
		return (s.allKeys || slices.ContainsFunc(s.keys, readsAll)) && s.check(req).Reason == Allowed
	})
}

// CanRevealKey reports whether a command that names no key may reveal key to the user:
// whether one selector allows both the command and reading the key. With isPrefix
// that must hold for every key with that prefix.
func (u *User) CanRevealKey(command int, key string, isPrefix bool) bool {
	covers := func(k keyPattern) bool {
		return k.access&ReadAccess != 0 && k.isPrefix && strings.HasPrefix(key, k.pattern[:len(k.pattern)-1])
	}
	return slices.ContainsFunc(u.selectors, func(s Selector) bool {
		return s.allowed[command] &&
			(s.allKeys || slices.ContainsFunc(s.keys, covers) || !isPrefix && s.hasKey([]byte(key), ReadAccess))
	})
}

// AllowsChannel reports whether the user may stay subscribed to a channel or pattern.
func (u *User) AllowsChannel(channel []byte, pattern bool) bool {
	return slices.ContainsFunc(u.selectors, func(s Selector) bool {
		return s.allChannels || s.hasChannel(channel, pattern)
	})
}

func (s *Selector) check(req *Request) Verdict {
	if !s.allowed[req.Command] && !s.hasFirstArg(req) {
		return Verdict{Reason: DeniedCommand}
	}
	if !s.allKeys {
		for _, key := range req.Keys {
			if !s.hasKey(req.Args[key.Index], key.Access) {
				return Verdict{DeniedKey, key.Index}
			}
		}
	}
	if !s.allChannels {
		for i := req.FirstChannel; i < req.EndChannel; i++ {
			if !s.hasChannel(req.Args[i], req.Patterns) {
				return Verdict{DeniedChannel, i}
			}
		}
	}
	return Verdict{}
}

func (s *Selector) hasFirstArg(req *Request) bool {
	return len(req.Args) > 1 && slices.ContainsFunc(s.firstArgs[req.Command], func(arg string) bool {
		return len(arg) == len(req.Args[1]) && strings.EqualFold(arg, string(req.Args[1]))
	})
}

func (s *Selector) hasKey(key []byte, required Access) bool {
	for i := range s.keys {
		switch k := &s.keys[i]; {
		case k.access&required != required:
		case k.isPrefix:
			if n := len(k.pattern) - 1; len(key) >= n && string(key[:n]) == k.pattern[:n] {
				return true
			}
		case glob.Match(k.pattern, key):
			return true
		}
	}
	return false
}

// hasChannel compares a pattern literally: it does not test whether one glob is a subset of another.
func (s *Selector) hasChannel(channel []byte, pattern bool) bool {
	for _, granted := range s.channels {
		if (pattern && granted == string(channel)) || (!pattern && glob.Match(granted, channel)) {
			return true
		}
	}
	return false
}

// Object returns what a verdict denied: the command's name, a key or a channel.
func (r *Registry) Object(v Verdict, req *Request) string {
	if v.Reason == DeniedCommand {
		return r.catalog.commands[req.Command].Name
	}
	return string(req.Args[v.Index])
}

// Explain returns Redis's text for a denial, without "NOPERM ". Only the verbose
// form, which is for administrators, names a key or channel.
func Explain(u *User, reason Reason, object string, verbose bool) string {
	switch {
	case reason == DeniedCommand:
		return "User " + u.name + " has no permissions to run the '" + object + "' command"
	case verbose:
		return "User " + u.name + " has no permissions to access the '" + object + "' " + reason.String()
	default:
		return "No permissions to access a " + reason.String()
	}
}
