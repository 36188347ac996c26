package acl

import (
	"slices"
	"strings"
	"time"
)

const (
	// A denial equal to a recent one increments that entry's Count.
	mergeWindow      = time.Minute
	mergeSearchDepth = 10
	// maxLoggedText bounds a name in the log, since a denied client chose it.
	maxLoggedText = 4096
)

// Denial is what the log records.
type Denial struct {
	Reason   Reason
	Context  string // "toplevel", "multi" or "lua"
	Object   string
	Username string
}

// Entry is a denial and its repeats.
type Entry struct {
	Denial
	ID               int64
	Count            int64
	ClientInfo       string // of the latest repeat
	Created, Updated time.Time
}

// Log holds recent denials, and counts them all.
type Log struct {
	// Denied counts denials by Reason.
	Denied [reasonCount]int64

	entries []*Entry // oldest first
	nextID  int64
}

// Add records a denial, and keeps at most maxLen entries.
func (l *Log) Add(d Denial, clientInfo string, now time.Time, maxLen int) {
	l.Denied[d.Reason]++
	for _, text := range []*string{&d.Object, &d.Username} {
		if len(*text) > maxLoggedText {
			*text = strings.Clone((*text)[:maxLoggedText])
		}
	}
	e := l.removeSimilar(d, now)
	if e == nil {
		e = &Entry{Denial: d, ID: l.nextID, Created: now}
		l.nextID++
	}
	e.Count++
	e.ClientInfo, e.Updated = clientInfo, now
	l.entries = append(l.entries, e)
	l.Trim(maxLen)
}

func (l *Log) removeSimilar(d Denial, now time.Time) *Entry {
	for i := len(l.entries) - 1; i >= max(0, len(l.entries)-mergeSearchDepth); i-- {
		if e := l.entries[i]; e.Denial == d && now.Sub(e.Updated).Abs() <= mergeWindow {
			l.entries = slices.Delete(l.entries, i, i+1)
			return e
		}
	}
	return nil
}

// Trim drops all but the newest n entries.
func (l *Log) Trim(n int) {
	extra := max(0, len(l.entries)-n)
	clear(l.entries[:extra])
	l.entries = l.entries[extra:]
}

// Newest returns up to n entries, newest first.
func (l *Log) Newest(n int) []*Entry {
	entries := slices.Clone(l.entries[len(l.entries)-min(max(n, 0), len(l.entries)):])
	slices.Reverse(entries)
	return entries
}
