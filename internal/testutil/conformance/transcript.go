package conformance

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/network/resp"
)

var record = flag.Bool("record", false, "rewrite the replies in transcripts with Redis's")

// Transcripts runs every *.txt file in dir as a subtest, and every case in it
// as a subtest of that. With -record it runs them on Redis instead, and writes
// the replies into the files.
func Transcripts(t *testing.T, dir string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*.txt"))
	must(t, err)
	if len(paths) == 0 {
		t.Fatalf("no transcripts in %s", dir)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(path)
			must(t, err)
			tr, err := parseTranscript(path, string(text))
			must(t, err)
			for _, c := range tr.cases {
				t.Run(c.name, c.run)
			}
			if *record && tr.String() != string(text) {
				must(t, os.WriteFile(path, []byte(tr.String()), 0o644))
			}
		})
	}
}

// isRecording reports whether the case runs on Redis, which must have a module only if
// the case needs one.
func (c *testCase) isRecording() bool { return *record && c.needsModule == (*modulePath != "") }

func (c *testCase) run(t *testing.T) {
	if !c.isRecording() && !slices.ContainsFunc(c.steps, func(s *step) bool { return s.replies != "" }) {
		t.Fatal("the case has no replies to compare: run it with -record")
	}
	var stepwise, pipelined []caseReplies
	var server testServer
	for _, protocol := range c.protocols {
		server = c.start(t, protocol == 2)
		stepwise = append(stepwise, playStepwise(t, c, server, protocol))
	}
	if c.isRecording() {
		c.recordReplies(t, stepwise)
	}
	c.check(t, "", stepwise)
	if t.Failed() {
		return
	}
	if !c.noReplay {
		server.checkReplay(t, time.Hour)
	}
	if c.stepwise {
		return
	}
	for i, protocol := range c.protocols {
		server = c.start(t, protocol == 3)
		pipelined = append(pipelined, playPipelined(t, c, server, protocol, stepwise[i]))
	}
	c.check(t, " (pipelined)", pipelined)
	if !c.noReplay && !t.Failed() {
		server.checkReplay(t, time.Hour)
	}
}

// recordReplies stores the replies of runs in the steps. It restores the old ones if the test
// then fails, so that nondeterministic replies never replace a good recording.
func (c *testCase) recordReplies(t *testing.T, runs []caseReplies) {
	for i, s := range c.steps {
		old := s.replies
		s.replies = c.render(i, runs)
		t.Cleanup(func() {
			if t.Failed() {
				s.replies = old
			}
		})
	}
}

func (c *testCase) start(t *testing.T, overTCP bool) testServer {
	switch {
	case c.isRecording():
		return startRedis(t)
	case c.wallClock:
		return startRedstart(t, clock.System(), overTCP)
	}
	return startRedstart(t, clock.NewManual(epoch), overTCP)
}

// check reports the steps whose replies differ from the recorded ones.
func (c *testCase) check(t *testing.T, mode string, runs []caseReplies) {
	const maxFailures = 8
	failures := 0
	for i, s := range c.steps {
		if got := c.render(i, runs); got != s.replies && failures < maxFailures {
			t.Errorf("%s%s: %s\nexpected:\n%sgot:\n%s", s.location, mode, s.line, s.replies, got)
			failures++
		}
	}
}

// render returns the lines that go below step i, from one run per protocol.
func (c *testCase) render(i int, runs []caseReplies) string {
	s := c.steps[i]
	visible := s.applyViews(runs[0][i])
	if len(runs) == 1 {
		return formatLines("", visible)
	}
	seen3 := s.applyViews(runs[1][i])
	if formatLines("", visible) == formatLines("", downgrade(list(seen3...)).Elems) {
		return formatLines("", seen3)
	}
	return formatLines("2: ", visible) + formatLines("3: ", seen3)
}

func (s *step) applyViews(replies []resp.Value) []resp.Value {
	visible := mapElems(list(replies...), func(v resp.Value) resp.Value { return apply(s.views, v) })
	switch {
	case s.action == actRead && len(replies) == 0:
		return []resp.Value{placeholder("nothing")}
	case s.each && len(replies) > 0:
		return []resp.Value{summarise(visible)}
	}
	return visible.Elems
}

// summarise shortens the replies to @each if they are all alike.
func summarise(replies resp.Value) resp.Value {
	first := formatReply(replies.Elems[0])
	for _, v := range replies.Elems {
		if formatReply(v) != first {
			return replies
		}
	}
	return placeholder("each " + first)
}

func formatLines(label string, replies []resp.Value) string {
	var text strings.Builder
	for _, v := range replies {
		text.WriteString("  " + label + strings.ReplaceAll(formatReply(v), "\n", "\n  ") + "\n")
	}
	return text.String()
}
