package generic

import (
	"slices"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/glob"
	"github.com/redstart-db/redstart/internal/pubsub"
)

func addPubSubCommands(m *engine.Module) {
	const (
		inspectFlags     = command.PubSub | command.AnyState
		publishFlags     = inspectFlags | command.Fast | command.MayWrite
		unsubscribeFlags = inspectFlags | command.NoScript | command.Subscribed
		subscribeFlags   = unsubscribeFlags | command.DenyOOM
	)
	shards := command.KeyRange(1, -1, 1, command.NotKey)
	m.AddCommands("pubsub", []engine.Command{
		{Name: "subscribe", Arity: -2, Flags: subscribeFlags, Run: subscribe(pubsub.Channels),
			Since: "2.0.0", Summary: "Subscribes to channels."},
		{Name: "psubscribe", Arity: -2, Flags: subscribeFlags, Run: subscribe(pubsub.Patterns),
			Since: "2.0.0", Summary: "Subscribes to the channels that match patterns."},
		{Name: "ssubscribe", Arity: -2, Flags: subscribeFlags, Keys: shards, Run: subscribe(pubsub.Shards),
			Since: "7.0.0", Summary: "Subscribes to shard channels."},
		{Name: "unsubscribe", Arity: -1, Flags: unsubscribeFlags, Run: unsubscribe(pubsub.Channels),
			Since: "2.0.0", Summary: "Unsubscribes from some channels, or from all."},
		{Name: "punsubscribe", Arity: -1, Flags: unsubscribeFlags, Run: unsubscribe(pubsub.Patterns),
			Since: "2.0.0", Summary: "Unsubscribes from some patterns, or from all."},
		{Name: "sunsubscribe", Arity: -1, Flags: unsubscribeFlags, Keys: shards, Run: unsubscribe(pubsub.Shards),
			Since: "7.0.0", Summary: "Unsubscribes from some shard channels, or from all."},
		{Name: "publish", Arity: 3, Flags: publishFlags, Run: publish(pubsub.Channels),
			Since: "2.0.0", Summary: "Sends a message to a channel."},
		{Name: "spublish", Arity: 3, Flags: publishFlags, Keys: command.KeyAt(1, command.NotKey), Run: publish(pubsub.Shards),
			Since: "7.0.0", Summary: "Sends a message to a shard channel."},
		{Name: "pubsub", Arity: -2, Since: "2.8.0", Summary: "Inspects subscriptions."},
		{Name: "pubsub|channels", Arity: -2, Flags: inspectFlags, Run: listChannels(pubsub.Channels),
			Since: "2.8.0", Summary: "Lists the channels that have subscribers."},
		{Name: "pubsub|shardchannels", Arity: -2, Flags: inspectFlags, Run: listChannels(pubsub.Shards),
			Since: "7.0.0", Summary: "Lists the shard channels that have subscribers."},
		{Name: "pubsub|numsub", Arity: -2, Flags: inspectFlags, Run: countSubscribers(pubsub.Channels),
			Since: "2.8.0", Summary: "Counts the subscribers of channels."},
		{Name: "pubsub|shardnumsub", Arity: -2, Flags: inspectFlags, Run: countSubscribers(pubsub.Shards),
			Since: "7.0.0", Summary: "Counts the subscribers of shard channels."},
		{Name: "pubsub|numpat", Arity: 2, Flags: inspectFlags, Run: countPatterns,
			Since: "2.8.0", Summary: "Counts the patterns that have subscribers."},
		{Name: "pubsub|help", Arity: 2, Flags: command.AnyState, Run: pubsubHelp,
			Since: "6.2.0", Summary: "Describes the subcommands."},
	})
}

// subscriptionCount returns the number that confirmations carry.
func subscriptionCount(cl *engine.Client, space pubsub.Space) int {
	if space == pubsub.Shards {
		return cl.Subscriptions.Count(space)
	}
	return cl.Subscriptions.Count(pubsub.Channels) + cl.Subscriptions.Count(pubsub.Patterns)
}

func confirmSubscription(c *engine.Call, space pubsub.Space, name string) {
	c.Reply.Push(3)
	c.Reply.String(c.Command.Name)
	c.Reply.String(name)
	c.Reply.Int(subscriptionCount(c.Client, space))
}

func subscribe(space pubsub.Space) func(*engine.Call) error {
	return func(c *engine.Call) error {
		if space == pubsub.Shards && !c.CanBlock() {
			return command.Error("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client")
		}
		for _, arg := range c.Args[1:] {
			name := string(arg)
			c.Client.Subscribe(space, name)
			confirmSubscription(c, space, name)
		}
		return nil
	}
}

func unsubscribe(space pubsub.Space) func(*engine.Call) error {
	return func(c *engine.Call) error {
		var names []string
		for _, arg := range c.Args[1:] {
			names = append(names, string(arg))
		}
		if names == nil {
			names = c.Client.Subscriptions.Names(space)
		}
		for _, name := range names {
			c.Client.Unsubscribe(space, name)
			confirmSubscription(c, space, name)
		}
		if len(names) == 0 {
			c.Reply.Push(3)
			c.Reply.String(c.Command.Name)
			c.Reply.Null()
			c.Reply.Int(subscriptionCount(c.Client, space))
		}
		return nil
	}
}

func publish(space pubsub.Space) func(*engine.Call) error {
	return func(c *engine.Call) error {
		c.Reply.Int(c.Engine.Publish(space, c.Args[1], c.Args[2]))
		return nil
	}
}

func listChannels(space pubsub.Space) func(*engine.Call) error {
	return func(c *engine.Call) error {
		if len(c.Args) > 3 {
			return c.ErrSubcommand()
		}
		var names []string
		for name := range c.Engine.Hub.Names(space) {
			if len(c.Args) == 2 || glob.Match(c.Args[2], name) {
				names = append(names, name)
			}
		}
		slices.Sort(names)
		c.Reply.Strings(names...)
		return nil
	}
}

func countSubscribers(space pubsub.Space) func(*engine.Call) error {
	return func(c *engine.Call) error {
		c.Reply.Array(2 * len(c.Args[2:]))
		for _, name := range c.Args[2:] {
			c.Reply.Bulk(name)
			c.Reply.Int(len(c.Engine.Hub.Subscribers(space, name)))
		}
		return nil
	}
}

func countPatterns(c *engine.Call) error {
	c.Reply.Int(c.Engine.Hub.Count(pubsub.Patterns))
	return nil
}

func pubsubHelp(c *engine.Call) error {
	return c.Help("PUBSUB",
		"CHANNELS [<pattern>]", "    List the channels that have subscribers.",
		"NUMPAT", "    Count the patterns that have subscribers.",
		"NUMSUB [<channel> ...]", "    Count each channel's subscribers, excluding pattern subscriptions.",
		"SHARDCHANNELS [<pattern>]", "    List the shard channels that have subscribers.",
		"SHARDNUMSUB [<shardchannel> ...]", "    Count each shard channel's subscribers.")
}
