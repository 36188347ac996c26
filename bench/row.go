//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"regexp"
	"slices"
	"time"

	"github.com/redstart-db/redstart/bench/load"
	"github.com/redstart-db/redstart/bench/report"
)

// A group is a section of the report.
type group struct {
	name string
	// description gives the conditions that the names of the rows leave out.
	description string
	rows        []row
}

// A row is one workload, run on every server.
type row struct {
	name string // unique within the group
	slow bool   // left out unless asked for
	// settings are arguments for every server, and ownSettings for Redstart alone.
	settings, ownSettings []string
	// The load goes over plain TCP unless one of these is set.
	tls, unixSocket bool
	// threaded gives the servers I/O threads, and all the cores that can be spared.
	threaded bool
	// memcached adds that server. The row may send only what load.ForMemcached takes.
	memcached bool
	// data is loaded once into each server process.
	data []fill
	// sharedSetup, unless empty, lets the row take over the servers of the row before, with their
	// data, if that has the same value. Both must have the same settings and the same floor.
	sharedSetup string
	workload    workload
}

// A fill sends a request count times, unmeasured.
type fill struct {
	count   int
	request load.Request
}

// A workload is a way to measure. Its plan is made when its row is about to run.
type workload interface{ plan() plan }

type plan struct {
	// measure runs one round.
	measure func(ctx context.Context, s *server, duration time.Duration) ([]report.Figure, error)
	// prepare, if set, comes before the rounds, once all the servers are up. It returns the
	// servers that are to participate, and how many rounds they get.
	prepare func(ctx context.Context, servers []*server) ([]*server, int, error)
	// finish, if set, releases what prepare took.
	finish func()
	// fresh gives each round a new process; otherwise all the servers stay up and take turns.
	fresh bool
	// once is for measures that do not vary between rounds.
	once bool
	// redstartOnly is for measures that only Redstart has.
	redstartOnly bool
	// floor, if set, adds the floor to the servers.
	floor *load.Floor
}

var groups []group

// register adds a group to the benchmark. Groups run in the order of their files' names.
func register(g group) { groups = append(groups, g) }

// selectRows returns the groups filtered to the selected rows, under their full names.
func selectRows(groups []group, pattern *regexp.Regexp, slow bool) []group {
	var chosen []group
	for _, g := range groups {
		var rows []row
		for _, r := range g.rows {
			r.name = g.name + "/" + r.name
			if pattern.MatchString(r.name) && (slow || !r.slow) {
				rows = append(rows, r)
			}
		}
		g.rows = rows
		if len(rows) > 0 {
			chosen = append(chosen, g)
		}
	}
	return chosen
}

// runGroups saves each row and prints each group as it ends. A row that fails gets no figures
// and fails the run, but the other rows still run.
func (s *session) runGroups(ctx context.Context, groups []group) (err error) {
	defer func() { err = errors.Join(err, s.discardServers()) }()
	var failures []error
	for _, g := range groups {
		var measured report.Results
		var notes string
		for _, r := range g.rows {
			start := time.Now()
			lines, err := s.runRow(ctx, r)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", r.name, err))
				notes += fmt.Sprintf("**%s failed.**\n\n", r.name)
				log.Printf("%s: %v", r.name, err)
			} else {
				log.Printf("%s took %.1fs: %s", r.name, time.Since(start).Seconds(), lines.Brief())
			}
			measured = append(measured, lines...)
			if err := s.save(r.name, lines); err != nil {
				return err
			}
		}
		fmt.Printf("## %s\n\n%s\n\n%s%s", g.name, g.description, g.formatTables(measured), notes)
	}
	return errors.Join(failures...)
}

// runRow lets the servers take turns, a different one going first in each round.
func (s *session) runRow(ctx context.Context, r row) (_ report.Results, err error) {
	plan := r.workload.plan()
	servers, err := s.acquireServers(r, plan)
	defer func() {
		if plan.finish != nil {
			plan.finish()
		}
		if err != nil || r.sharedSetup == "" {
			err = errors.Join(err, s.discardServers())
		}
	}()
	if err != nil {
		return nil, err
	}
	count := s.rounds
	if plan.once {
		count = 1
	}
	if plan.prepare != nil {
		for _, server := range servers {
			if err := server.ensureRunning(ctx); err != nil {
				return nil, fmt.Errorf("%s: %w", server.name, err)
			}
		}
		if servers, count, err = plan.prepare(ctx, servers); err != nil {
			return nil, err
		}
	}
	var rounds report.Rounds
	for n := 0; n < count && len(servers) > 0; n++ {
		first := n % len(servers)
		for _, server := range slices.Concat(servers[first:], servers[:first]) {
			figures, err := s.runRound(ctx, plan, server)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", server.name, err)
			}
			rounds.Add(server.name, figures...)
		}
	}
	if s.profiles != "" && !plan.fresh && !plan.once && len(servers) > 0 && servers[0].name == report.Subject {
		err = s.profileRow(ctx, plan, servers[0])
	}
	return rounds.Results(r.name), err
}

// acquireServers returns the row's servers, which may be running already.
func (s *session) acquireServers(r row, plan plan) ([]*server, error) {
	if len(s.activeServers) > 0 && s.activeServers[0].row.sharedSetup != r.sharedSetup {
		if err := s.discardServers(); err != nil {
			return nil, err
		}
	}
	if len(s.activeServers) == 0 {
		for _, name := range s.servers {
			if (name != report.Floor || plan.floor != nil) && (name != memcached || r.memcached) {
				s.activeServers = append(s.activeServers, &server{session: s, name: name, floor: plan.floor})
			}
		}
	}
	for _, server := range s.activeServers {
		server.row = r
	}
	return slices.DeleteFunc(slices.Clone(s.activeServers), func(server *server) bool {
		return plan.redstartOnly && server.name != report.Subject
	}), nil
}

func (s *session) discardServers() (err error) {
	for _, server := range s.activeServers {
		err = errors.Join(err, server.discard())
	}
	s.activeServers = nil
	return err
}

func (s *session) runRound(ctx context.Context, plan plan, server *server) ([]report.Figure, error) {
	if err := server.ensureRunning(ctx); err != nil {
		return nil, err
	}
	figures, err := plan.measure(ctx, server, s.duration)
	if err == nil && plan.fresh {
		err = server.discard()
	}
	return figures, err
}
