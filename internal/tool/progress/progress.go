// Package progress reports the progress of a long command: with a bar on a terminal, and
// otherwise with plain lines, at most one every two seconds.
package progress

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

const linePeriod = 2 * time.Second

// Display may be used from several goroutines. A nil one shows nothing.
type Display struct {
	mu       sync.Mutex
	out      io.Writer
	terminal bool

	title       string // of the current task
	lastPrinted time.Time
	bars        *mpb.Progress
	bar         *mpb.Bar
}

// New returns a display that writes to out.
func New(out io.Writer) *Display {
	f, ok := out.(*os.File)
	return &Display{out: out, terminal: ok && term.IsTerminal(int(f.Fd()))}
}

// Printf ends the current task and prints a line.
func (d *Display) Printf(format string, args ...any) {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.endTask()
	fmt.Fprintf(d.out, format+"\n", args...)
}

// Advance reports that done of total units of the titled task are complete.
func (d *Display) Advance(title string, done, total int64) {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if title != d.title {
		d.endTask()
		d.startTask(title)
	}
	total = max(total, done, 1)
	if d.terminal {
		d.bar.SetTotal(total, false)
		d.bar.SetCurrent(done)
	} else if time.Since(d.lastPrinted) >= linePeriod {
		d.lastPrinted = time.Now()
		fmt.Fprintf(d.out, "%s: %d of %d (%d%%)\n", title, done, total, 100*done/total)
	}
}

// End removes the bar.
func (d *Display) End() {
	if d != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.endTask()
	}
}

func (d *Display) startTask(title string) {
	d.title, d.lastPrinted = title, time.Now()
	if d.terminal {
		d.bars = mpb.New(mpb.WithOutput(d.out), mpb.WithWidth(40))
		d.bar = d.bars.AddBar(0,
			mpb.PrependDecorators(decor.Name(title)),
			mpb.AppendDecorators(decor.CountersNoUnit("%d of %d, "), decor.Elapsed(decor.ET_STYLE_GO)))
	}
}

func (d *Display) endTask() {
	if d.bar != nil {
		d.bar.Abort(true)
		d.bars.Wait()
	}
	d.title, d.bars, d.bar = "", nil, nil
}
