package main

import (
	"context"
	"fmt"
	"io"
	"reflect"
	"runtime/debug"
	"time"
)

// waitTimeout bounds a wait. Only a broken server comes near it.
const waitTimeout = time.Minute

// A suite runs the checks of a client written in Go, up to the first that fails.
type suite struct {
	ctx context.Context
	out io.Writer
	err error
}

// reportVersion reports the release of a module that this program was built with.
func (s *suite) reportVersion(module string) {
	info, _ := debug.ReadBuildInfo()
	for _, dependency := range info.Deps {
		if dependency.Path == module {
			fmt.Fprintln(s.out, "version", dependency.Version[1:])
		}
	}
}

// A failure ends a check, by a panic that check recovers.
type failure struct{ error }

func (s *suite) check(name string, steps func()) {
	if s.err != nil {
		return
	}
	fmt.Fprintln(s.out, "check", name)
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			s.err = cause.error
			fmt.Fprintf(s.out, "%s", debug.Stack())
		default:
			panic(cause)
		}
	}()
	steps()
}

func requireNoError(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	requireNoError(err)
	return value
}

func equal[T any](got, expected T) {
	if !reflect.DeepEqual(got, expected) {
		requireNoError(fmt.Errorf("got %v, expected %v", got, expected))
	}
}

func (s *suite) waitFor(description string, condition func() bool) {
	s.waitUntil(description, waitTimeout, condition)
}

// waitUntil polls condition, and fails the check if it is still false after timeout.
func (s *suite) waitUntil(description string, timeout time.Duration, condition func() bool) {
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	for !condition() {
		select {
		case <-ctx.Done():
			requireNoError(fmt.Errorf("waiting until %s: %w", description, ctx.Err()))
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }
