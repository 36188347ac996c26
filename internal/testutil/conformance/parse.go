package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/network/resp"
)

// A transcript is a parsed file.
type transcript struct {
	preamble string // the comments before the first case
	cases    []*testCase
}

type testCase struct {
	heading     string // as written, with the comments that follow it
	name        string
	protocols   []int
	stepwise    bool // cannot be sent as one write
	wallClock   bool
	noReplay    bool
	needsModule bool
	steps       []*step
}

type action int

const (
	actCall  action = iota // send commands and read their replies
	actSend                // send a command that will block
	actRaw                 // send bytes
	actRead                // read what has arrived
	actNext                // read one reply
	actSleep               // advance the clock
	actClose               // close the connection
)

// A step is one unindented line of a case.
type step struct {
	location string // file:line
	line     string
	replies  string // the recorded lines below it
	comments string // the comments and blank lines below those

	conn     string
	action   action
	commands [][]string
	each     bool // the replies are shown as one list
	views    []View
	saveAs   string
	raw      string
	duration time.Duration
}

var (
	connPrefix   = regexp.MustCompile(`^([a-z]\w*): +`)
	modifier     = regexp.MustCompile(`^@([\w-]+)(?:\((\S*)\))?(?: +|$)`)
	repeatMacro  = regexp.MustCompile(`\$rep\(([^,]*),(\d{1,9})\)`)
	seqMacro     = regexp.MustCompile(`(?s)^\$seq\((-?\d+,-?\d+),(.+)\)$`)
	savedValue   = regexp.MustCompile(`\$\((\w+)\)`)
	plainActions = map[string]action{"read": actRead, "next": actNext, "close": actClose}
)

func parseTranscript(path, text string) (*transcript, error) {
	tr := new(transcript)
	comments := &tr.preamble
	var last *step
	for i, line := range strings.Split(strings.TrimRight(text, "\n"), "\n") {
		line = strings.TrimRight(line, " \r")
		location := fmt.Sprintf("%s:%d", path, i+1)
		var err error
		switch {
		case line == "" || line[0] == '#':
			*comments += line + "\n"
		case strings.HasPrefix(line, "== "):
			c := &testCase{heading: line + "\n", protocols: []int{2, 3}}
			tr.cases, comments, last = append(tr.cases, c), &c.heading, nil
			err = c.parseHeading(line)
		case line[0] == ' ' && last != nil:
			last.replies += line + "\n"
		case line[0] == ' ' || len(tr.cases) == 0:
			err = errors.New(`expected "== name", then commands that are not indented`)
		default:
			last = &step{location: location, line: line, conn: "a"}
			comments = &last.comments
			err = last.parse()
			tr.cases[len(tr.cases)-1].add(last)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", location, err)
		}
	}
	return tr, nil
}

func (tr *transcript) String() string {
	var text strings.Builder
	text.WriteString(tr.preamble)
	for _, c := range tr.cases {
		text.WriteString(c.heading)
		for _, s := range c.steps {
			text.WriteString(s.line + "\n" + s.replies + s.comments)
		}
	}
	return text.String()
}

func (c *testCase) parseHeading(line string) error {
	parts := strings.Split(strings.TrimPrefix(line, "== "), " @")
	c.name = strings.TrimSpace(parts[0])
	for _, option := range parts[1:] {
		switch strings.TrimSpace(option) {
		case "resp2":
			c.protocols = []int{2}
		case "resp3":
			c.protocols = []int{3}
		case "stepwise":
			c.stepwise = true
		case "wallclock":
			c.wallClock = true
		case "noreplay":
			c.noReplay = true
		case "module":
			c.needsModule = true
		default:
			return fmt.Errorf("unknown case option @%s", option)
		}
	}
	return nil
}

func (c *testCase) add(s *step) {
	c.steps = append(c.steps, s)
	if s.conn != "a" || s.saveAs != "" || !slices.Contains([]action{actCall, actRead, actSleep}, s.action) {
		c.stepwise = true
	}
}

func (s *step) parse() error {
	rest := s.line
	if m := connPrefix.FindStringSubmatch(rest); m != nil {
		s.conn, rest = m[1], rest[len(m[0]):]
	}
	var each string
	for m := modifier.FindStringSubmatch(rest); m != nil; m = modifier.FindStringSubmatch(rest) {
		if m[1] == "each" {
			s.each, each = true, m[2]
		} else if err := s.modify(m[1], m[2]); err != nil {
			return err
		}
		rest = rest[len(m[0]):]
	}
	args, err := splitArgs(rest)
	switch takesText := s.action <= actRaw || s.action == actSleep; {
	case err != nil:
	case takesText != (len(args) > 0) || strings.HasPrefix(rest, "@"):
		err = fmt.Errorf("cannot parse %q", s.line)
	case s.action == actSleep:
		s.duration, err = time.ParseDuration(rest)
	case s.action == actRaw:
		s.raw = strings.Join(args, "")
	case s.each:
		s.commands, err = expandRange(each, args)
	case takesText:
		s.commands = [][]string{args}
	}
	return err
}

func (s *step) modify(name, argument string) error {
	switch name {
	case "send":
		s.action = actSend
	case "raw":
		s.action = actRaw
	case "sleep":
		s.action = actSleep
	case "read", "next", "close":
		s.action = plainActions[name]
	case "save":
		s.saveAs = argument
		s.views = append(s.views, Type)
	default:
		view, err := parseView(name, argument)
		s.views = append(s.views, view)
		return err
	}
	return nil
}

// splitArgs splits a command line and expands $rep and $seq.
func splitArgs(line string) ([]string, error) {
	words, ok := resp.SplitArgs([]byte(line))
	if !ok {
		return nil, errors.New("unbalanced quotes")
	}
	var args []string
	for _, word := range words {
		arg := repeatMacro.ReplaceAllStringFunc(string(word), func(macro string) string {
			m := repeatMacro.FindStringSubmatch(macro)
			count, _ := strconv.Atoi(m[2]) // the pattern allows only a few digits
			return strings.Repeat(m[1], count)
		})
		m := seqMacro.FindStringSubmatch(arg)
		if m == nil {
			args = append(args, arg)
			continue
		}
		groups, err := expandRange(m[1], strings.Split(m[2], ","))
		if err != nil {
			return nil, err
		}
		args = append(args, slices.Concat(groups...)...)
	}
	return args, nil
}

// expandRange returns a copy of words for each number in a range such as "1,10",
// with that number in place of #.
func expandRange(span string, words []string) ([][]string, error) {
	lo, hi, err := parseRange(span)
	if err != nil || lo > hi {
		return nil, cmp.Or(err, fmt.Errorf("the range %s is empty", span))
	}
	var copies [][]string
	for n := lo; n <= hi; n++ {
		filled := make([]string, len(words))
		for i, word := range words {
			filled[i] = strings.ReplaceAll(word, "#", strconv.FormatInt(n, 10))
		}
		copies = append(copies, filled)
	}
	return copies, nil
}
