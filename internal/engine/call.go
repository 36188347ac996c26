package engine

import (
	"bytes"
	"math"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/routing"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value"
)

// Call is one command being run. It, its arguments and the keys that it opens
// are valid only until the handler returns.
type Call struct {
	// Args begins with the command's name. Handlers must not change its bytes.
	Args    [][]byte
	Reply   *resp.Writer
	Client  *Client
	Command *Command
	Engine  *Engine
	Context Context

	executor  *Executor
	run       uint64 // Executor.runs when it began
	hash      uint64 // of the command's first key
	hint      *keyspace.Hint
	keySlot   routing.RequestSlot
	confined  bool // see Confine
	replyMark int
	replyFrom int // the Len of Reply at that mark
	rewritten bool
	blocked   bool

	measuredRun uint64 // equals run once CheckReplyAhead has measured the reply
}

// Context is where a command came from.
type Context uint8

// The contexts.
const (
	Direct Context = iota
	Retried
	InTransaction
	InScript
	Replayed
)

// DB returns the client's database.
func (c *Call) DB() *keyspace.DB { return c.Engine.Keys.DB(c.Client.DB) }

// Heap returns the memory that values live in.
func (c *Call) Heap() *value.Heap { return c.Engine.Keys.Heap }

// Config returns the settings.
func (c *Call) Config() *config.Config { return c.Engine.Keys.Heap.Config }

// Now returns the time in Unix milliseconds. It is constant during a command,
// a transaction or a script.
func (c *Call) Now() int64 { return c.Engine.Keys.Now() }

// Past reports whether an expiration time that a command sets has passed, so that
// it must delete instead. During a replay none has.
func (c *Call) Past(deadline int64) bool {
	return c.Engine.Keys.Expiry != keyspace.ExpiryOff && deadline <= c.Now()
}

// Use is how a command uses a key that it opens.
type Use uint8

// The uses, which may be combined.
const (
	// Touching counts as a use of the key, for eviction and OBJECT IDLETIME.
	Touching Use = 1 << iota
	// Counting counts a hit or a miss, and sends the keymiss event.
	Counting

	Peeking Use = 0
	Reading     = Touching | Counting
	Writing     = Touching
)

// Read opens the key that argument i names.
func (c *Call) Read(i int) *keyspace.Key { return c.Key(i, Reading) }

// Write opens the key that argument i names, for a command that may change it.
func (c *Call) Write(i int) *keyspace.Key { return c.Key(i, Writing) }

// ReadAs is Read, with ErrWrongType for a key of another kind.
func (c *Call) ReadAs(i int, kind value.Kind) (*keyspace.Key, error) {
	return expect(c.Key(i, Reading), kind)
}

// WriteAs is Write, with ErrWrongType for a key of another kind. A missing key
// is created, of that kind, when a value is first put in it.
func (c *Call) WriteAs(i int, kind value.Kind) (*keyspace.Key, error) {
	return expect(c.Key(i, Writing), kind)
}

func expect(k *keyspace.Key, kind value.Kind) (*keyspace.Key, error) {
	if !k.Expect(kind) {
		return nil, command.ErrWrongType
	}
	return k, nil
}

// Key opens the key that argument i names.
func (c *Call) Key(i int, use Use) *keyspace.Key {
	if i == c.Command.FirstKey {
		return c.open(c.DB(), c.Args[i], c.hash, c.hint, use)
	}
	if k := c.prefetchedKey(i); k != nil {
		return c.open(c.DB(), c.Args[i], k.hash, &k.hint, use)
	}
	return c.open(c.DB(), c.Args[i], c.hashOf(i), new(keyspace.Hint), use)
}

// hashOf returns the hash of the key that argument i names.
func (c *Call) hashOf(i int) uint64 {
	if c.keySlot.IsSingle() && c.Command.Layout == command.FixedKeys {
		return c.Engine.Keys.HashIn(c.keySlot.Number(), c.Args[i])
	}
	return c.Engine.Keys.Hash(c.Args[i])
}

// Open opens any key. The name must stay unchanged while the handle is in use.
func (c *Call) Open(db *keyspace.DB, name []byte, use Use) *keyspace.Key {
	return c.open(db, name, c.Engine.Keys.Hash(name), new(keyspace.Hint), use)
}

func (c *Call) open(db *keyspace.DB, name []byte, hash uint64, hint *keyspace.Hint, use Use) *keyspace.Key {
	e := c.Engine
	if c.executor.handleCount == len(c.executor.handles) {
		c.executor.handles = append(c.executor.handles, new(keyspace.Key))
	}
	k := c.executor.handles[c.executor.handleCount]
	c.executor.handleCount++
	db.OpenAt(k, name, hash, hint)
	if e.Effects.Enabled {
		// A replay hides nothing, so it must not find what a write has missed.
		if k.Hidden() && c.Command != nil && c.Command.Flags&command.Write != 0 {
			k.DropHidden()
		}
		c.Client.requiredIndex = max(c.Client.requiredIndex, e.Effects.LastChange(hash))
	}
	if use&Touching != 0 && !c.Client.NoTouch {
		k.Touch()
	}
	if use&Counting != 0 {
		if k.Exists() {
			e.Stats.Hits++
		} else {
			e.Stats.Misses++
			c.Notify(k, config.EventMiss, "keymiss")
		}
	}
	return k
}

// Release gives back the handle that was opened last. A command that opens keys
// in a loop calls it, so that it takes no memory per key.
func (c *Call) Release(k *keyspace.Key) {
	if x := c.executor; x.handles[x.handleCount-1] == k {
		x.handleCount--
	}
}

// Is reports whether argument i is the lower-case word, in any letter case.
func (c *Call) Is(i int, word string) bool { return resp.Is(c.Args[i], word) }

// Int parses argument i.
func (c *Call) Int(i int) (int64, error) {
	n, ok := resp.ParseInt(c.Args[i])
	if !ok {
		return 0, command.ErrNotInteger
	}
	return n, nil
}

// IntIn parses argument i, which must be from low to high. A custom error, if
// not empty, replaces both of the usual ones.
func (c *Call) IntIn(i int, low, high int64, custom command.Error) (int64, error) {
	n, err := c.Int(i)
	switch {
	case err == nil && low <= n && n <= high:
		return n, nil
	case custom != "":
		return 0, custom
	case err != nil:
		return 0, err
	}
	return 0, command.Errorf("ERR value is out of range, value must between %d and %d", low, high)
}

// Float parses argument i.
func (c *Call) Float(i int) (float64, error) {
	f, ok := resp.ParseFloat(c.Args[i])
	if !ok {
		return 0, command.ErrNotFloat
	}
	return f, nil
}

// DBAt returns the database whose number is argument i.
func (c *Call) DBAt(i int) (*keyspace.DB, error) {
	n, err := c.IntIn(i, math.MinInt32, math.MaxInt32, "")
	if err != nil {
		return nil, err
	}
	if n < 0 || int(n) >= c.Engine.Keys.Databases() {
		return nil, command.ErrDBRange
	}
	return c.Engine.Keys.DB(int(n)), nil
}

// ErrArity returns the command's reply to a wrong number of arguments.
func (c *Call) ErrArity() error { return command.ErrArity(c.Command.Name) }

// ErrSubcommand returns Redis's reply to a subcommand with surplus arguments.
func (c *Call) ErrSubcommand() error {
	return command.Errorf("ERR unknown subcommand or wrong number of arguments for '%.128s'. Try %s HELP.",
		c.Args[1], bytes.ToUpper(c.Args[0]))
}

// Help replies with a container's help: its usage, the given lines, and HELP.
func (c *Call) Help(name string, lines ...string) error {
	c.Reply.Array(len(lines) + 3)
	c.Reply.Status(name + " <subcommand> [<arg> [value] [opt] ...]. Subcommands are:")
	for _, line := range lines {
		c.Reply.Status(line)
	}
	c.Reply.Status("HELP")
	c.Reply.Status("    Print this help.")
	return nil
}
