package server_test

import (
	"errors"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/redstart-db/redstart/internal/server/servertest"
)

// fillDisk fails the journal with a write that does not fit.
func fillDisk(f *Fixture) {
	f.Files.SetCapacity(f.Files.Used())
	f.Connect().ExpectClosed("SET", "large", strings.Repeat("x", 1<<20))
}

// waitForReply repeats a command, and advances the clocks, until its reply is as expected.
func waitForReply(c *Client, servers []*Fixture, expected string, args ...string) {
	c.T.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		reply := Format(c.Do(args...))
		if reply == expected {
			return
		} else if time.Now().After(deadline) {
			c.T.Fatalf("%q: got %s, expected %s", args, reply, expected)
		}
		for _, f := range servers {
			f.Advance(100 * time.Millisecond)
		}
	}
}

func TestReplicationContinuesAfterEitherSideRecoversFromAFullDisk(t *testing.T) {
	port := FreePort(t)
	primary := Start(t, "--bind", "127.0.0.1", "--port", port)
	replica := Start(t, "--replicaof", "127.0.0.1", port)
	servers, writer, reader := []*Fixture{primary, replica}, primary.Connect(), replica.Connect()
	writer.Expect("1", "INCR", "n")
	waitForReply(reader, servers, "1", "GET", "n")

	fillDisk(primary)
	writer.Expect("MISCONF", "INCR", "n")
	primary.Files.SetCapacity(1 << 40)
	waitForReply(writer, servers, "2", "INCR", "n")
	waitForReply(reader, servers, "2", "GET", "n")
	reader.Expect("1048576", "STRLEN", "large")

	replica.Files.SetCapacity(replica.Files.Used())
	writer.Expect("2097152", "APPEND", "large", strings.Repeat("x", 1<<20))
	for !strings.Contains(Format(reader.Do("INFO", "persistence")), "aof_last_write_status:err") {
		time.Sleep(10 * time.Millisecond)
	}
	writer.Expect("3", "INCR", "n")
	replica.Files.SetCapacity(1 << 40)
	waitForReply(reader, servers, "3", "GET", "n")
	reader.Expect("2097152", "STRLEN", "large")
}

func TestGroupMemberStopsOnAFullDiskAndRestartsWithItsCommittedWrites(t *testing.T) {
	port := FreePort(t)
	args := []string{"--bind", "127.0.0.1", "--port", port, "--group", "127.0.0.1:" + port}
	member := Start(t, args...)
	waitForReply(member.Connect(), nil, "OK", "SET", "k", "committed")
	member.Files.SetCapacity(member.Files.Used())
	closed := make(chan error)
	go func() { <-member.Done(); closed <- member.Close() }()
	fillDisk(member)
	if err := <-closed; !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("Close returned %v", err)
	}
	member.Files.SetCapacity(1 << 40)
	restarted, err := TryStart(t, member.Files, args...)
	Check(t, err)
	waitForReply(restarted.Connect(), nil, "[committed null]", "MGET", "k", "large")
}

// exhaustedListener fails with EMFILE a number of times, and then is closed.
type exhaustedListener struct {
	net.Listener
	attempts chan struct{}
}

func (l exhaustedListener) Close() error { return nil }

func (l exhaustedListener) Accept() (net.Conn, error) {
	select {
	case l.attempts <- struct{}{}:
		return nil, &net.OpError{Op: "accept", Err: syscall.EMFILE}
	default:
		return nil, net.ErrClosed
	}
}

func TestAcceptBacksOffAndLogsOnceWithoutDescriptors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, l := Start(t), exhaustedListener{attempts: make(chan struct{}, 100)}
		f.Serve(l)
		time.Sleep(time.Second) // The clock is simulated.
		if attemptCount, lineCount := len(l.attempts), strings.Count(f.Log(), "Cannot accept"); attemptCount > 11 || lineCount != 1 {
			t.Errorf("%d attempts and %d log lines in a second", attemptCount, lineCount)
		}
	})
}
