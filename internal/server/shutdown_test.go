package server_test

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/network/resp"
	. "github.com/redstart-db/redstart/internal/server/servertest"
)

func waitForText(t *testing.T, expected string, getText func() string) {
	t.Helper()
	for start := time.Now(); !strings.Contains(getText(), expected); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("expected %q in:\n%s", expected, getText())
		}
	}
}

// startWithLaggingReplica returns a primary, and a function with which its mock
// replica acknowledges every write.
func startWithLaggingReplica(t *testing.T, timeout string) (primary *Fixture, acknowledge func()) {
	primary = Start(t, "--shutdown-timeout", timeout)
	c, replica := primary.Connect(), primary.Dial()
	t.Cleanup(func() { replica.Close() })
	go func() { _, _ = io.Copy(io.Discard, replica) }()
	send := func(args ...string) {
		_, err := replica.Write(resp.AppendCommand(nil, args...))
		Check(t, err)
	}
	send("PSYNC", "?", "-1")
	waitForText(t, "state=online", func() string { return Format(c.Do("INFO", "replication")) })
	c.Expect("OK", "SET", "k", "v")
	return primary, func() { send("REPLCONF", "ACK", "1000000") }
}

func TestShutdownWaitsForALaggingReplica(t *testing.T) {
	primary, acknowledge := startWithLaggingReplica(t, "3600")
	result := make(chan error, 1)
	go func() { result <- primary.Shutdown(nil) }()
	waitForText(t, "Waiting for lagging replicas", primary.Log)
	primary.Connect().Expect("v", "GET", "k")
	acknowledge()
	Check(t, <-result)
	<-primary.Done()
	if strings.Contains(primary.Log(), "although a replica lags") {
		t.Errorf("the acknowledgement was missed:\n%s", primary.Log())
	}
}

func TestShutdownStopsWaitingAfterShutdownTimeout(t *testing.T) {
	primary, _ := startWithLaggingReplica(t, "1")
	primary.Connect().ExpectClosed("SHUTDOWN")
	waitForText(t, "although a replica lags", primary.Log)
}

func TestWaitingShutdownIsAbortedOrOverriddenByNow(t *testing.T) {
	primary, _ := startWithLaggingReplica(t, "3600")
	waiting, c := primary.Connect(), primary.Connect()
	done := make(chan struct{})
	go func() {
		defer close(done)
		reply, err := waiting.Try("SHUTDOWN")
		if err != nil || !strings.Contains(Format(reply), "Errors trying to SHUTDOWN") {
			t.Errorf("the aborted SHUTDOWN gave %s, %v", Format(reply), err)
		}
	}()
	waitForText(t, "Waiting for lagging replicas", primary.Log)
	c.Expect("OK", "SHUTDOWN", "ABORT")
	<-done
	c.Expect("OK", "SET", "k", "writes have resumed")
	c.Expect("No shutdown in progress", "SHUTDOWN", "ABORT")
	c.ExpectClosed("SHUTDOWN", "NOW")
}

func TestShutdownSavesAccordingToItsOptions(t *testing.T) {
	for _, tc := range []struct {
		save, request, expected string
	}{
		{"60 1", "SHUTDOWN", "kept"},
		{"60 1", "SHUTDOWN NOSAVE", "null"},
		{"", "SHUTDOWN", "null"},
		{"", "SHUTDOWN SAVE NOW", "kept"},
	} {
		f := Start(t, "--appendonly", "no", "--save", tc.save)
		c := f.Connect()
		c.Expect("OK", "SET", "k", "kept")
		c.ExpectClosed(strings.Fields(tc.request)...)
		<-f.Done()
		Check(t, f.Close())
		restarted, err := TryStart(t, f.Files.PowerCut(1), "--appendonly", "no")
		Check(t, err)
		restarted.Connect().Expect(tc.expected, "GET", "k")
	}
}

func TestShutdownThatWouldLoseDataNeedsForce(t *testing.T) {
	f := Start(t, "--appendonly", "no")
	c := f.Connect()
	c.Expect("OK", "SET", "k", "v")
	f.Files.FailAfter(0)
	c.Expect("Errors trying to SHUTDOWN", "SHUTDOWN")
	if f.Shutdown([]string{"default"}) == nil {
		t.Error("a signal stopped the server with its data unsaved")
	}
	c.Expect("v", "GET", "k")
	c.ExpectClosed("SHUTDOWN", "FORCE")
}
