package server_test

import (
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/network/resp"
	. "github.com/redstart-db/redstart/internal/server/servertest"
)

func TestAReplyStopsGrowingAtTheOutputLimit(t *testing.T) {
	const size, times = 100 << 10, 2000
	repeated := func(word string) []string { return slices.Repeat([]string{word}, times) }
	transaction := slices.Concat([][]string{{"MULTI"}}, slices.Repeat([][]string{{"GET", "s"}}, times), [][]string{{"INCR", "n"}, {"EXEC"}})
	f := Start(t, "--client-output-buffer-limit", "normal", "1mb", "0", "0")
	other, value := f.Connect(), strings.Repeat("v", size)
	other.Do("SET", "s", value)
	other.Do("HSET", "h", "f", value)
	other.Do("XADD", "x", "*", "f", value)
	for _, commands := range [][][]string{
		{slices.Concat([]string{"MGET"}, repeated("s"))},
		{slices.Concat([]string{"HMGET", "h"}, repeated("f"))},
		{slices.Concat([]string{"XREAD", "STREAMS"}, repeated("x"), repeated("0"))},
		transaction,
	} {
		c, last := f.Connect(), len(commands)-1
		for _, args := range commands[:last] {
			c.Do(args...)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		c.ExpectClosed(commands[last]...)
		runtime.ReadMemStats(&after)
		if took := after.TotalAlloc - before.TotalAlloc; took > size*times/4 {
			t.Errorf("%s allocated %d bytes", commands[last][0], took)
		}
	}
	other.Expect("1", "GET", "n")
}

func TestAWriteThatRepeatsANameIsRefusedBeforeItChangesAnything(t *testing.T) {
	const times = 1100
	repeated := func(words ...string) []string { return slices.Repeat(words, times) }
	c, value := Start(t).Connect(), strings.Repeat("v", 1<<20)
	c.Do("SET", "s", value)
	c.Do("RPUSH", "one", "s")
	c.Do(slices.Concat([]string{"RPUSH", "many"}, repeated("s"))...)
	c.Do("HSET", "h", "f", value)
	c.Do("XADD", "x", "1-1", "f", value)
	c.Do("XGROUP", "CREATE", "x", "new", "0")
	c.Do("XGROUP", "CREATE", "x", "g", "0")
	c.Do("XREADGROUP", "GROUP", "g", "c", "STREAMS", "x", ">")
	state := func() string {
		return Format(c.Do("DUMP", "x")) + Format(c.Do("HTTL", "h", "FIELDS", "1", "f")) + Format(c.Do("EXISTS", "out"))
	}
	before := state()
	for _, parts := range [][][]string{
		{{"HGETEX", "h", "EX", "100", "FIELDS", strconv.Itoa(times)}, repeated("f")},
		{{"XCLAIM", "x", "g", "d", "0"}, repeated("1-1"), {"LASTID", "9-9"}},
		{{"XCLAIM", "x", "new", "d", "0"}, repeated("1-1"), {"FORCE"}},
		{{"XREADGROUP", "GROUP", "g", "c", "STREAMS"}, repeated("x"), repeated("0")},
		{{"XREADGROUP", "GROUP", "g", "d", "CLAIM", "0", "STREAMS"}, repeated("x"), repeated(">")},
		{{"XREADGROUP", "GROUP", "new", "d", "COUNT", "1", "STREAMS", "x"}, repeated("x"), {">"}, repeated("0")},
		{{"SORT", "one", "BY", "nosort"}, repeated("GET", "*"), {"STORE", "out"}},
		{{"SORT", "many", "BY", "nosort", "GET", "*", "STORE", "out"}},
	} {
		c.Expect("ERR the ", slices.Concat(parts...)...)
		if state() != before {
			t.Fatalf("%q changed something", parts[0])
		}
	}
	// An entry is new only once.
	if reply := c.Do(slices.Concat([]string{"XREADGROUP", "GROUP", "new", "d", "STREAMS"}, repeated("x"), repeated(">"))...); reply.IsError() {
		t.Error(Format(reply))
	}
}

func TestATrackingClientThatNeverReadsIsClosed(t *testing.T) {
	f := Start(t, "--client-output-buffer-limit", "pubsub", "64kb", "0", "0")
	writer, reading, stalled := f.Connect(), f.Connect(), f.Connect()
	writer.Do("SET", "long", strings.Repeat("v", 1<<20))
	for _, c := range []*Client{reading, stalled} {
		c.Do("HELLO", "3")
		c.Do("CLIENT", "TRACKING", "ON", "BCAST")
	}
	// A long reply that is on its way does not count.
	_, err := reading.Conn.Write(resp.AppendCommand(nil, "GET", "long"))
	Check(t, err)
	for i := range 100 {
		writer.Do("SET", strings.Repeat("k", 1<<10)+strconv.Itoa(i), "v")
		_, err := reading.Replies.Read()
		Check(t, err)
	}
	writer.Expect("client_output_buffer_limit_disconnections:1\r", "INFO", "stats")
	stalled.ExpectClosed("PING")
}

func TestASubscriberThatPingsButNeverReadsIsClosed(t *testing.T) {
	f := Start(t, "--client-output-buffer-limit", "pubsub", "64kb", "0", "0")
	publisher, stalled := f.Connect(), f.Connect()
	stalled.Do("SUBSCRIBE", "c")
	for range 100 {
		publisher.Do("PUBLISH", "c", strings.Repeat("m", 8<<10))
		_, _ = stalled.Conn.Write([]byte("PING\r\n")) // fails once it is closed
	}
	publisher.Expect("client_output_buffer_limit_disconnections:1\r", "INFO", "stats")
}
