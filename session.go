package redstart

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/conn"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// ErrClosed is the error of a command on a server or session that has closed.
var ErrClosed = errors.New("redstart: closed")

// Session is a sequence of commands that share a connection's state: the chosen
// database, watched keys and a transaction. It is for one goroutine at a time.
type Session struct {
	conn   *conn.Session
	text   []byte
	args   [][]byte
	shared bool // it serves Server.Do, so its state must not change
	closed bool
	stale  bool // it had been closed before its last command began
}

// Session begins a session, which the caller closes.
func (s *Server) Session() (*Session, error) {
	c, err := conn.NewSession(s.server.Engine)
	switch {
	case errors.Is(err, command.ErrClosed):
		return nil, ErrClosed
	case err != nil:
		return nil, Error(err.Error())
	}
	return &Session{conn: c}, nil
}

// Close ends the session, and discards a transaction that it has begun.
func (s *Session) Close() {
	s.closed = true
	s.conn.Close()
}

// Do is Server.Do within the session. If the context ends a blocked command, the
// session is closed.
func (s *Session) Do(ctx context.Context, args ...any) (Reply, error) {
	if err := ctx.Err(); err != nil {
		return Reply{}, err
	}
	if err := s.encode(args); err != nil {
		return Reply{}, err
	}
	if cmd := s.conn.Prepare(s.args); cmd != nil && (cmd.Flags&command.NoScript != 0 || cmd.Name == "select") {
		if err := s.checkSupported(cmd.Name); err != nil {
			return Reply{}, err
		}
	}
	raw, err := s.conn.Run(ctx)
	if err == nil && len(raw) == 0 { // An earlier reply was its last, as after killing itself.
		s.conn.Close()
		err = conn.ErrGone
	}
	if err != nil {
		s.closed, s.stale = true, errors.Is(err, conn.ErrGone)
		if s.stale || errors.Is(err, conn.ErrLost) {
			err = fmt.Errorf("%w: %w", ErrClosed, err)
		}
		return Reply{}, err
	}
	reply := Reply{string(raw)}
	if raw[0] == '-' {
		return Reply{}, reply.Err()
	}
	return reply, nil
}

func (s *Session) checkSupported(command string) error {
	switch command {
	case "subscribe", "psubscribe", "ssubscribe", "unsubscribe", "punsubscribe", "sunsubscribe", "monitor",
		"client|reply", "client|tracking", "hello", "reset", "quit", "sync", "psync", "replconf":
		return fmt.Errorf("redstart: %s needs a connection: use a client with Server.Dial", command)
	case "select", "multi", "watch", "auth", "client|no-touch":
		if s.shared {
			return fmt.Errorf("redstart: %s needs a connection's state: use Server.Session", command)
		}
	}
	return nil
}

func (s *Session) encode(args []any) error {
	const maxRetainedBytes = 64 << 10
	if len(args) == 0 {
		return errors.New("redstart: no command")
	}
	if cap(s.text) > maxRetainedBytes {
		s.text, s.args = nil, nil
	}
	text, words := s.text[:0], s.args[:0]
	for i, arg := range args {
		start := len(text)
		switch arg := arg.(type) {
		case string:
			text = append(text, arg...)
		case []byte:
			text = append(text, arg...)
		default:
			var ok bool
			if text, ok = appendScalar(text, reflect.ValueOf(arg)); !ok {
				return fmt.Errorf("redstart: argument %d is a %v: pass a string, bytes, an integer or a float",
					i, reflect.TypeOf(arg))
			}
		}
		words = append(words, text[start:len(text):len(text)])
	}
	s.text, s.args = text, words
	return nil
}

// appendScalar takes named types too, except a Duration, whose unit the command
// would misread.
func appendScalar(text []byte, v reflect.Value) (_ []byte, ok bool) {
	switch {
	case v.CanInt() && v.Type() != reflect.TypeFor[time.Duration]():
		return strconv.AppendInt(text, v.Int(), 10), true
	case v.CanUint():
		return strconv.AppendUint(text, v.Uint(), 10), true
	case v.CanFloat():
		return resp.AppendFloat(text, v.Float()), true
	case v.Kind() == reflect.String:
		return append(text, v.String()...), true
	}
	return text, false
}

// sessionPool keeps idle sessions for Server.Do. It is not a sync.Pool, which would drop
// them without disconnecting them.
type sessionPool struct {
	last atomic.Pointer[Session]
	mu   sync.Mutex
	rest []*Session
}

func (p *sessionPool) get() *Session {
	if s := p.last.Swap(nil); s != nil {
		return s
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.rest) == 0 {
		return nil
	}
	s := p.rest[len(p.rest)-1]
	p.rest = p.rest[:len(p.rest)-1]
	return s
}

func (p *sessionPool) put(s *Session) {
	const maxIdleSessions = 256
	if p.last.CompareAndSwap(nil, s) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.rest) < maxIdleSessions {
		p.rest = append(p.rest, s)
	} else {
		s.Close()
	}
}
