//go:build unix

package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

func TestCheckFindsAndRepairsADamagedJournal(t *testing.T) {
	dir := makeTempDir(t)
	expect := func(status int, expected string, args ...string) {
		t.Helper()
		cmd := newCommand(t, dir, args...)
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != status || !strings.Contains(string(out), expected) {
			t.Fatalf("%q: %v, expected %d and %q in:\n%s", args, cmd.ProcessState, status, expected, out)
		}
	}
	first := newCommand(t, dir, "--save", "")
	startServer(t, first)
	queryServer(t, dir, "SET", "early", "kept")
	queryServer(t, dir, "SET", "late", "original")
	expect(1, "another", "check", ".")
	must(t, first.Process.Signal(syscall.SIGTERM))
	must(t, first.Wait())
	expect(0, "The directory is intact", "check", ".")
	expect(1, "usage: redstart check DIR", "check")
	expect(1, "missing", "check", "missing")

	const segment = "00000000000000000001.seg"
	read := func(subdirectory string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, subdirectory, segment))
		must(t, err)
		return data
	}
	damaged := bytes.Replace(read("journal"), []byte("original"), []byte("corrupt!"), 1)
	must(t, os.WriteFile(filepath.Join(dir, "journal", segment), damaged, 0o600))
	expect(1, "redstart check", "serve")
	expect(1, "loses entries 2 to 2", "check", ".")
	if !bytes.Equal(read("journal"), damaged) {
		t.Fatal("the journal changed before a repair was asked for")
	}
	expect(0, "has been repaired", "check", "--repair", ".")
	if !bytes.Equal(read("journal.damaged"), damaged) {
		t.Error("the repair did not keep the original")
	}
	startServer(t, newCommand(t, dir))
	if early, late := queryServer(t, dir, "GET", "early"), queryServer(t, dir, "GET", "late"); early != "kept" || late != "" {
		t.Errorf("got %q and %q", early, late)
	}
}

func TestCheckReplaysTheJournalWithTheServersCommands(t *testing.T) {
	dir := makeTempDir(t)
	j, err := journal.Open(vfs.OS(), dir, journal.Options{}, nil)
	must(t, err)
	for _, command := range [][]string{
		{"FUNCTION", "LOAD", "#!lua name=library\nredis.register_function('f', function() return 'loaded' end)"},
		{"DEBUG", "POPULATE", "2"}, {"LPUSH", "key:0", "x"}, {"SELECT", "20"},
	} {
		j.Append(resp.AppendCommand(nil, command...))
	}
	must(t, j.Close())
	if out, err := newCommand(t, dir, "check", ".").CombinedOutput(); err == nil || !strings.Contains(string(out), "replay fails for 1 of its commands") {
		t.Fatalf("the check returned %v:\n%s", err, out)
	}
	if out, err := newCommand(t, dir, "check", ".", "--repair").CombinedOutput(); err != nil {
		t.Fatalf("the repair returned %v:\n%s", err, out)
	}
	startServer(t, newCommand(t, dir))
	if result, value := queryServer(t, dir, "FCALL", "f", "0"), queryServer(t, dir, "GET", "key:1"); result != "loaded" || value != "value:1" {
		t.Errorf("got %q and %q", result, value)
	}
}

func TestCheckReadsAnAppendOnlyFileWithRenamedCommands(t *testing.T) {
	dir := makeTempDir(t)
	var content []byte
	for _, command := range [][]string{{"MULTI"}, {"SET", "a", "1"}, {"commit"}, {"SET", "b", "1"}} {
		content = resp.AppendCommand(content, command...)
	}
	must(t, os.WriteFile(filepath.Join(dir, "appendonly.aof"), content, 0o600))
	if out, err := newCommand(t, dir, "check", ".").CombinedOutput(); err == nil || !strings.Contains(string(out), `unknown command "commit"`) {
		t.Errorf("without rename-command the check returned %v:\n%s", err, out)
	}
	out, err := newCommand(t, dir, "check", ".", "--rename-command", "EXEC", "commit").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "2 commands to import") {
		t.Errorf("with rename-command the check returned %v:\n%s", err, out)
	}
}

func TestCheckReplaysTheJournalOfAClusterNode(t *testing.T) {
	dir := makeTempDir(t)
	j, err := journal.Open(vfs.OS(), dir, journal.Options{}, nil)
	must(t, err)
	for _, command := range [][]string{
		{"SHARD", "SLOTS", "1", "0-16383", "serving", "1", ""}, {"SET", "dropped", "text"},
		{"SHARD", "SLOTS", "1", "0-16383", "absent", "2", "other"}, {"SHARD", "SLOTS", "1", "0-16383", "serving", "3", ""},
		{"LPUSH", "dropped", "x"}, {"INCR", "dropped"},
	} {
		j.Append(resp.AppendCommand(nil, command...))
	}
	must(t, j.Close())
	must(t, os.Mkdir(filepath.Join(dir, "cluster"), 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "journal", journal.GroupFile), nil, 0o600))
	out, err := newCommand(t, dir, "check", ".", "--repair").CombinedOutput()
	for _, expected := range []string{"replay fails for 1 of its commands", `entry 6, database 0: "INCR"`, "is not repaired"} {
		if err == nil || !strings.Contains(string(out), expected) {
			t.Errorf("the check returned %v, expected %q in:\n%s", err, expected, out)
		}
	}
}
