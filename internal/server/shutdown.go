package server

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
)

func (s *Server) shutdownCommands() []engine.Command {
	const flags = command.Admin | command.NoScript | command.Loading | command.Stale | command.NoMulti | command.AllowBusy
	return []engine.Command{
		{Name: "shutdown", Arity: -1, Flags: flags, Group: "server", Run: s.shutdown,
			Since: "1.0.0", Summary: "Stops the server, after a snapshot if one is asked for or save rules are set."},
	}
}

func (s *Server) shutdown(c *engine.Call) error {
	options := make([]string, len(c.Args)-1)
	for i, arg := range c.Args[1:] {
		options[i] = strings.ToLower(string(arg))
		if !slices.Contains([]string{"save", "nosave", "now", "force", "abort"}, options[i]) {
			return command.ErrSyntax
		}
	}
	has := func(option string) bool { return slices.Contains(options, option) }
	switch {
	case has("save") && has("nosave"), has("abort") && len(slices.Compact(options)) > 1:
		return command.ErrSyntax
	case has("abort") && s.abortShutdown == nil:
		return command.Error("ERR No shutdown in progress.")
	case has("abort"):
		s.abortShutdown()
		c.Reply.OK()
		return nil
	case c.Engine.IsBusy() && !has("nosave"):
		return c.Engine.BusyError()
	case c.CanBlock() && s.mustWaitForReplicas(options):
		waiter, finish := c.Suspend(0, nil), s.beginReplicaWait(options)
		go func() {
			if err := finish(); err != nil {
				_ = s.Engine.Do(func() { // a stopped engine has closed the client
					waiter.Finish(func(w *resp.Writer) { w.Error(err.Error()) })
				})
			}
		}()
		return nil
	}
	return s.saveAndStop(options)
}

const errShutdownFailed command.Error = "ERR Errors trying to SHUTDOWN. Check logs."

// mustWaitForReplicas reports whether shutdown-timeout applies. The caller holds the lock.
func (s *Server) mustWaitForReplicas(options []string) bool {
	e := s.Engine
	return !slices.Contains(options, "now") && e.Config().ShutdownTimeout > 0 && !s.isGroupMember() && !e.IsBusy() &&
		s.replication.HasLaggingReplica()
}

// beginReplicaWait pauses writes. The caller holds the lock, and calls finish without
// it: that waits until no replica lags or shutdown-timeout passes, and then stops
// the server. Concurrent shutdowns are aborted together.
func (s *Server) beginReplicaWait(options []string) (finish func() error) {
	e := s.Engine
	timeout, wasPaused := time.Duration(e.Config().ShutdownTimeout)*time.Second, e.Paused()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	abortEarlier := s.abortShutdown
	s.abortShutdown = func() {
		cancel()
		if abortEarlier != nil {
			abortEarlier()
		}
	}
	e.Logger.Info("Waiting for lagging replicas before the shutdown", "timeout", timeout)
	e.Pause(timeout, false)
	return func() (err error) {
		defer cancel()
		for isWaiting := true; isWaiting; time.Sleep(5 * time.Millisecond) {
			stopped := e.Do(func() {
				isLagging := s.replication.HasLaggingReplica()
				switch {
				case errors.Is(ctx.Err(), context.Canceled):
					e.Logger.Warn("The shutdown was aborted")
					err = errShutdownFailed
				case isLagging && ctx.Err() == nil:
					return
				case isLagging:
					e.Logger.Warn("Shutting down although a replica lags, since shutdown-timeout has passed")
					fallthrough
				default:
					err = s.saveAndStop(options)
				}
				isWaiting, s.abortShutdown = false, nil
				if err != nil && !wasPaused {
					e.Unpause()
				}
			})
			if stopped != nil {
				return ignoreClosed(stopped)
			}
		}
		return err
	}
}

// ignoreClosed returns nil for the error of an engine that has shut down already.
func ignoreClosed(err error) error {
	if errors.Is(err, command.ErrClosed) {
		return nil
	}
	return err
}

// Shutdown does what SHUTDOWN does with the given options, in lower case. If it fails the
// server keeps running. It waits for a running script only if a snapshot is needed. The
// primary of a group first transfers leadership. The caller does not hold the lock.
func (s *Server) Shutdown(options []string) (err error) {
	s.transferLeadership()
	s.stopDuringScript(options)
	var finish func() error
	stopped := s.Engine.Do(func() {
		if s.mustWaitForReplicas(options) {
			finish = s.beginReplicaWait(options)
		} else {
			err = s.saveAndStop(options)
		}
	})
	if finish != nil {
		return finish()
	}
	return cmp.Or(ignoreClosed(stopped), err)
}

// stopDuringScript stops the server while a script is running, if that loses
// no acknowledged write that a snapshot would have kept.
func (s *Server) stopDuringScript(options []string) {
	e, c := s.Engine, s.Engine.Config()
	e.DoNow(func() {
		if e.IsBusy() && !slices.Contains(options, "save") && (c.AppendOnly || len(c.Save) == 0 || slices.Contains(options, "nosave")) {
			e.Stop(command.ErrClosed)
			s.stop(nil)
		}
	})
}

// saveAndStop holds the lock from the snapshot to the stop, so that no write is
// acknowledged in between.
func (s *Server) saveAndStop(options []string) error {
	err := s.storage.Shutdown(slices.Contains(options, "save"), slices.Contains(options, "nosave"))
	if err != nil && !slices.Contains(options, "force") {
		return errShutdownFailed
	}
	s.Engine.Stop(command.ErrClosed)
	s.stop(nil)
	return nil
}

// stopEngine is for Close, which cannot be refused and does not wait for a
// script. It returns why the last snapshot could not be taken.
func (s *Server) stopEngine() (err error) {
	s.stopDuringScript(nil)
	s.Engine.DoNow(func() {
		if s.Engine.Stopped() == nil {
			err = s.storage.Shutdown(false, false)
		}
		s.Engine.Stop(command.ErrClosed)
	})
	return err
}
