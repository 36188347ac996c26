// Package cli is "redstart cli", a client for any server of the Redis protocol.
// It runs the command on its command line, or those on its standard input, or
// else prompts for them.
//
// A command is sent again only where a cluster redirects it, since after a lost connection its
// outcome is unknown. Nothing that a server sends reaches a terminal as a control sequence,
// unless --raw asks for that.
package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/term"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/server"
)

var (
	// errErrorReply reports an error reply, which has already been printed.
	errErrorReply = errors.New("the server refused a command")
	errQuotes     = errors.New("a quote is left open, or is not followed by a space")
)

// Main runs the client, and returns its exit status.
func Main(args []string, in io.Reader, out, stderr io.Writer) int {
	o, err := parseOptions(args, out)
	if err == nil {
		c := &client{options: o, out: bufio.NewWriter(out), stderr: stderr}
		if c.format == formatDefault && isTerminal(out) {
			c.format = formatTyped
		}
		c.format = cmp.Or(c.format, formatRaw)
		defer c.disconnect()
		err = c.start(in)
	}
	switch {
	case err == nil || errors.Is(err, flag.ErrHelp):
		return 0
	case !errors.Is(err, errErrorReply):
		fmt.Fprintln(stderr, "redstart cli:", sanitize(err.Error()))
	}
	return 1
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

func (c *client) start(in io.Reader) error {
	if c.showVersion {
		fmt.Fprintf(c.out, "redstart-cli %s (redstart %s)\n", server.RedisVersion, server.Version())
		return c.out.Flush()
	}
	if c.askPassword {
		fmt.Fprint(c.stderr, "Password: ")
		password, err := term.ReadPassword(int(os.Stdin.Fd()))
		fmt.Fprintln(c.stderr)
		if err != nil {
			return fmt.Errorf("--askpass needs a terminal: %w", err)
		}
		c.password = string(password)
	}
	switch {
	case len(c.command) > 0 && (c.scan || c.pipe || c.rdbFile != "" || c.functionsFile != ""):
		return errors.New("--scan, --pipe, --rdb and --functions-rdb take no command")
	case c.scan:
		return c.scanKeys(context.Background())
	case c.pipe:
		return c.pipeInput(context.Background(), in)
	case c.rdbFile != "" || c.functionsFile != "":
		return c.downloadSnapshot(context.Background())
	case len(c.command) > 0 || c.scriptFile != "":
		return c.runArguments(in)
	case isTerminal(in) && isTerminal(os.Stdout):
		return c.interact()
	default:
		return c.runLines(in)
	}
}

// buildCommand returns the command that the arguments, --eval, -x and -X describe.
func (c *client) buildCommand(in io.Reader) (args [][]byte, err error) {
	for i, word := range c.command {
		arg := []byte(word)
		if c.quotedInput {
			if arg, err = unquoteArgument(word); err != nil {
				return nil, fmt.Errorf("--quoted-input: argument %d: %w", i+1, err)
			}
		}
		args = append(args, arg)
	}
	inputIndex := slices.Index(c.command, c.inputTag)
	if c.lastFromInput {
		inputIndex, args = len(args), append(args, nil)
	}
	if c.lastFromInput || c.inputTag != "" {
		if inputIndex < 0 {
			return nil, fmt.Errorf("-X: no argument equals %q", c.inputTag)
		}
		if args[inputIndex], err = io.ReadAll(in); err != nil {
			return nil, err
		}
	}
	if c.scriptFile == "" {
		return args, nil
	}
	script, err := os.ReadFile(c.scriptFile)
	if err != nil {
		return nil, fmt.Errorf("--eval: %w", err)
	}
	keyCount := len(args)
	if comma := slices.Index(c.command, ","); comma >= 0 {
		keyCount, args = comma, slices.Delete(args, comma, comma+1)
	}
	return append([][]byte{[]byte("EVAL"), script, []byte(strconv.Itoa(keyCount))}, args...), nil
}

func (c *client) runArguments(in io.Reader) error {
	args, err := c.buildCommand(in)
	if err != nil {
		return err
	}
	for done := 0; c.repeat < 0 || done < c.repeat; done++ {
		if done > 0 {
			time.Sleep(c.interval)
		}
		if _, err := c.run(context.Background(), args); err != nil {
			return err
		}
	}
	return nil
}

// runLines continues after an error reply, as a pipeline would. It stops at a line that it
// cannot parse, since a transaction must not run without that line.
func (c *client) runLines(in io.Reader) (replyErr error) {
	lines := bufio.NewReader(in)
	for number, ended := 1, false; !ended; number++ {
		line, err := lines.ReadBytes('\n')
		if ended = err != nil; ended && !errors.Is(err, io.EOF) {
			return err
		}
		args, ok := resp.SplitArgs(line)
		if !ok {
			return fmt.Errorf("line %d: %w", number, errQuotes)
		}
		if len(args) == 0 {
			continue
		}
		if _, err := c.run(context.Background(), args); errors.Is(err, errErrorReply) {
			replyErr = err
		} else if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	return replyErr
}
