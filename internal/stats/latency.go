package stats

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// maxSpikes is how many spikes are kept of each event.
const maxSpikes = 160

// Spike is the longest delay of one kind within one second.
type Spike struct {
	Unix   int64
	Millis int64
}

// Event is the history of one kind of delay.
type Event struct {
	Name    string
	Spikes  []Spike // oldest first; never empty
	Longest int64   // of all time, in milliseconds
}

// Latency holds the delays that passed latency-monitor-threshold, by event.
// Event names come from the program, so their number is bounded.
type Latency map[string]*Event

// Add records a delay.
func (l Latency) Add(name string, now time.Time, d time.Duration) {
	e := l[name]
	if e == nil {
		e = &Event{Name: name}
		l[name] = e
	}
	spike := Spike{Unix: now.Unix(), Millis: d.Milliseconds()}
	e.Longest = max(e.Longest, spike.Millis)
	if last := len(e.Spikes) - 1; last >= 0 && e.Spikes[last].Unix == spike.Unix {
		e.Spikes[last].Millis = max(e.Spikes[last].Millis, spike.Millis)
		return
	}
	e.Spikes = append(e.Spikes[max(0, len(e.Spikes)+1-maxSpikes):], spike)
}

// Events returns every event, in order of name.
func (l Latency) Events() []*Event {
	return slices.SortedFunc(maps.Values(l), func(a, b *Event) int { return strings.Compare(a.Name, b.Name) })
}

// Range returns the shortest, mean and longest of the kept spikes.
func (e *Event) Range() (low, mean, high int64) {
	low = e.Spikes[0].Millis
	var sum int64
	for _, s := range e.Spikes {
		low, high, sum = min(low, s.Millis), max(high, s.Millis), sum+s.Millis
	}
	return low, sum / int64(len(e.Spikes)), high
}

// Graph draws the spikes as text, a bar for each, oldest first.
func (e *Event) Graph(now time.Time) string {
	const width = 56
	low, _, high := e.Range()
	var b strings.Builder
	fmt.Fprintf(&b, "%s - high %d ms, low %d ms (all time high %d ms)\n%s\n",
		e.Name, high, low, e.Longest, strings.Repeat("-", 80))
	for _, s := range e.Spikes {
		age := time.Duration(now.Unix()-s.Unix) * time.Second
		bar := strings.Repeat("#", int(max(1, s.Millis*width/max(high, 1))))
		fmt.Fprintf(&b, "%9v ago %6d ms %s\n", age, s.Millis, bar)
	}
	return b.String()
}
