package admin

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
)

// As in Redis, DEBUG has no subcommands in the table: ACL rules treat its second
// word as a first argument.
func (s *Service) debugCommands() []engine.Command {
	flagsFor := func(args [][]byte) command.Flags {
		switch {
		case resp.Is(args[1], "populate"):
			return adminFlags&^loadingOK | command.Write | command.DenyOOM
		case resp.Is(args[1], "sleep"), resp.Is(args[1], "help"):
			return adminFlags
		}
		return adminFlags &^ loadingOK
	}
	return []engine.Command{
		{Name: "debug", Arity: -2, Flags: adminFlags, FlagsFor: flagsFor, Run: s.debug,
			Since: "1.0.0", Summary: "Helps to test the server. It is off unless enable-debug-command is set."},
	}
}

func (s *Service) debug(c *engine.Call) error {
	if c.Context != engine.Replayed && !c.Config().EnableDebugCommand.Allows(c.Client.Local) {
		return command.Error(`ERR DEBUG command not allowed. If the enable-debug-command option is set to "local", you can run ` +
			`it from a local connection, otherwise you need to set this option in the configuration file, and then restart the server.`)
	}
	switch n := len(c.Args); {
	case c.Is(1, "help") && n == 2:
		return c.Help("DEBUG",
			"DIGEST", "    Returns a hash of all the data, equal on two Redstart servers that hold the same.",
			"OBJECT <key>", "    Describes how a key is stored.",
			"POPULATE <count> [<prefix>] [<size>]", "    Creates the string keys <prefix>:0 and on that do not exist.",
			"RELOAD", "    Saves a snapshot, empties the server and loads the snapshot.",
			"SLEEP <seconds>", "    Blocks the server for that duration.")
	case c.Is(1, "sleep") && n == 3:
		seconds, _ := resp.ParseFloat(c.Args[2])
		time.Sleep(time.Duration(min(seconds, math.MaxInt32) * float64(time.Second)))
		return replyOK(c)
	case c.Is(1, "object") && n == 3:
		return debugObject(c)
	case c.Is(1, "populate") && n >= 3 && n <= 5:
		return debugPopulate(c)
	case c.Is(1, "digest") && n == 2:
		c.DependOnAll()
		c.Reply.Status(fmt.Sprintf("%040x", snapshot.Digest(c.Engine.Keys, c.Now())))
		return nil
	case c.Is(1, "reload") && n == 2:
		if err := s.options.Reload(); err != nil {
			return err
		}
		return replyOK(c)
	}
	return c.ErrSubcommand()
}

func debugObject(c *engine.Call) error {
	const envelope = 11 // what DUMP adds to a value: its type, a version and a checksum
	k := c.Key(2, engine.Peeking)
	if !k.Exists() {
		return command.ErrNoSuchKey
	}
	// A record has no stable address.
	c.Reply.Status(fmt.Sprintf("Value at:0x0 refcount:1 encoding:%s serializedlength:%d lru:%d lru_seconds_idle:%d",
		k.Type().Encoding(k), len(snapshot.Dump(k))-envelope, lruClock(c.Now()/1000-k.Idle()), k.Idle()))
	return nil
}

// lruClock returns a Unix time as Redis's 24-bit clock shows it.
func lruClock(seconds int64) int64 { return seconds & (1<<24 - 1) }

// debugPopulate stops at maxmemory, and journals the count that it reached.
func debugPopulate(c *engine.Call) error {
	count, err := c.IntIn(2, 0, math.MaxInt64, command.ErrNotPositive)
	if err != nil {
		return err
	}
	prefix, size, replayed := []byte("key"), int64(0), c.Context == engine.Replayed
	if len(c.Args) > 3 {
		prefix = bytes.Clone(c.Args[3])
	}
	if len(c.Args) > 4 {
		if size, err = c.IntIn(4, 0, math.MaxInt64, command.ErrNotPositive); err != nil {
			return err
		}
		if size > c.Config().ProtoMaxBulkLen && !replayed {
			return command.Error("ERR string exceeds maximum allowed size (proto-max-bulk-len)")
		}
	}
	limit, done := c.Config().MaxMemory, int64(0)
	for ; done < count && (replayed || limit == 0 || c.Engine.Memory.Fixed()+c.Engine.Memory.Used() <= limit); done++ {
		k := c.Open(c.DB(), fmt.Appendf(nil, "%s:%d", prefix, done), engine.Writing)
		if !k.Exists() {
			value := fmt.Appendf(nil, "value:%d", done)
			if size > 0 {
				value = append(value, make([]byte, size)...)[:size]
			}
			k.SetString(value, 0)
		}
		c.Release(k)
	}
	c.EffectOf("debug", []byte("populate"), strconv.AppendInt(nil, done, 10), prefix, strconv.AppendInt(nil, size, 10))
	c.DependOnAll()
	if done < count {
		return command.ErrOutOfMemory
	}
	return replyOK(c)
}
