package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/peterh/liner"

	"github.com/redstart-db/redstart/internal/network/resp"
)

const promptHelp = `Type a command. Tab completes its name, and "help NAME" says what it does.
Up and Ctrl-R search the history. Ctrl-C ends a wait or a subscription, and Ctrl-D quits.
`

// prompt is an interactive session.
type prompt struct {
	*client
	history history
	// names holds every command in upper case, such as "GET" and "CONFIG SET".
	names map[string]bool
}

func (c *client) interact() error {
	if err := c.connect(context.Background()); err != nil {
		return err
	}
	editor := liner.NewLiner()
	defer func() { _ = editor.Close() }() // it fails only if the terminal has gone
	p := &prompt{client: c}
	editor.SetCtrlCAborts(true)
	editor.SetMultiLineMode(true)
	editor.SetTabCompletionStyle(liner.TabPrints)
	editor.SetCompleter(p.complete)
	p.history = openHistory(historyPath(), editor.AppendHistory, c.stderr)
	for {
		p.loadCommandNames()
		line, err := editor.Prompt(p.label())
		switch {
		case errors.Is(err, liner.ErrPromptAborted):
		case errors.Is(err, io.EOF):
			fmt.Fprintln(c.stderr)
			return nil
		case err != nil:
			return err
		case !p.runLine(line):
			return nil
		}
	}
}

func (p *prompt) label() string {
	_, label := p.address()
	if p.conn == nil {
		label = "not connected"
	}
	if p.db != 0 {
		label += fmt.Sprintf("[%d]", p.db)
	}
	if p.queued != nil {
		label += "(TX)"
	}
	return label + "> "
}

// runLine runs a line, and reports whether to prompt again.
func (p *prompt) runLine(line string) bool {
	args, ok := resp.SplitArgs([]byte(line))
	switch {
	case !ok:
		fmt.Fprintln(p.stderr, "Not sent:", errQuotes)
		return true
	case len(args) == 0:
		return true
	case resp.Is(args[0], "quit") || resp.Is(args[0], "exit"):
		return false
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if resp.Is(args[0], "help") {
		p.printHelp(ctx, args[1:])
		return true
	}
	inTransaction := p.queued != nil && !resp.Is(args[0], "exec")
	reply, err := p.run(ctx, args)
	p.history.add(line, args, reply)
	switch {
	case err == nil || errors.Is(err, errErrorReply):
		return true
	case ctx.Err() != nil:
		fmt.Fprintln(p.stderr)
		err = p.connect(context.Background())
	}
	if err != nil {
		fmt.Fprintln(p.stderr, "Error:", sanitize(err.Error()))
	}
	if inTransaction && p.queued == nil {
		fmt.Fprintln(p.stderr, "The transaction was discarded with the connection.")
	}
	return true
}

// loadCommandNames runs COMMAND once. It retries at the next prompt after NOAUTH or BUSY.
func (p *prompt) loadCommandNames() {
	if p.names != nil || p.conn == nil || p.queued != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), defaultTimeout)
	defer cancel()
	reply, err := p.call(ctx, "COMMAND")
	if err != nil && (strings.HasPrefix(err.Error(), "NOAUTH") || strings.HasPrefix(err.Error(), "BUSY")) {
		return
	}
	p.names = map[string]bool{}
	p.addNames(reply)
}

func (p *prompt) addNames(commands resp.Value) {
	const subcommands = 9
	for _, entry := range commands.Elems {
		if len(entry.Elems) > 0 {
			p.names[sanitize(strings.ToUpper(strings.ReplaceAll(string(entry.Elems[0].Text), "|", " ")))] = true
		}
		if len(entry.Elems) > subcommands {
			p.addNames(entry.Elems[subcommands])
		}
	}
}

// complete finishes the word being typed, in the letter case of the line.
func (p *prompt) complete(line string) (lines []string) {
	head, typed := "", strings.TrimLeft(line, " ")
	if word, rest, ok := strings.Cut(typed, " "); ok && strings.EqualFold(word, "help") {
		head, typed = word+" ", rest
	}
	for _, name := range slices.Sorted(maps.Keys(p.names)) {
		if !strings.HasPrefix(name, strings.ToUpper(typed)) || strings.Count(name, " ") != strings.Count(typed, " ") {
			continue
		}
		if typed == strings.ToLower(typed) {
			name = strings.ToLower(name)
		}
		lines = append(lines, head+name+" ")
	}
	return lines
}

func (p *prompt) printHelp(ctx context.Context, words [][]byte) {
	text := promptHelp
	if len(words) > 0 {
		text = p.fetchSummary(ctx, words) + "\n"
	}
	fmt.Fprint(p.out, text)
	_ = p.out.Flush() // the next reply reports a failure
}

func (p *prompt) fetchSummary(ctx context.Context, words [][]byte) string {
	if p.queued != nil {
		return "Help comes from the server, so it has to wait for the end of the transaction."
	}
	name := string(words[0])
	if len(words) > 1 {
		name += "|" + string(words[1])
	}
	if err := p.connect(ctx); err != nil {
		return sanitize(err.Error())
	}
	docs, err := p.call(ctx, "COMMAND", "DOCS", name)
	if err != nil {
		return sanitize(err.Error())
	}
	if len(docs.Elems) == 2 {
		for field := range slices.Chunk(docs.Elems[1].Elems, 2) {
			if len(field) == 2 && string(field[0].Text) == "summary" {
				return sanitize(string(field[1].Text))
			}
		}
	}
	return "The server has no such command."
}
