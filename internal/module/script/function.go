package script

import (
	"errors"
	"fmt"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/glob"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/rdb"
)

// Libraries returns the code of every library, which is immutable.
func (s *Service) Libraries() [][]byte {
	var codes [][]byte
	for _, l := range s.library.sorted() {
		codes = append(codes, l.code)
	}
	return codes
}

// EncodeState implements engine.ModuleState.
func (s *Service) EncodeState(e *rdb.Encoder) {
	for _, code := range s.Libraries() {
		e.Function(code)
	}
}

// DecodeState implements engine.ModuleState. It adds or replaces a library.
func (s *Service) DecodeState(e *engine.Engine, r *rdb.Reader) (decoded bool, err error) {
	if r.Record().Kind != rdb.Function {
		return false, nil
	}
	if _, err := s.load(e, &s.library, r.Record().Value, true, false); err != nil {
		return true, fmt.Errorf("cannot load the function library that ends at offset %d: %w", r.Offset(), err)
	}
	return true, nil
}

// FlushState implements engine.ModuleState. It removes every library.
func (s *Service) FlushState() { s.library, s.functionVM = librarySet{}, nil }

// Libraries are not keys, so a reply that depends on them calls DependOnGlobalState.

func (s *Service) fcall(c *engine.Call) error {
	c.DependOnGlobalState()
	f := s.library.find(c.Args[1])
	if f == nil {
		return command.Error("ERR Function not found")
	}
	if _, err := c.Int(2); err != nil {
		return command.Error("ERR Bad number of keys provided")
	}
	keys, err := countKeys(c)
	if err != nil {
		return err
	}
	return s.execute(c, s.functionVM, &f.program, keys)
}

func (s *Service) functionFlags(name []byte) flags {
	if f := s.library.find(name); f != nil {
		return f.flags
	}
	return undeclared
}

func (s *Service) functionLoad(c *engine.Call) error {
	c.DependOnGlobalState()
	last := len(c.Args) - 1
	for i := 2; i < last; i++ {
		if !c.Is(i, "replace") {
			return command.Errorf("ERR Unknown option given: %s", c.Args[i])
		}
	}
	l, err := s.load(c.Engine, &s.library, c.Args[last], last > 2, c.Context != engine.Replayed)
	if err != nil {
		return err
	}
	c.ChangedAll()
	c.Reply.String(l.name)
	return nil
}

func (s *Service) functionDelete(c *engine.Call) error {
	c.DependOnGlobalState()
	if !s.library.remove(string(c.Args[2])) {
		return command.Error("ERR Library not found")
	}
	c.ChangedAll()
	c.Reply.OK()
	return nil
}

func (s *Service) functionFlush(c *engine.Call) error {
	if len(c.Args) > 3 {
		return c.ErrSubcommand()
	}
	if !hasFlushMode(c) {
		return command.Error("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")
	}
	s.FlushState()
	c.ChangedAll()
	c.Reply.OK()
	return nil
}

func (s *Service) functionDump(c *engine.Call) error {
	c.DependOnGlobalState()
	c.Reply.Bulk(rdb.DumpFunctions(s.Libraries()))
	return nil
}

func (s *Service) functionRestore(c *engine.Call) error {
	c.DependOnGlobalState()
	if len(c.Args) > 4 {
		return c.ErrSubcommand()
	}
	flush, replace := len(c.Args) == 4 && c.Is(3, "flush"), len(c.Args) == 4 && c.Is(3, "replace")
	if len(c.Args) == 4 && !flush && !replace && !c.Is(3, "append") {
		return command.Error("ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.")
	}
	restored, err := s.readDump(c)
	if err != nil {
		return err
	}
	if flush {
		s.library = restored
	} else if err := s.library.merge(&restored, replace); err != nil {
		return err
	}
	c.ChangedAll()
	c.Reply.OK()
	return nil
}

func (s *Service) readDump(c *engine.Call) (restored librarySet, err error) {
	codes, err := rdb.ReadFunctions(c.Args[2])
	switch {
	case errors.Is(err, rdb.ErrPayload):
		return librarySet{}, command.Errorf("ERR DUMP %v", err)
	case errors.Is(err, rdb.ErrNotFunction):
		return librarySet{}, command.Errorf("ERR %v", err)
	case err != nil:
		return librarySet{}, command.Error("ERR Failed loading library payload")
	}
	for _, code := range codes {
		if _, err := s.load(c.Engine, &restored, code, false, c.Context != engine.Replayed); err != nil {
			return librarySet{}, err
		}
	}
	return restored, nil
}

// merge adds the libraries of another set, or changes nothing.
func (s *librarySet) merge(from *librarySet, replace bool) error {
	added := from.sorted()
	for _, l := range added {
		if s.libraries[l.name] != nil && !replace {
			return command.Errorf("ERR Library %s already exists", l.name)
		}
	}
	for _, l := range added {
		if err := s.checkConflicts(l, func(other *library) bool { return from.libraries[other.name] == nil }); err != nil {
			return err
		}
	}
	for _, l := range added {
		s.remove(l.name)
	}
	for _, l := range added {
		s.add(l)
	}
	return nil
}

func (s *Service) functionList(c *engine.Call) error {
	c.DependOnGlobalState()
	var pattern []byte
	withCode, filtered := false, false
	for i := 2; i < len(c.Args); i++ {
		switch {
		case !withCode && c.Is(i, "withcode"):
			withCode = true
		case filtered || !c.Is(i, "libraryname"):
			return command.Errorf("ERR Unknown argument %s", c.Args[i])
		case i == len(c.Args)-1:
			return command.Error("ERR library name argument was not given")
		default:
			i++
			pattern, filtered = c.Args[i], true
		}
	}
	mark, n := c.Reply.Mark(), 0
	for _, l := range s.library.sorted() {
		if !filtered || glob.MatchFold(pattern, l.name) {
			l.describe(c.Reply, withCode)
			n++
		}
	}
	c.Reply.ArrayAt(mark, n)
	return nil
}

func (l *library) describe(w *resp.Writer, withCode bool) {
	if withCode {
		w.Map(4)
	} else {
		w.Map(3)
	}
	for _, word := range [...]string{"library_name", l.name, "engine", "LUA", "functions"} {
		w.String(word)
	}
	w.Array(len(l.functions))
	for _, f := range l.functions {
		f.describe(w)
	}
	if withCode {
		w.String("library_code")
		w.Bulk(l.code)
	}
}

func (f *function) describe(w *resp.Writer) {
	w.Map(3)
	w.String("name")
	w.String(f.name)
	w.String("description")
	if f.description != nil {
		w.String(*f.description)
	} else {
		w.Null()
	}
	w.String("flags")
	names := command.FlagNames(f.flags, flagNames)
	w.Set(len(names))
	for _, name := range names {
		w.Status(name)
	}
}

func (s *Service) functionStats(c *engine.Call) error {
	r, w := &s.run, c.Reply
	if r.call != nil && r.program.kind == evalKind {
		return evalKind.busyError()
	}
	w.Map(2)
	w.String("running_script")
	if r.call == nil {
		c.DependOnGlobalState()
		w.Null()
	} else {
		w.Map(3)
		w.String("name")
		w.String(r.program.name)
		w.String("command")
		w.Buf = resp.AppendCommand(w.Buf, r.call.Args...)
		w.String("duration_ms")
		w.Int64((c.Engine.Clock.Elapsed() - r.started).Milliseconds())
	}
	w.String("engines")
	w.Map(1)
	w.String("LUA")
	w.Map(2)
	w.String("libraries_count")
	w.Int(len(s.library.libraries))
	w.String("functions_count")
	w.Int(s.library.count)
	return nil
}

func functionHelp(c *engine.Call) error {
	return c.Help("FUNCTION",
		"DELETE <library>", "    Remove a library and its functions.",
		"DUMP", "    Serialize every library, for RESTORE.",
		"FLUSH [ASYNC|SYNC]", "    Remove every library.",
		"KILL", "    Stop the running function, if it has not written.",
		"LIST [LIBRARYNAME <pattern>] [WITHCODE]", "    Describe libraries and their functions.",
		"LOAD [REPLACE] <code>", "    Add a library, whose first line is: #!lua name=<library>",
		"RESTORE <payload> [APPEND|REPLACE|FLUSH]", "    Load the libraries of a DUMP: added to the others, replacing those of the same name, or replacing all.",
		"STATS", "    Report the running function and count the libraries.")
}
