package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agext/levenshtein"

	"github.com/redstart-db/redstart/internal/network/resp"
)

// Load is [LoadWithStdin] for a caller that has no standard input.
func Load(args []string, moduleSettings ...ModuleSetting) (*Config, error) {
	return LoadWithStdin(args, nil, moduleSettings...)
}

// LoadWithStdin reads a command line as redis-server does: an optional
// configuration file, then stdin if the first or last argument is "-", then
// "--name value ..." options. Each overrides the one before. An error names the
// file and line, or the option, and never shows a secret.
func LoadWithStdin(args []string, stdin io.Reader, moduleSettings ...ModuleSetting) (*Config, error) {
	l := loader{c: Default()}
	l.c.AddSettings(moduleSettings)
	file, readsStdin, options := splitCommandLine(args)
	if file != "" {
		path, err := filepath.Abs(file)
		if err != nil {
			return nil, err
		}
		l.c.File = path
		if err := l.readFile(path); err != nil {
			return nil, err
		}
	}
	if readsStdin {
		if err := l.readStdin(stdin); err != nil {
			return nil, err
		}
	}
	if err := l.readOptions(options); err != nil {
		return nil, err
	}
	if s := l.c.findClusterConflict(); s != nil {
		return nil, s.badValue(s.get(l.c), s.unsupportedError())
	}
	if l.c.ACLFile != "" && len(l.c.Users) > 0 {
		return nil, fmt.Errorf("%s: users cannot be declared both here and in an aclfile; move them to %s",
			l.c.Users[0].Where, l.c.ACLFile)
	}
	dir, err := filepath.Abs(l.c.Dir)
	l.c.Dir = dir
	return l.c, err
}

type loader struct {
	c *Config
	// reading is the chain of files being read, outermost first.
	reading []string
	// sawSave is set by the first "save", which replaces the default rules.
	// Later ones add to it.
	sawSave bool
	// userFiles holds the file that declared each user.
	userFiles map[string]string
}

// splitCommandLine separates the configuration file and the "-" that names
// standard input from the options.
func splitCommandLine(args []string) (file string, readsStdin bool, options []string) {
	if len(args) > 0 && !strings.HasPrefix(args[0], "--") {
		file, args = args[0], args[1:]
		if file == "-" {
			file, readsStdin = "", true
		}
	}
	last := len(args) - 1
	if last < 0 || args[last] != "-" {
		return file, readsStdin, args
	}
	if last > 0 {
		name, isOption := strings.CutPrefix(strings.ToLower(args[last-1]), "--")
		if s := settingByName[name]; isOption && s != nil && !s.has(optionalValue) {
			return file, readsStdin, args // the "-" is that option's value
		}
	}
	return file, true, args[:last]
}

func (l *loader) readOptions(args []string) error {
	for len(args) > 0 {
		if args[0] == "--" {
			args = args[1:]
			continue
		}
		option, isOption := strings.CutPrefix(args[0], "--")
		if !isOption {
			return errors.New("command line: only the first argument may be a file; options start with --")
		}
		// Container files often give a name and its value as one argument.
		words, err := splitLine(option)
		if name, value, joined := strings.Cut(option, "="); joined && !strings.Contains(name, " ") {
			words, err = []string{name, value}, nil
		}
		if err != nil || len(words) == 0 {
			return errors.New("command line: an option has no name, or unbalanced quotes")
		}
		// A value may itself start with "--", except that "--save" may be bare.
		bareSave := strings.EqualFold(option, "save")
		for args = args[1:]; len(args) > 0; args = args[1:] {
			if strings.HasPrefix(args[0], "--") && (len(words) > 1 || bareSave) {
				break
			}
			words = append(words, args[0])
		}
		if err := l.apply(words, "command line"); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) readFile(path string) error {
	if slices.Contains(l.reading, path) {
		return fmt.Errorf("%s includes itself", path)
	}
	lines, err := ReadLines(path)
	if err != nil {
		return err
	}
	l.reading = append(l.reading, path)
	defer func() { l.reading = l.reading[:len(l.reading)-1] }()
	return l.applyLines(path, lines)
}

func (l *loader) readStdin(stdin io.Reader) error {
	const source = "standard input"
	if stdin == nil {
		return errors.New(`"-" names standard input, which this command does not read; name a file`)
	}
	data, err := io.ReadAll(stdin)
	if err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	lines, err := splitLines(source, data)
	if err != nil {
		return err
	}
	return l.applyLines(source, lines)
}

func (l *loader) applyLines(source string, lines []string) error {
	for i, line := range lines {
		where := fmt.Sprintf("%s:%d", source, i+1)
		words, err := splitLine(line)
		if err != nil {
			return fmt.Errorf("%s: %w", where, err)
		}
		if len(words) == 0 {
			continue
		}
		if err := l.apply(words, where); err != nil {
			return err
		}
	}
	return nil
}

// ReadLines returns the lines of a configuration or ACL file, without their
// endings and without the byte order mark that Windows editors add.
func ReadLines(path string) ([]string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return splitLines(path, data)
}

func splitLines(source string, data []byte) ([]string, error) {
	content := strings.TrimPrefix(string(data), "\ufeff")
	if strings.Contains(content, "\x00") {
		return nil, fmt.Errorf("%s holds NUL bytes; save it as UTF-8 text", source)
	}
	// A lone CR must end a line, or a leading comment would hide the whole file.
	content = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(content)
	return strings.Split(strings.TrimSuffix(content, "\n"), "\n"), nil
}

// splitLine returns a directive's words, or none for a blank line or a comment.
func splitLine(line string) ([]string, error) {
	line = strings.TrimSpace(line)
	if strings.HasPrefix(line, "#") {
		return nil, nil
	}
	return splitQuoted(line)
}

func splitQuoted(line string) ([]string, error) {
	args, ok := resp.SplitArgs([]byte(line))
	if !ok {
		return nil, errors.New("unbalanced quotes")
	}
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = string(arg)
	}
	return words, nil
}

// apply applies one directive, and prefixes any error with where.
func (l *loader) apply(words []string, where string) error {
	if key := l.c.directiveKey(words); key != "" && l.file() != "" && l.file() != l.c.File {
		if l.c.included == nil {
			l.c.included = map[string]bool{}
		}
		l.c.included[key] = true
	}
	var err error
	switch name, args := strings.ToLower(words[0]), words[1:]; {
	case name == "include" && len(args) == 1:
		err = l.include(args[0])
	case name == "user" && len(args) >= 1:
		err = l.addUser(User{Name: args[0], Rules: args[1:], Where: where})
	case name == "rename-command" && len(args) == 2:
		l.c.Renames = append(l.c.Renames, Rename{From: args[0], To: args[1], Where: where})
	case name == "loadmodule":
		err = errors.New("loadmodule: modules are not supported, and their commands and data would be missing")
	case name == "sentinel":
		err = errors.New("sentinel: there is no Sentinel process; a group answers as its own Sentinel on sentinel-port")
	case name == "role":
		err = ErrRoles
	case slices.Contains(directives, name):
		err = fmt.Errorf("%s: wrong number of arguments", name)
	default:
		err = l.set(words[0], args)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", where, err)
	}
	return nil
}

// ErrRoles refuses Valkey's role declarations, and the ACL rule that assigns them.
var ErrRoles = errors.New("ACL roles are not supported; give each user the role's rules as a selector, in parentheses")

// directives are the lines that are not settings.
var directives = []string{"include", "user", "rename-command"}

// file returns the file being read, or "" for the command line.
func (l *loader) file() string {
	if len(l.reading) == 0 {
		return ""
	}
	return l.reading[len(l.reading)-1]
}

func (l *loader) include(pattern string) error {
	paths, err := expandInclude(l.c.Dir, pattern)
	if err != nil {
		return fmt.Errorf("include %s: %w", pattern, err)
	}
	for _, path := range paths {
		if err := l.readFile(path); err != nil {
			return err
		}
	}
	return nil
}

// addUser lets one file replace a user from another, which is how a rewritten
// file overrides an included one.
func (l *loader) addUser(user User) error {
	if file, declared := l.userFiles[user.Name]; declared && file == l.file() {
		return fmt.Errorf("user %q is declared twice", user.Name)
	}
	if l.userFiles == nil {
		l.userFiles = map[string]string{}
	}
	l.userFiles[user.Name] = l.file()
	l.c.Users = slices.DeleteFunc(l.c.Users, func(u User) bool { return u.Name == user.Name })
	l.c.Users = append(l.c.Users, user)
	return nil
}

func (l *loader) set(name string, args []string) error {
	s := l.c.findSetting(strings.ToLower(name))
	if s == nil {
		return l.c.unknownDirective(name)
	}
	if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "#") }); i > 0 {
		return fmt.Errorf("%s: a comment must be on a line of its own", s.name)
	}
	if (len(args) == 0 && !s.has(optionalValue)) || (len(args) > 1 && !s.has(multiWord)) {
		return fmt.Errorf("%s: wrong number of arguments: it takes one, in quotes if it holds spaces", s.name)
	}
	// As in Redis, a list in one argument is unquoted again: --save '""' is empty.
	if s.has(multiWord) && len(args) == 1 {
		if words, err := splitQuoted(args[0]); err == nil {
			args = words
		}
	}
	value := strings.Join(args, " ")
	if s.name == "dir" {
		if value == "" {
			return errors.New("dir: the path is empty")
		}
		value = l.c.Path(value) // Redis changes directory at each dir line
	}
	earlierRules := l.c.Save
	if err := l.c.Set(name, value); err != nil {
		return err
	}
	switch {
	case s.name == "save":
		if l.sawSave && len(l.c.Save) > 0 {
			l.c.Save = append(earlierRules, l.c.Save...)
		}
		l.sawSave = true
	case s.name == "appendonly":
		l.c.AppendOnlyGiven = true
	case s.has(noEffect) && !slices.Contains(l.c.Ignored, s.name):
		l.c.Ignored = append(l.c.Ignored, s.name)
	}
	return nil
}

func (s *setting) badValue(value string, err error) error {
	if s.has(secret) {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return fmt.Errorf("%s %q: %w", s.name, value, err)
}

// unknownDirective names a directive that does not exist, and the nearest that
// does. It shows only what could be a name: the rest might be a password joined to it.
func (c *Config) unknownDirective(name string) error {
	const maxNameLength = 64
	if end := strings.IndexAny(name, "=:,; \t\u00a0"); end >= 0 {
		return fmt.Errorf("%.*q must be followed by a plain space and its value", maxNameLength, name[:end])
	}
	name = name[:min(len(name), maxNameLength)]
	known := slices.Clone(directives)
	for _, s := range c.allSettings() {
		known = append(known, s.names()...)
	}
	distance := func(other string) int { return levenshtein.Distance(strings.ToLower(name), other, nil) }
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	return fmt.Errorf("unknown directive %q; the nearest is %q", name, nearest)
}
