//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redstart-db/redstart/bench/load"
	"github.com/redstart-db/redstart/bench/report"
)

// command measures the CPU of one op. A round is a number of requests, the same for all servers,
// that takes the slowest about a tenth of the session's duration.
type command struct {
	op
	data     *dataSet
	pipeline int
}

// A commandRun is a command being measured.
type commandRun struct {
	command
	clients      load.Clients // the senders of do, without their work
	participants map[*server]*participant
	count        int // requests in a round
	// The current round: its first request, and its recording, which the servers share.
	first     int
	recording load.Recording
}

type participant struct {
	generator                 *load.Generator
	before, do, after, waiter load.Template
	lastFirst                 int // the first request of its last round
	// savedSample is a round of the calibration that was long enough to count.
	savedSample *sample
}

type sample struct {
	cpu, untimed   time.Duration
	commands       int
	reply, message int // mean bytes
}

func (w command) plan() plan {
	t := &commandRun{command: w, clients: load.Clients{Connections: 50}, participants: map[*server]*participant{}}
	return plan{prepare: t.prepare, measure: t.measure, finish: t.finish, floor: &replyOK}
}

func (t *commandRun) finish() {
	for _, c := range t.participants {
		c.generator.Close()
	}
}

// commandNames returns the first two words of each command of the templates, in lower case.
func commandNames(texts ...string) (names [][2]string) {
	for command := range strings.SplitSeq(strings.ToLower(strings.Join(texts, ";")), ";") {
		if words := append(strings.Fields(command), ""); len(words) > 1 {
			names = append(names, [2]string(words))
		}
	}
	return names
}

// lacksCommand reports whether a reference server is without one of the op's commands.
func (t *commandRun) lacksCommand(ctx context.Context, s *server) (bool, error) {
	if s.name == report.Subject || s.name == report.Floor {
		return false, nil
	}
	for _, name := range commandNames(t.before, t.do, t.after, t.waiter) {
		if info, err := s.control.Do(ctx, "COMMAND", "INFO", name[0]).Slice(); err != nil || info[0] == nil {
			return true, err
		}
	}
	return false, nil
}

func (t *commandRun) prepare(ctx context.Context, all []*server) (servers []*server, rounds int, err error) {
	var dump string
	for _, s := range all {
		lacksCommand, err := t.lacksCommand(ctx, s)
		if err == nil && !lacksCommand {
			servers = append(servers, s)
			err = t.addParticipant(ctx, s, &dump)
		}
		if err != nil {
			return nil, 0, fmt.Errorf("%s: %w", s.name, err)
		}
	}
	if len(servers) == 0 {
		return nil, 0, nil
	}
	rounds, err = t.calibrate(ctx, servers)
	return servers, rounds, err
}

// needsOwnDump says that the op restores a payload, which each server must have made itself.
func (t *commandRun) needsOwnDump() bool { return strings.Contains(t.do, "$dump") }

// addParticipant prepares a server. The floor is sent the dump of the server before it.
func (t *commandRun) addParticipant(ctx context.Context, s *server, dump *string) (err error) {
	if err := t.data.load(ctx, s); err != nil {
		return err
	}
	if t.needsOwnDump() && s.name != report.Floor {
		if *dump, err = s.control.Dump(ctx, "key:000000000000").Result(); err != nil {
			return err
		}
	}
	c, variables, payload := &participant{}, t.data.variables(), *dump
	variables["dump"] = func(dst []byte, _ load.Position) []byte { return append(dst, payload...) }
	for template, text := range map[*load.Template]string{&c.before: t.before, &c.do: t.do, &c.after: t.after, &c.waiter: t.waiter} {
		if *template, err = load.Parse(text, variables); err != nil {
			return err
		}
	}
	groups := []load.Clients{t.clients, {Connections: t.subscribers, Channel: "news", Subscribe: t.subscribe}}
	if t.waiter != "" {
		groups = []load.Clients{{Connections: 3}, {Connections: 50, Pipeline: 1, Requests: c.waiter.From(0), Blocks: true}}
	}
	if c.generator, err = (load.Target{Port: s.port}).Dial(groups...); err == nil {
		c.lastFirst, t.participants[s] = t.first, c
	}
	return err
}

// calibrate warms the servers up with ever longer rounds, until it knows how many requests fill
// one. It returns how many rounds to run, which is fewer where a single request overfills one.
func (t *commandRun) calibrate(ctx context.Context, servers []*server) (rounds int, err error) {
	session, c := servers[0].session, t.participants[servers[0]]
	length := session.duration / 10
	if t.subscribers > 1 {
		length *= 5 // deliveries share writes only once many publishers are active
	}
	maxCount := (128 << 20) / len(c.do.From(0).Next(1))
	if t.before+t.after != "" && !strings.Contains(t.before+t.do, "$unique") {
		// A round changes a tenth of a collection at most, and no member twice.
		maxCount = min(maxCount, t.data.keys*max(t.data.members/10, 1)/c.do.Repeats)
	}
	// One try may be slow by chance, so two in a row must agree, unless the first is far too long.
	t.count = 1
	for agreed := false; ; {
		cost, err := t.tryCount(ctx, servers)
		if err != nil {
			return 0, err
		}
		if t.count == 1 && cost > length && (agreed || cost > 3*length) {
			return min(max(int(2*length*time.Duration(session.rounds)/cost), 1), session.rounds), nil
		}
		for _, c := range t.participants {
			c.savedSample = nil
		}
		fitCount := max(min(int(length*time.Duration(t.count)/cost), maxCount), 1)
		if fitCount > t.pipeline {
			fitCount -= fitCount % t.pipeline
		}
		near := fitCount <= 16*t.count
		t.count = min(fitCount, 16*t.count)
		if near && agreed {
			return session.rounds, nil
		}
		agreed = near
	}
}

// tryCount runs a round on each server, and returns the highest cost. The floor, which is last,
// is first given the size of Redstart's replies.
func (t *commandRun) tryCount(ctx context.Context, servers []*server) (cost time.Duration, err error) {
	for _, s := range servers {
		if model := t.participants[servers[0]].savedSample; s.name == report.Floor && model != nil {
			if err := load.ResizeFloor(s.port, model.reply, model.message); err != nil {
				return 0, err
			}
		}
		got, err := t.runRound(ctx, s)
		if err != nil {
			return 0, fmt.Errorf("%s: %w", s.name, err)
		}
		t.participants[s].savedSample = &got
		cost = max(cost, got.cpu, got.untimed/2, time.Microsecond)
	}
	return cost, nil
}

func (t *commandRun) measure(ctx context.Context, s *server, _ time.Duration) (_ []report.Figure, err error) {
	c := t.participants[s]
	got := cmp.Or(c.savedSample, &sample{})
	if c.savedSample == nil {
		*got, err = t.runRound(ctx, s)
	}
	c.savedSample = nil
	return []report.Figure{
		comparedFigure(cpuPerCommand, float64(got.cpu)/float64(got.commands)),
		detailFigure("reply bytes", float64(got.reply)),
	}, err
}

// assignRound gives a participant the current round, or starts the next if it has run that one.
func (t *commandRun) assignRound(c *participant) {
	starts := c.lastFirst == t.first
	if starts {
		t.first = t.data.next + 1
		t.data.next += t.count
	}
	c.lastFirst = t.first
	if starts || t.needsOwnDump() {
		t.recording = load.Record(c.do.From(t.first), t.count)
	}
	clients := t.clients
	clients.Pipeline, clients.Commands = max(t.pipeline/c.do.Commands(), 1), c.do.Commands()
	clients.Requests, clients.Count = new(t.recording), t.count
	c.generator.Assign(0, clients)
}

func (t *commandRun) runRound(ctx context.Context, s *server) (got sample, err error) {
	c := t.participants[s]
	t.assignRound(c)
	if err := s.waitUntilIdle(ctx); err != nil {
		return got, err
	}
	if err := t.runUntimed(ctx, s, c.before, &got); err != nil {
		return got, err
	}
	var results []load.Result
	got.cpu, _, err = s.measureCPU(func() (err error) {
		results, err = c.generator.Run(ctx)
		return errors.Join(err, s.waitUntilIdle(ctx))
	})
	if err != nil {
		return got, err
	}
	freeing, err := s.waitForLazyFree(ctx)
	got.cpu += freeing
	if err != nil {
		return got, err
	}
	err = errors.Join(t.runUntimed(ctx, s, c.after, &got), t.recordResults(&got, results))
	return got, err
}

// runUntimed sends the round's requests of a template that comes before or after the timed one.
func (t *commandRun) runUntimed(ctx context.Context, s *server, template load.Template, got *sample) error {
	if template.Commands() == 0 || s.name == report.Floor {
		return nil
	}
	start, err := cpuTime(s.process.PID)
	if err := errors.Join(err, s.sendInOrder(ctx, template, t.first, t.count), s.waitUntilIdle(ctx)); err != nil {
		return err
	}
	end, err := cpuTime(s.process.PID)
	freeing, freeErr := s.waitForLazyFree(ctx)
	got.untimed += end - start + freeing
	return errors.Join(err, freeErr)
}

func (t *commandRun) recordResults(got *sample, results []load.Result) error {
	bytes := 0
	for n, r := range results {
		switch {
		case n == 1 && t.waiter == "":
			got.message = r.Bytes / max(r.Replies, 1)
		case r.Nulls+r.EmptyReplies > 0 && !t.allowEmpty:
			return fmt.Errorf("%d of %d replies were null, empty or below one: the row misses its data", r.Nulls+r.EmptyReplies, r.Replies)
		default:
			got.commands, bytes = got.commands+r.Replies, bytes+r.Bytes
		}
	}
	got.reply = bytes / max(got.commands, 1)
	return nil
}

// waitUntilIdle waits until no thread of the server is runnable in two consecutive samples. Its
// CPU clock is then up to date.
func (s *server) waitUntilIdle(ctx context.Context) error {
	const gap, timeout = 200 * time.Microsecond, 5 * time.Second
	for start, idleCount := time.Now(), 0; idleCount < 2 && time.Since(start) < timeout; idleCount++ {
		for spinStart := time.Now(); time.Since(spinStart) < gap; { // a sleep would last a millisecond
		}
		busy, err := isRunnable(s.process.PID)
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if busy {
			idleCount = -1
		}
	}
	return nil
}

// waitForLazyFree waits until an idle server has finished lazy freeing, and returns the CPU time
// that this took, which belongs to the commands that dropped it.
func (s *server) waitForLazyFree(ctx context.Context) (spent time.Duration, err error) {
	const pollInterval = 5 * time.Millisecond // longer than a server sleeps between two slices of such work
	for s.name != report.Floor {
		info, err := s.control.Info(ctx, "memory").Bytes()
		if err != nil || parseField(info, "lazyfree_pending_objects") == 0 {
			return spent, err
		}
		// INFO costs the server time, so its clock is watched until it has moved and stopped again.
		cpu, _, err := s.measureCPU(func() error {
			start, err := cpuTime(s.process.PID)
			last := start
			return errors.Join(err, waitUntil(ctx, pollInterval, func() (bool, error) {
				now, err := cpuTime(s.process.PID)
				stopped := now > start && now == last
				last = now
				return stopped, err
			}))
		})
		spent += cpu
		if err != nil {
			return spent, err
		}
	}
	return 0, nil
}
