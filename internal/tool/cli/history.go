package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/stats"
)

const (
	historyVariable = "REDSTART_HISTORY"
	historyLines    = 1000
	maxHistoryLine  = 4096
)

// beforeSecret matches the words that a password may follow, such as requirepass.
var beforeSecret = regexp.MustCompile(`(?i)(pass|password|auth|auth2|secret|^setuser)$`)

// history is the lines that were typed, except any that may hold a password.
type history struct {
	path   string // empty if there is no file
	recall func(line string)
	stderr io.Writer
}

func historyPath() string {
	if path, set := os.LookupEnv(historyVariable); set {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".redstart_history")
}

// openHistory passes the stored lines to recall, as add does with later ones.
func openHistory(path string, recall func(string), stderr io.Writer) history {
	h := history{path, recall, stderr}
	if path == "" {
		return h
	}
	text, err := os.ReadFile(path)
	lines := slices.Collect(strings.Lines(string(text)))
	if len(lines) > 2*historyLines {
		lines = lines[len(lines)-historyLines:]
		err = os.WriteFile(path, []byte(strings.Join(lines, "")), 0o600)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		h.check(err)
	}
	for _, line := range lines {
		recall(strings.TrimSuffix(line, "\n"))
	}
	return h
}

func (h *history) check(err error) {
	if err != nil {
		fmt.Fprintf(h.stderr, "The history will not be saved: %v\n", err)
		h.path = ""
	}
}

// add appends to the file at once, so that several sessions can share it. A line
// that the server did not understand may be a misspelt AUTH, or a password typed
// by itself, so it can be recalled but is not stored.
func (h *history) add(line string, args [][]byte, reply resp.Value) {
	if mayHoldSecret(args) {
		return
	}
	h.recall(line)
	understood := reply.Kind != 0 && (!reply.IsError() || !bytes.HasPrefix(reply.Text, []byte("ERR")))
	if h.path == "" || !understood || len(line) > maxHistoryLine {
		return
	}
	f, err := os.OpenFile(h.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil {
		_, err = f.WriteString(line + "\n")
		err = errors.Join(err, f.Close())
	}
	h.check(err)
}

// mayHoldSecret is stricter than the server's log redaction, since a client cannot know what
// rename-command has called CONFIG or ACL.
func mayHoldSecret(args [][]byte) bool {
	if !slices.EqualFunc(args, stats.Redact(commandName(args), args), bytes.Equal) {
		return true
	}
	return slices.ContainsFunc(args[:len(args)-1], beforeSecret.Match)
}
