package script

import (
	"crypto/sha1"
	"encoding/hex"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
)

const errNoScript command.Error = "NOSCRIPT No matching script. Please use EVAL."

func sha1Hex(text []byte) (digits [shaLength]byte) {
	sum := sha1.Sum(text)
	hex.Encode(digits[:], sum[:])
	return digits
}

// countKeys returns how many of the arguments of EVAL or FCALL are keys.
func countKeys(c *engine.Call) (int, error) {
	n, err := c.Int(2)
	switch {
	case err != nil:
		return 0, err
	case n > int64(len(c.Args)-3):
		return 0, command.Error("ERR Number of keys can't be greater than number of args")
	case n < 0:
		return 0, command.Error("ERR Number of keys can't be negative")
	}
	return int(n), nil
}

func (s *Service) eval(c *engine.Call) error {
	keys, err := countKeys(c)
	if err != nil {
		return err
	}
	script := s.cache.bySource[string(c.Args[1])]
	if script == nil {
		if script, err = s.compile(c, c.Args[1]); err != nil {
			return err
		}
		s.cache.add(script)
	}
	if c.Context == engine.Replayed {
		// The sender assumes that the script stays cached. If pin fails, so does a later EVALSHA.
		s.cache.pin(script)
	}
	s.cache.touch(script)
	return s.execute(c, s.evalVM, &script.program, keys)
}

func (s *Service) evalSHA(c *engine.Call) error {
	if len(c.Args[1]) != shaLength {
		return errNoScript
	}
	keys, err := countKeys(c)
	if err != nil {
		return err
	}
	script := s.cache.findSHA(c.Args[1])
	if script == nil {
		return errNoScript
	}
	s.cache.touch(script)
	return s.execute(c, s.evalVM, &script.program, keys)
}

func (s *Service) cachedFlags(sha []byte) flags {
	if script := s.cache.findSHA(sha); script != nil {
		return script.flags
	}
	return undeclared
}

func (s *Service) compile(c *engine.Call, source []byte) (*cachedScript, error) {
	f, skip, err := parseShebang(source)
	if err != nil {
		return nil, err
	}
	if s.evalVM == nil {
		s.evalVM = newEvalVM(s)
	}
	m, sha := s.evalVM, sha1Hex(source)
	script := &cachedScript{source: string(source), program: program{kind: evalKind, name: string(sha[:]), flags: f, transient: true}}
	m.begin(c.Engine, false)
	defer m.End()
	if script.fn, err = m.compile(script.source[skip:], "@user_script"); err != nil {
		return nil, command.Errorf("ERR Error compiling script (new function): %v", err)
	}
	size, _ := m.AnalyzeReachable(script.fn)
	script.size = len(source) + size
	return script, nil
}

func (s *Service) scriptLoad(c *engine.Call) (err error) {
	script := s.cache.bySource[string(c.Args[2])]
	if script == nil {
		if script, err = s.compile(c, c.Args[2]); err != nil {
			return err
		}
	}
	if !s.cache.pin(script) {
		return command.Errorf("OOM loaded scripts would take over %d bytes; use SCRIPT FLUSH", maxLoadedBytes)
	}
	c.Reply.String(script.name)
	return nil
}

func (s *Service) scriptExists(c *engine.Call) error {
	c.Reply.Array(len(c.Args) - 2)
	for _, sha := range c.Args[2:] {
		c.Reply.Flag(s.cache.findSHA(sha) != nil)
	}
	return nil
}

// hasFlushMode reports whether a FLUSH subcommand has SYNC, ASYNC or no option.
// They are all the same: Go frees in the background.
func hasFlushMode(c *engine.Call) bool {
	return len(c.Args) == 2 || len(c.Args) == 3 && (c.Is(2, "sync") || c.Is(2, "async"))
}

func (s *Service) scriptFlush(c *engine.Call) error {
	if !hasFlushMode(c) {
		return command.Error("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
	}
	s.cache, s.evalVM = cache{evicted: s.cache.evicted}, nil
	c.Reply.OK()
	return nil
}

func scriptHelp(c *engine.Call) error {
	return c.Help("SCRIPT",
		"EXISTS <sha1> [<sha1> ...]", "    Report which of the scripts are in the cache.",
		"FLUSH [ASYNC|SYNC]", "    Empty the cache.",
		"KILL", "    Stop the running script, if it has not written.",
		"LOAD <script>", "    Compile a script and keep it, without running it.")
}
