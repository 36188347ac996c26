package conn

import (
	"context"
	"errors"
	"math"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/effect"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/wake"
)

// Errors that end a Session.
var (
	// ErrGone means that the session had ended before the command could run.
	ErrGone = errors.New("the session is closed")
	// ErrLost means that it ended with the command's outcome unknown.
	ErrLost = errors.New("the session was closed before the reply")
)

// Session is an in-process client, whose requests are not encoded. It speaks RESP3, and is for one
// goroutine at a time.
type Session struct {
	engine       *engine.Engine
	client       *engine.Client
	batch        engine.Batch
	next         int // 1 once the request has run
	state        engine.State
	woken        signal
	pendingFlush effect.PendingFlush
}

// signal is a Session's engine.Driver.
type signal chan struct{}

func (s signal) Wake() { wake.Raise(s) }

func (s signal) Drop() { s.Wake() }
func (signal) Detach() {}

// NewSession connects a client.
func NewSession(e *engine.Engine) (*Session, error) {
	s := &Session{engine: e, woken: make(signal, 1)}
	c, err := New(e, s.woken, engine.Peer{Addr: "embedded:0", LocalAddr: "embedded:0", FD: -1, Local: true, Embedded: true})
	if err != nil {
		return nil, err
	}
	s.client = c.client
	e.DoNow(func() {
		s.client.SetRESP3(true)
		s.client.Share(false)
	})
	return s, nil
}

// Close disconnects the client.
func (s *Session) Close() {
	s.engine.DoNow(func() { s.engine.Disconnect(s.client) })
}

// Prepare sets the request that Run runs, and returns its command, or nil.
func (s *Session) Prepare(args [][]byte) *engine.Command {
	s.batch.Reset()
	s.batch.Requests = append(s.batch.Requests, engine.Request{Args: args})
	s.engine.Prepare(&s.batch.Requests[0], s.client)
	return s.batch.Requests[0].Command()
}

// Run returns the request's reply, valid until the next Run, once it is durable.
// An error ends the session.
func (s *Session) Run(ctx context.Context) ([]byte, error) {
	const maxKept = 64 << 10
	out := &s.client.Out
	out.Buf, s.next = out.Buf[:0], 0
	if cap(out.Buf) > maxKept {
		out.Buf = nil
	}
	s.runTurn(false)
	if s.state.Waiting || s.state.Killed || s.state.Log != nil {
		if err := s.await(ctx); err != nil {
			s.Close()
			return nil, err
		}
	}
	return out.Buf, nil
}

// runTurn serves the client. With isLast it cancels a command that is still blocked, in the same hold of
// the lock, so that no popped element is lost.
func (s *Session) runTurn(isLast bool) {
	s.state = engine.State{Killed: true} // remains after a panic
	defer s.pendingFlush.Run(true)
	s.engine.RunBatch(&s.pendingFlush, func(x *engine.Executor) {
		ran := s.next
		s.next = 1 // so does this
		s.next = x.Serve(s.client, &s.batch, ran, 1, math.MaxInt)
		if s.state = s.client.State(); isLast && s.state.Waiting {
			s.engine.Disconnect(s.client)
		}
	})
}

func (s *Session) await(ctx context.Context) error {
	for !s.state.Killed && (s.state.Waiting || s.next == 0) {
		select {
		case <-s.woken:
			s.runTurn(false)
		case <-ctx.Done():
			s.runTurn(true)
			if s.state.Waiting {
				return context.Cause(ctx)
			}
		}
	}
	switch {
	case s.state.Killed && s.next == 0:
		return ErrGone
	case s.state.Killed:
		return ErrLost
	case s.state.Log != nil && s.state.Log.Released() < s.state.Need:
		// ctx is ignored: the command has run, and its reply, which may hold the only
		// copy of a popped element, is one disk write away.
		if err := journal.WaitForRelease(context.Background(), s.state.Log, s.state.Need); err != nil {
			return errors.Join(ErrLost, err)
		}
	}
	return nil
}
