//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/bench/load"
	"github.com/redstart-db/redstart/bench/report"
)

// An op is a line of the command table. Its texts are load.Templates over a shape's variables.
type op struct {
	// name is the first word of do, in lower case, unless it is given.
	name string
	// do is timed. For each of its requests, before has run earlier and after runs later, untimed,
	// so that every round starts from the same data.
	before, do, after string
	// allowEmpty lets replies hold nulls, empty arrays and integers below one. Otherwise they fail
	// the row, as signs of a command that found nothing to do.
	allowEmpty bool
	// waiter is a command that blocks, on connections of its own, until a request of do serves it.
	waiter string
	// subscribers listen to "news", with the command subscribe.
	subscribers int
	subscribe   string
	// only names the shapes on which the op runs, if not all; spread, those on which it also
	// runs at pipelines 1 and 64.
	only, allDepths string
}

// A loadStep is a template that loads a data set, and how many requests of it that takes.
type loadStep struct {
	text  string
	count func(shape) int
}

func perMember(text string) loadStep {
	return loadStep{text, func(s shape) int { return s.keys * s.members }}
}

func perKey(text string) loadStep { return loadStep{text, func(s shape) int { return s.keys }} }

// A dataSet is what the rows of one sharedSetup share.
type dataSet struct {
	shape
	loadSteps []loadStep
	next      int // the number of the first request that no row has sent
}

// load sends the load steps in order on one connection, so that all servers hold the same.
func (d *dataSet) load(ctx context.Context, s *server) error {
	if s.dataLoaded || s.name == report.Floor {
		return nil
	}
	for _, loadStep := range d.loadSteps {
		t, err := load.Parse(loadStep.text, d.variables())
		if err != nil {
			return err
		}
		if err := s.sendInOrder(ctx, t, 0, loadStep.count(d.shape)/t.Repeats); err != nil {
			return fmt.Errorf("loading data: %w", err)
		}
	}
	s.dataLoaded = true
	return nil
}

func (s *server) sendInOrder(ctx context.Context, t load.Template, first, count int) error {
	if t.Commands() == 0 {
		return nil
	}
	_, err := s.run(ctx, load.Clients{
		Connections: 1, Pipeline: bulkPipeline(t.From(first)),
		Requests: t.From(first), Commands: t.Commands(), Count: count, Untimed: true,
	})
	return errors.Join(err, ctx.Err())
}

// A family is ops that run on the same kind of data, in several shapes. Its ops run in order, so
// those that leave the data changed in a way that others would notice come last.
type family struct {
	shapes    []shape
	loadSteps []loadStep
	ops       []op
}

func (f family) rows(sharedSetup string) (rows []row) {
	for _, size := range f.shapes {
		data := &dataSet{shape: size, loadSteps: f.loadSteps}
		for _, o := range f.ops {
			add := func(suffix string, pipeline int) {
				name := cmp.Or(o.name, commandNames(o.do)[0][0]) + "/" + size.name + suffix
				rows = append(rows, row{name: name, sharedSetup: sharedSetup + "/" + size.name, workload: command{o, data, pipeline}})
			}
			if o.only == "" || slices.Contains(strings.Fields(o.only), size.name) {
				add("", 16)
			}
			if slices.Contains(strings.Fields(o.allDepths), size.name) {
				add("/p1", 1)
				add("/p64", 64)
			}
		}
	}
	return rows
}
