package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// scanKeys is --scan. It prints the keys of one server, each as a reply.
func (c *client) scanKeys(ctx context.Context) error {
	if err := c.connect(ctx); err != nil {
		return err
	}
	for cursor := "0"; ; time.Sleep(c.interval) {
		reply, err := c.call(ctx, "SCAN", cursor, "MATCH", c.scanPattern, "COUNT", strconv.Itoa(c.scanCount))
		if err != nil {
			return fmt.Errorf("SCAN failed: %w", err)
		}
		if len(reply.Elems) != 2 {
			return errors.New("the reply to SCAN is not a cursor and a list of keys")
		}
		for _, key := range reply.Elems[1].Elems {
			if err := c.print("scan", key); err != nil {
				return err
			}
		}
		if cursor = string(reply.Elems[0].Text); cursor == "0" {
			return nil
		}
	}
}

// pipeInput is --pipe. It sends in while it reads the replies, and finds the last
// of those by a final ECHO of a random marker.
func (c *client) pipeInput(ctx context.Context, in io.Reader) error {
	if err := c.connect(ctx); err != nil {
		return err
	}
	conn, marker := c.conn, rand.Text()
	var isSent atomic.Bool
	extendDeadline := func() {
		if c.pipeTimeout > 0 && isSent.Load() {
			_ = conn.SetReadDeadline(time.Now().Add(c.pipeTimeout)) // a closed connection fails the read
		}
	}
	sendErrors := make(chan error, 1)
	go func() {
		// The line ending completes a last inline command that lacks one.
		trailer := resp.AppendCommand([]byte("\r\n"), "ECHO", marker)
		if _, err := io.Copy(conn, io.MultiReader(in, strings.NewReader(string(trailer)))); err != nil {
			sendErrors <- err
			_ = conn.Close() // ends the read
		}
		isSent.Store(true)
		extendDeadline()
	}()
	replyCount, errorCount := 0, 0
	for ; ; extendDeadline() {
		reply, err := conn.ReadReply()
		if err != nil {
			if len(sendErrors) > 0 {
				err = <-sendErrors
			}
			return fmt.Errorf("--pipe stopped after %d replies: %w", replyCount, err)
		}
		if string(reply.Text) == marker {
			break
		}
		if strings.HasPrefix(string(reply.Text), "NOAUTH") && reply.IsError() { // ECHO would be refused too
			return errors.New(string(reply.Text))
		}
		replyCount++
		if reply.IsError() {
			errorCount++
			fmt.Fprintln(c.stderr, sanitize(string(reply.Text)))
		}
	}
	fmt.Fprintf(c.out, "errors: %d, replies: %d\n", errorCount, replyCount)
	if err := c.out.Flush(); err != nil || errorCount == 0 {
		return err
	}
	return errErrorReply
}

// downloadSnapshot is --rdb and --functions-rdb. It replaces the file only with
// a complete snapshot.
func (c *client) downloadSnapshot(ctx context.Context) error {
	if err := c.connect(ctx); err != nil {
		return err
	}
	path, request := c.rdbFile, []string{"REPLCONF", "rdb-only", "1"}
	if path == "" {
		path, request = c.functionsFile, append(request, "rdb-filter-only", "functions")
	}
	// The rename would replace a device or link, such as /dev/stdout.
	if info, err := os.Lstat(path); path != "-" && err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; name one, or - for standard output", path)
	}
	if _, err := c.call(ctx, request...); err != nil {
		return fmt.Errorf("REPLCONF failed: %w", err)
	}
	if err := c.conn.Send("SYNC"); err != nil {
		return err
	}
	size, endMark, err := c.conn.ReadSnapshotHeader()
	if endMark != "" {
		err = respclient.UnexpectedReply("$EOF:" + endMark)
	}
	if err != nil {
		return fmt.Errorf("SYNC failed: %w", err)
	}
	copySnapshot := func(out io.Writer) error {
		if copied, err := io.CopyN(out, c.conn, size); err != nil {
			return fmt.Errorf("the transfer stopped after %d of %d bytes: %w", copied, size, err)
		}
		return nil
	}
	if path == "-" {
		return errors.Join(copySnapshot(c.out), c.out.Flush())
	}
	return vfs.WriteAtomic(vfs.OS(), path, func(file vfs.File) error { return copySnapshot(io.NewOffsetWriter(file, 0)) })
}
