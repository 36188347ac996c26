// Package notify turns changes to keys into the messages of keyspace notifications.
package notify

import (
	"bytes"
	"strconv"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/value"
)

const subkeyEvents = config.EventSubkeyspace | config.EventSubkeyevent | config.EventSubkeyspaceItem | config.EventSubkeyspaceEvent

// Notifier publishes the events that notify-keyspace-events enables.
type Notifier struct {
	Events config.Events

	keys             *keyspace.Keyspace
	publish          func(channel, payload []byte)
	channel, payload []byte // scratch space
}

// New returns a Notifier with no events enabled. publish must copy what it keeps.
func New(keys *keyspace.Keyspace, publish func(channel, payload []byte)) Notifier {
	return Notifier{keys: keys, publish: publish, channel: make([]byte, 0, 512)}
}

// SubkeyEventsEnabled reports whether NotifySubkeys has any use for its fields.
func (n *Notifier) SubkeyEventsEnabled() bool { return n.Events&subkeyEvents != 0 }

func (n *Notifier) isEnabled(k *keyspace.Key, class config.Events) bool {
	return n.Events&class != 0 && !n.keys.Hides(k.Hash)
}

// Notify publishes an event of the given class. Keys of hidden slots have none.
func (n *Notifier) Notify(k *keyspace.Key, class config.Events, event string) {
	if !n.isEnabled(k, class) {
		return
	}
	if n.Events&config.EventKeyspace != 0 {
		n.payload = append(n.payload[:0], event...)
		n.publish(append(n.beginChannel("keyspace", k), k.Name...), n.payload)
	}
	if n.Events&config.EventKeyevent != 0 {
		n.publish(append(n.beginChannel("keyevent", k), event...), k.Name)
	}
}

// NotifyOverwritten publishes the events for a value of kind old that k has replaced.
func (n *Notifier) NotifyOverwritten(k *keyspace.Key, old value.Kind) {
	n.Notify(k, config.EventOverwritten, "overwritten")
	if k.Kind() != old {
		n.Notify(k, config.EventTypeChanged, "type_changed")
	}
}

// NotifySubkeys is Notify for an event that may concern fields of a value. It then
// publishes "del" if the key was deleted with its last element.
func (n *Notifier) NotifySubkeys(k *keyspace.Key, class config.Events, event string, fields [][]byte) {
	n.Notify(k, class, event)
	if len(fields) > 0 && n.isEnabled(k, class) && n.SubkeyEventsEnabled() {
		n.publishSubkeys(k, event, fields)
	}
	if k.Emptied() {
		n.Notify(k, config.EventGeneric, "del")
	}
}

func (n *Notifier) publishSubkeys(k *keyspace.Key, event string, fields [][]byte) {
	var list []byte
	for _, field := range fields {
		list = append(appendWithLength(list, field), ',')
	}
	list = list[:len(list)-1]
	if n.Events&config.EventSubkeyspace != 0 {
		n.publish(append(n.beginChannel("subkeyspace", k), k.Name...), append([]byte(event+"|"), list...))
	}
	if n.Events&config.EventSubkeyevent != 0 {
		payload := append(append(appendWithLength(nil, k.Name), '|'), list...)
		n.publish(append(n.beginChannel("subkeyevent", k), event...), payload)
	}
	// A line feed ends the key in these channels, so a key that has one gets none.
	if n.Events&config.EventSubkeyspaceItem != 0 && bytes.IndexByte(k.Name, '\n') < 0 {
		prefix := append(append(n.beginChannel("subkeyspaceitem", k), k.Name...), '\n')
		for _, field := range fields {
			n.publish(append(prefix, field...), []byte(event))
		}
	}
	if n.Events&config.EventSubkeyspaceEvent != 0 {
		channel := append(append(n.beginChannel("subkeyspaceevent", k), event...), '|')
		n.publish(append(channel, k.Name...), list)
	}
}

func appendWithLength(buf, name []byte) []byte {
	return append(append(strconv.AppendInt(buf, int64(len(name)), 10), ':'), name...)
}

// beginChannel returns the prefix of an event's channel, with capacity for the rest.
func (n *Notifier) beginChannel(kind string, k *keyspace.Key) []byte {
	b := append(append(append(n.channel[:0], "__"...), kind...), '@')
	return append(strconv.AppendInt(b, int64(k.DB().Index), 10), "__:"...)
}
