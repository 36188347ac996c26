package stats

import (
	"fmt"
	"slices"
	"time"
)

// SlowEntry is a command in the slow log.
type SlowEntry struct {
	ID       int64
	Time     time.Time
	Duration time.Duration
	Args     []string
	Addr     string
	Client   string
}

// SlowLog holds the latest slow commands. The zero value is empty.
type SlowLog struct {
	// Count, Total and Longest cover every command added, kept or not.
	Count          int64
	Total, Longest time.Duration

	entries []SlowEntry // oldest first
	nextID  int64
}

// Add gives e its ID and keeps it among at most maxLen entries.
func (l *SlowLog) Add(e SlowEntry, maxLen int) {
	l.Count, l.Total, l.Longest = l.Count+1, l.Total+e.Duration, max(l.Longest, e.Duration)
	e.ID = l.nextID
	l.nextID++
	l.entries = append(l.entries, e)
	l.Trim(maxLen)
}

// Trim drops all but the newest n entries.
func (l *SlowLog) Trim(n int) {
	extra := max(0, len(l.entries)-n)
	clear(l.entries[:extra])
	l.entries = l.entries[extra:]
}

// Len returns the number of entries.
func (l *SlowLog) Len() int { return len(l.entries) }

// Newest returns up to n entries, newest first.
func (l *SlowLog) Newest(n int) []SlowEntry {
	entries := slices.Clone(l.entries[len(l.entries)-min(n, len(l.entries)):])
	slices.Reverse(entries)
	return entries
}

// TruncateArgs copies a command for the slow log: at most maxArgs arguments of at
// most maxLen bytes, with a note of what was left out.
func TruncateArgs(args [][]byte, maxArgs, maxLen int) []string {
	kept := make([]string, min(len(args), maxArgs))
	for i := range kept {
		switch arg := args[i]; {
		case i == maxArgs-1 && len(args) > maxArgs:
			kept[i] = fmt.Sprintf("... (%d more arguments)", len(args)-i)
		case len(arg) > maxLen:
			kept[i] = fmt.Sprintf("%s... (%d more bytes)", arg[:maxLen], len(arg)-maxLen)
		default:
			kept[i] = string(arg)
		}
	}
	return kept
}
