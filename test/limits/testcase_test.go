//go:build linux

package limits

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/testutil/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// The caps are on what the process uses, which other load does not change. The test cases take
// a tenth of maxCPU or less, and without their limits minutes.
const (
	maxCPU    = 10 * time.Second
	maxMemory = 400 << 20
)

// closed is the placeholder reply of a connection that the server has closed.
const closed = "(closed)"

type command = []string

// A testCase sends a request to a fresh server, which must keep serving afterwards.
type testCase struct {
	settings string
	setup    []command // on the same connection; each must succeed
	other    command   // from a client that reads one reply and no more
	request  command
	raw      string // instead of request
	times    int    // how often to send it without reading, if more than once
	expected string // part of the last reply, or closed
	logged   string
	memory   int // instead of maxMemory
}

func run(t *testing.T, cases map[string]testCase) {
	for name, testCase := range cases {
		t.Run(name, testCase.run)
	}
}

// server is one process, which clients reach directly.
type server struct {
	*harness.Harness
	*harness.Node
}

func start(t *testing.T, settings string) server {
	h := harness.New(t, 1)
	h.StartWith(h.Nodes[0], splitCommand("--appendfsync no "+settings)...)
	return server{h, h.Nodes[0]}
}

func (s server) connect() *harness.Client {
	c := s.Dial(s.Process.Addr, harness.Timeout)
	s.Cleanup(c.Close)
	return c
}

// write reports whether the server accepted all of data.
func write(c *harness.Client, data string) bool {
	_ = c.Conn.SetWriteDeadline(time.Now().Add(harness.Timeout))
	_, err := io.WriteString(c.Conn, data)
	return err == nil
}

func (tc testCase) run(t *testing.T) {
	s := start(t, tc.settings)
	defer enforceCaps(t, s.Process.PID, max(tc.memory, maxMemory))()
	c := s.connect()
	for _, args := range tc.setup {
		_, err := c.Do(args...)
		harness.Must(t, err)
	}
	if tc.other != nil {
		_, err := s.connect().Do(tc.other...)
		harness.Must(t, err)
	}
	if tc.request != nil {
		tc.raw = encode(tc.request)
	}
	for i := 0; i < max(tc.times, 1) && write(c, tc.raw); i++ {
	}
	got := receive(c)
	for tc.expected == closed && c.Err == nil {
		got = receive(c)
	}
	if !strings.Contains(got, tc.expected) {
		t.Errorf("got %.200q, expected %q", got, tc.expected)
	}
	if _, err := s.connect().Do("PING"); err != nil && !respclient.IsReplyError(err) {
		t.Errorf("the server stopped serving: %v", err)
	}
	if !strings.Contains(s.ReadLog(), tc.logged) {
		t.Errorf("the log lacks %q", tc.logged)
	}
}

// receive returns "-" and an error, or a reply's word count in parentheses and its words.
func receive(c *harness.Client) string {
	text, err := c.Receive()
	switch {
	case err == nil:
		return fmt.Sprintf("(%d) %s", len(strings.Fields(text)), text)
	case c.Err == nil, errors.Is(err, os.ErrDeadlineExceeded):
		return "-" + err.Error()
	}
	return closed
}

func encode(args command) string { return string(resp.AppendCommand(nil, args...)) }

// enforceCaps kills the process if it exceeds maxCPU or memory, until stop is called.
func enforceCaps(t *testing.T, pid, memory int) (stop func()) {
	done, finished := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(finished)
		for last := false; !last; {
			select {
			case <-done:
				last = true
			case <-time.After(20 * time.Millisecond):
			}
			if cpu, peak := harness.ReadUsage(pid); cpu > maxCPU || peak > memory {
				t.Errorf("the server has used %v and %d MB", cpu, peak>>20)
				_ = syscall.Kill(pid, syscall.SIGKILL)
				return
			} else if last {
				t.Logf("%v, %d MB", cpu, peak>>20)
			}
		}
	}()
	return func() { close(done); <-finished }
}

// repeatArgs returns the words of head, then n copies of the words of each, with the copy's
// number in place of #.
func repeatArgs(head string, n int, each string) command {
	args, pattern := strings.Fields(head), strings.Fields(each)
	for i := range n {
		for _, word := range pattern {
			args = append(args, strings.ReplaceAll(word, "#", strconv.Itoa(i+1)))
		}
	}
	return args
}

func splitCommand(line string) command { return strings.Fields(line) }

func lua(script string) command { return command{"EVAL", script, "0"} }

var rep = strings.Repeat
