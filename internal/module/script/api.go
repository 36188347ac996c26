package script

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/lua"
	"github.com/redstart-db/redstart/internal/lua/number"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// The cost of a command, in the units of lua.State.Work. A few slow ones trigger a poll.
const (
	quickCommandWork = 50
	slowCommandWork  = 2500
)

var logLevels = [...]slog.Level{slog.LevelDebug, slog.LevelDebug, slog.LevelInfo, slog.LevelWarn}

// newRedisTable returns the part of the API that a library has while it loads.
func (m *luaVM) newRedisTable() *lua.Table {
	t := m.NewTable(0, 0)
	m.Define(t, "log", lua.Function(m.log))
	for level, name := range [...]string{"LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"} {
		m.Define(t, name, lua.Int(level))
	}
	packed := 0
	for part := range strings.SplitSeq(m.version, ".") {
		n, _ := strconv.Atoi(part)
		packed = packed<<8 | n
	}
	m.Define(t, "REDIS_VERSION", lua.String(m.version))
	m.Define(t, "REDIS_VERSION_NUM", lua.Int(packed))
	return t
}

// openAPI creates the global redis, and returns it.
func (m *luaVM) openAPI(r *run) *lua.Table {
	t := m.newRedisTable()
	m.Register(t, lua.Exports{
		"call": r.redisCall, "pcall": r.redisPCall, "acl_check_cmd": r.checkACL, "setresp": r.setRESP,
		"error_reply": errorReply, "status_reply": statusReply, "sha1hex": sha1hex, "set_repl": setRepl,
	})
	for i, name := range [...]string{"REPL_NONE", "REPL_AOF", "REPL_REPLICA", "REPL_ALL"} {
		m.Define(t, name, lua.Int(i))
	}
	m.Define(t, "REPL_SLAVE", t.Field(lua.NewName("REPL_REPLICA")))
	m.Define(m.Globals, "redis", t.Value())
	return t
}

func (r *run) redisCall(s *lua.State, args lua.Args) lua.Value {
	result, ok := r.runCommand(s, args)
	if !ok {
		s.Raise(result)
	}
	return result
}

func (r *run) redisPCall(s *lua.State, args lua.Args) lua.Value {
	result, _ := r.runCommand(s, args)
	return result
}

// runCommand runs a command and returns its reply, and false if that is an error.
func (r *run) runCommand(s *lua.State, args lua.Args) (lua.Value, bool) {
	if errorMessage := r.prepare(args); errorMessage != "" {
		return errorTable(s, errorMessage), false
	}
	c, cmd := r.call, r.request.Command()
	r.reply.Buf = r.reply.Buf[:0]
	if err := r.checkCommand(cmd); err != nil {
		r.reject(err)
	} else if r.replayed {
		c.NestedReplayed(&r.request, &r.reply)
	} else {
		if cmd.Flags&command.SendsValues != 0 && !r.wrote && !c.Engine.Nested() {
			c.Engine.Effects.CloseEntry() // The script has no writes yet that this could split.
		}
		rejected := cmd.Stats.Rejected
		_ = c.Nested(&r.request, &r.reply) // an error is the reply too
		r.wrote = r.wrote || cmd.Flags&command.Write != 0 && cmd.Stats.Rejected == rejected
	}
	work := slowCommandWork
	if cmd != nil && cmd.Flags&(command.Fast|command.Brief) != 0 {
		work = quickCommandWork
	}
	reply := r.reply.Buf
	s.Work(work + len(reply)>>4)
	ok := reply[0] != '-'
	if ok && s.Discarded() {
		return lua.Nil(), true
	}
	result, _ := toLua(s, reply)
	if ok && r.replayed {
		sortUnorderedReply(cmd, result)
	}
	return result, ok
}

// prepare builds the request, or returns an error message for invalid arguments.
func (r *run) prepare(args lua.Args) (errorMessage string) {
	if len(args) == 0 {
		return "ERR Please specify at least one argument for this redis lib call"
	}
	if len(args) > cap(r.request.Args) {
		r.request.Args = make([][]byte, len(args))
	}
	r.request.Args, r.digits = r.request.Args[:len(args)], r.digits[:0]
	words := r.request.Args
	for i, v := range args {
		switch {
		case v.IsString():
			words[i] = v.Bytes()
		case v.IsNumber():
			words[i] = r.formatNumber(v.Float())
		default:
			return "ERR Lua redis lib command arguments must be strings or integers"
		}
	}
	r.call.Engine.Prepare(&r.request, r.call.Client)
	return ""
}

// formatNumber formats a number as an argument. Unlike tostring, it loses no digit.
func (r *run) formatNumber(f float64) []byte {
	start := len(r.digits)
	switch {
	case r.replayed && !math.IsNaN(f) && !math.IsInf(f, 0):
		r.digits = strconv.AppendFloat(r.digits, f, 'g', legacyFloatDigits, 64)
	case f == 0:
		r.digits = append(r.digits, '0')
	case math.IsNaN(f):
		r.digits = number.Append(r.digits, f)
	default:
		r.digits = resp.AppendFloat(r.digits, f)
	}
	return slices.Clip(r.digits[start:])
}

// checkCommand returns an error if a script may not run the request.
func (r *run) checkCommand(cmd *engine.Command) error {
	e := r.call.Engine
	switch {
	case cmd == nil && e.Lookup(r.request.Args) == nil:
		return command.Error("ERR Unknown Redis command called from script")
	case cmd == nil:
		return command.Error("ERR Wrong number of args calling Redis command from script")
	case cmd.Flags&command.NoScript != 0 || r.replayed && cmd.Flags&command.SendsValues != 0:
		return command.Error("ERR This Redis command is not allowed from script")
	case r.readOnly && cmd.Flags&(command.Write|command.MayWrite) != 0:
		return command.Error("ERR Write commands are not allowed from read-only scripts.")
	case r.replayed:
		// The role and maxmemory restrict clients, not a replay.
		return nil
	case cmd.Flags&command.Stale == 0 && e.Role().StaleError != nil:
		return command.Error("ERR Can not execute the command on a stale replica")
	case r.wrote || cmd.Flags&command.Write == 0:
		// Once it has written, a script must not be stopped halfway.
		return nil
	case cmd.Flags&command.DenyOOM != 0 && r.program.flags&allowOOM == 0 && isOutOfMemory(r.call):
		return command.ErrOutOfMemory
	}
	return e.WriteError()
}

func (r *run) reject(err error) {
	e := r.call.Engine
	if r.replayed && r.replayErr == nil {
		r.replayErr = command.Errorf("the script cannot call %.64q: %v", r.request.Args[0], err)
	}
	if cmd := e.Lookup(r.request.Args); cmd != nil {
		cmd.Stats.Rejected++
	}
	e.ReplyError(&r.reply, err.Error())
}

func (r *run) checkACL(s *lua.State, args lua.Args) lua.Value {
	e := r.call.Engine
	switch errorMessage := r.prepare(args); {
	case errorMessage != "":
		s.Raise(errorTable(s, errorMessage))
	case e.Lookup(r.request.Args) == nil:
		raiseError(s, "Invalid command passed to redis.acl_check_cmd()")
	case r.request.Command() == nil:
		raiseError(s, "Wrong number of args for redis.acl_check_cmd()")
	}
	return lua.Bool(e.Access.Permits(r.call.Client, &r.request))
}

// parseIntArgument returns the only argument of a function, as C's int.
func parseIntArgument(s *lua.State, args lua.Args, function string) int {
	if len(args) != 1 {
		raiseError(s, "redis."+function+"() requires one argument.")
	}
	if f, ok := s.ToNumber(args[0]); ok {
		return int(number.Int64(f))
	}
	return 0
}

func (r *run) setRESP(s *lua.State, args lua.Args) lua.Value {
	version := parseIntArgument(s, args, "setresp")
	if version != 2 && version != 3 {
		raiseError(s, "RESP version must be 2 or 3.")
	}
	r.reply.RESP3 = version == 3
	return lua.None()
}

// setRepl checks its argument and changes nothing: a write that stayed out of
// the journal would be lost after it was acknowledged.
func setRepl(s *lua.State, args lua.Args) lua.Value {
	if parseIntArgument(s, args, "set_repl")&^3 != 0 {
		raiseError(s, "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")
	}
	return lua.None()
}

const errOneString = "ERR wrong number or type of arguments"

func errorReply(s *lua.State, args lua.Args) lua.Value {
	if len(args) != 1 || !args[0].IsString() {
		return errorTable(s, errOneString)
	}
	code, text, found := strings.Cut(strings.TrimPrefix(cText(s, args[0]), "-"), " ")
	if !found {
		code, text = "ERR", code
	}
	return errorTable(s, code+" "+strings.Trim(text, "\r\n"))
}

func statusReply(s *lua.State, args lua.Args) lua.Value {
	if len(args) != 1 || !args[0].IsString() {
		return errorTable(s, errOneString)
	}
	return wrap(s, nameOK, args[0])
}

func sha1hex(s *lua.State, args lua.Args) lua.Value {
	if len(args) != 1 {
		raiseError(s, "wrong number of arguments")
	}
	text := s.ToText(args[0]).Bytes()
	s.Work(len(text) >> 2)
	digits := sha1Hex(text)
	return s.NewBytes(digits[:])
}

func (m *luaVM) log(s *lua.State, args lua.Args) lua.Value {
	if len(args) < 2 {
		raiseError(s, "redis.log() requires two arguments or more.")
	}
	level, ok := s.ToNumber(args[0])
	if !ok {
		raiseError(s, "First argument must be a number (log level).")
	}
	if !(-1 < level && level < float64(len(logLevels))) {
		raiseError(s, "Invalid log level.")
	}
	text := s.Buffer()
	for i, v := range args[1:] {
		if i > 0 && v.IsText() {
			text = s.Append(text, " ")
		}
		text = s.Append(text, s.ToText(v).Str())
	}
	s.Work(slowCommandWork)
	m.engine.Logger.Log(context.Background(), logLevels[int(level)], "Script log message", "text", strings.Clone(s.Finish(text).Str()))
	return lua.None()
}
