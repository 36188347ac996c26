//go:build unix

package main

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/cluster/metadata"
	"github.com/redstart-db/redstart/internal/testutil/refserver"
	ct "github.com/redstart-db/redstart/test/clustertest"
)

// toolProcess is a run of "redstart cluster", with its temporary files in a directory.
type toolProcess struct {
	*exec.Cmd
	lines  *bufio.Scanner
	output string
}

func startTool(t *testing.T, dir string, args ...string) *toolProcess {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(ct.Context(t), self, append([]string{"cluster"}, args...)...)
	cmd.Env = append(os.Environ(), programVariable+"=1", "TMPDIR="+dir, "REDISCLI_AUTH=")
	out, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = cmd.Stdout
	must(t, cmd.Start())
	return &toolProcess{Cmd: cmd, lines: bufio.NewScanner(out)}
}

// readUntil reads up to a line with the text, or to the end.
func (c *toolProcess) readUntil(text string) bool {
	for c.lines.Scan() {
		c.output += c.lines.Text() + "\n"
		if strings.Contains(c.lines.Text(), text) {
			return true
		}
	}
	return false
}

func TestDemoAcceptsAnImportAndAShardAndRemovesItsFiles(t *testing.T) {
	dir := makeTempDir(t)
	var demo *toolProcess
	var port int
	ct.WaitUntil(t, "the demo has found free ports", func() bool {
		var err error
		port, err = refserver.FreePort(t.Context())
		must(t, err)
		demo = startTool(t, dir, "demo", "--shards", "1", "--replicas", "0", "--port", strconv.Itoa(port))
		if demo.readUntil("Ready") {
			return true
		}
		t.Log(demo.output, demo.Wait())
		return false
	})
	first, spare := "127.0.0.1:"+strconv.Itoa(port), "127.0.0.1:"+strconv.Itoa(port+1)
	expect := func(c *toolProcess, text string) {
		t.Helper()
		if !c.readUntil(text) {
			t.Fatalf("%s did not print %q, but:\n%s", c.Args[1:], text, c.output)
		}
	}

	source := ct.Start(t, "--user", "copier", "on", ">secret", "~*", "+@all").Addr
	ct.Do(t, source, "SET", "a", "1")
	copying := startTool(t, dir, "import", first, "--from", source, "--from-user", "copier", "--from-password", "secret")
	expect(copying, "To cut over")
	ct.Do(t, source, "INCR", "a")
	must(t, copying.Process.Signal(os.Interrupt))
	expect(copying, "The import is complete")
	must(t, copying.Wait())

	adding := startTool(t, dir, "add-shard", first, spare)
	expect(adding, "8192-16383")
	must(t, adding.Wait())
	if got := string(ct.Do(t, spare, "GET", "a").Text); got != "2" {
		t.Errorf("the key holds %q", got)
	}
	showing, status := startTool(t, dir, "status", spare, "--json"), metadata.Status{}
	expect(showing, "{")
	must(t, showing.Wait())
	must(t, json.Unmarshal([]byte(showing.output), &status))
	if len(status.Shards) != 2 {
		t.Errorf("the status is %s", showing.output)
	}

	must(t, demo.Process.Signal(os.Interrupt))
	must(t, demo.Wait())
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("the demo left %v, %v", left, err)
	}
}
