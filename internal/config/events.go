package config

import (
	"strings"
)

// Events is a set of keyspace notification classes.
type Events uint32

// The classes, in the order of eventLetters.
const (
	EventGeneric          Events = 1 << iota // g
	EventString                              // $
	EventList                                // l
	EventSet                                 // s
	EventHash                                // h
	EventZSet                                // z
	EventExpired                             // x
	EventEvicted                             // e
	EventStream                              // t
	EventModule                              // d
	EventArray                               // a
	EventNew                                 // n
	EventOverwritten                         // o
	EventTypeChanged                         // c
	EventKeyspace                            // K
	EventKeyevent                            // E
	EventMiss                                // m
	EventSubkeyspace                         // S
	EventSubkeyevent                         // T
	EventSubkeyspaceItem                     // I
	EventSubkeyspaceEvent                    // V

	// EventAll is what the letter A stands for: g$lshzxetda.
	EventAll = EventNew - 1
)

const eventLetters = "g$lshzxetdanocKEmSTIV"

// ParseEvents reads the value of notify-keyspace-events.
func ParseEvents(letters string) (Events, error) {
	var e Events
	for _, letter := range letters {
		switch i := strings.IndexRune(eventLetters, letter); {
		case letter == 'A':
			e |= EventAll
		case i >= 0:
			e |= 1 << i
		default:
			return 0, valueError("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.")
		}
	}
	return e, nil
}

// String returns letters that ParseEvents reads back as e.
func (e Events) String() string {
	var letters []byte
	if e&EventAll == EventAll {
		letters = append(letters, 'A')
		e &^= EventAll
	}
	for i := range len(eventLetters) {
		if e&(1<<i) != 0 {
			letters = append(letters, eventLetters[i])
		}
	}
	return string(letters)
}
