//go:build unix && differential

package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

var (
	stockFiles     = flag.String("stock-files", "", "more configuration files to start with, separated by commas")
	generatedCount = flag.Int("generated", 30, "number of generated start-ups for each reference server")
	generatorSeed  = flag.Uint64("seed", 1, "seed of the generated start-ups")
)

// startup is a command line, with the files and standard input that it reads.
type startup struct {
	args  []string
	files map[string]string
	stdin string
}

func newFileStartup(content string) startup {
	return startup{args: []string{"main.conf"}, files: map[string]string{"main.conf": content + "\n"}}
}

// startupResult is a server's state after a startup. settings is nil if it did not start.
type startupResult struct {
	settings  map[string]string
	users     []string
	output    string
	rewritten string // main.conf after CONFIG REWRITE
}

// runStartup starts executable in a new directory. Final options make it listen
// only on a Unix socket there, and keep its files there, whatever the startup says.
func runStartup(t *testing.T, executable string, s startup) (o startupResult) {
	t.Helper()
	dir, err := filepath.EvalSymlinks(makeTempDir(t))
	must(t, err)
	for name, content := range s.files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	socket, end := filepath.Join(dir, "s"), len(s.args)
	if end > 1 && s.args[end-1] == "-" {
		end--
	}
	cmd := exec.Command(executable, slices.Concat(s.args[:end], []string{
		"--port", "0", "--tls-port", "0", "--unixsocket", socket, "--pidfile", "", "--logfile", "",
		"--daemonize", "no", "--supervised", "no", "--syslog-enabled", "no", "--replicaof", "no", "one",
	}, s.args[end:])...)
	var output bytes.Buffer
	cmd.Dir, cmd.Env = dir, append(os.Environ(), programVariable+"=1")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(s.stdin), &output, &output
	refserver.DieWithParent(cmd)
	must(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // a refused start and the kill are both expected
		close(exited)
	}()
	defer func() {
		_ = cmd.Process.Kill()
		<-exited
		o.output = output.String()
	}()
	conn := respclient.Client{Timeout: time.Minute, Addr: socket, Dial: dialUnix}
	defer conn.Close()
	for start := time.Now(); ; time.Sleep(2 * time.Millisecond) {
		_, err := conn.Do(t.Context(), "DBSIZE")
		if respclient.IsReplyError(err, "NOAUTH") {
			_, err = conn.Do(t.Context(), "AUTH", testPassword)
		}
		select {
		case <-exited:
			return o
		default:
		}
		if err == nil {
			break
		} else if time.Since(start) > time.Minute {
			t.Fatalf("%s %q does not answer: %v", executable, s.args, err)
		}
	}
	reply, err := conn.Do(t.Context(), "CONFIG", "GET", "*")
	must(t, err)
	o.settings = map[string]string{}
	for pair := range slices.Chunk(reply.Elems, 2) {
		o.settings[string(pair[0].Text)] = strings.ReplaceAll(string(pair[1].Text), dir, "DIR")
	}
	reply, err = conn.Do(t.Context(), "ACL", "LIST")
	must(t, err)
	for _, user := range reply.Elems {
		o.users = append(o.users, strings.NewReplacer(" alldbs", "", " sanitize-payload", "").Replace(string(user.Text)))
	}
	if _, err := conn.Do(t.Context(), "CONFIG", "REWRITE"); err == nil {
		content, err := os.ReadFile(filepath.Join(dir, "main.conf"))
		must(t, err)
		o.rewritten = strings.ReplaceAll(string(content), dir, ".")
	}
	return o
}

func dialUnix(ctx context.Context, path string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", path)
}

const testPassword = "open #sesame"

// comparison starts Redstart and one reference server alike.
type comparison struct {
	redstart, reference string
	bin                 string
	// defaults are the reference server's settings without arguments, and ownDefaults Redstart's.
	defaults, ownDefaults map[string]string
}

func forEachReference(t *testing.T, test func(*testing.T, *comparison)) {
	for _, kind := range []refserver.Kind{refserver.Redis, refserver.Valkey} {
		t.Run(kind.Name, func(t *testing.T) {
			bin, err := refserver.Install(t.Context(), kind)
			must(t, err)
			c := &comparison{bin: bin, reference: filepath.Join(bin, kind.Name+"-server")}
			c.redstart, err = os.Executable()
			must(t, err)
			c.defaults, c.ownDefaults = runStartup(t, c.reference, startup{}).settings, runStartup(t, c.redstart, startup{}).settings
			test(t, c)
		})
	}
}

// compare requires that both servers start or neither does, and that they then
// agree on the users and on every setting that either has changed from its default.
func (c *comparison) compare(t *testing.T, s startup) startupResult {
	t.Helper()
	expected, got := runStartup(t, c.reference, s), runStartup(t, c.redstart, s)
	label := fmt.Sprintf("%.2000q", s)
	switch {
	case expected.settings == nil && got.settings != nil:
		t.Errorf("%s: only Redstart starts; the reference server says:\n%s", label, expected.output)
	case expected.settings != nil && got.settings == nil:
		t.Errorf("%s: Redstart does not start: %s", label, got.output)
	case !slices.Equal(got.users, expected.users):
		t.Errorf("%s: got users %q, expected %q", label, got.users, expected.users)
	}
	for name, value := range got.settings {
		expectedValue, isShared := expected.settings[name]
		if name == "save" && len(s.files) > 1 && expectedValue != "" && strings.HasSuffix(value, expectedValue) {
			continue // after an include, the reference servers keep only the last save line
		}
		if isShared && value != expectedValue && (value != c.ownDefaults[name] || expectedValue != c.defaults[name]) {
			t.Errorf("%s: %s is %q, expected %q", label, name, value, expectedValue)
		}
	}
	return expected
}

// compareWithRewrite also compares the file that the reference server rewrites.
func (c *comparison) compareWithRewrite(t *testing.T, s startup) {
	t.Helper()
	if rewritten := c.compare(t, s).rewritten; rewritten != "" {
		next := newFileStartup(rewritten)
		s.files = maps.Clone(s.files)
		maps.Copy(s.files, next.files)
		c.compare(t, startup{args: next.args, files: s.files})
	}
}

func TestCommandLinesAreReadAsByTheReferenceServers(t *testing.T) {
	forEachReference(t, func(t *testing.T, c *comparison) {
		for _, args := range [][]string{
			{"--save", `""`}, {"--save", "''"}, {`--save ""`}, {"--save"}, {"--save", ""}, {"--save", " "},
			{"--save", "60 1", "--save", "30", "2"}, {"--save 60", "1"}, {"--save", "60", "1", "--save", `""`}, {"--save", "60"},
			{"--bind", `"127.0.0.1"`}, {"--bind", "127.0.0.1 -::1"}, {"--latency-tracking-info-percentiles", `""`},
			{"--masterauth", `""`}, {"--masterauth", "--odd"}, {"--masterauth", "#a b"}, {"--masterauth a b"},
			{"--maxmemory", ""}, {"--MAXMEMORY 1GB"}, {"--maxmemory 1mb --hz 4"}, {"--hz"}, {"--dir", ""}, {""}, {"missing.conf"},
			{"--user a on >x ~a:* +get"}, {"--user", "a", "on", "(+get ~a)"}, {"--rename-command", "KEYS", ""},
			{"--requirepass", testPassword, "--appendonly", "yes", "--protected-mode", "no"},
		} {
			c.compare(t, startup{args: args})
		}
		for _, args := range [][]string{{"-"}, {"-", "--hz", "4"}, {"--hz", "4", "-"}, {"main.conf", "--hz", "4", "-"}} {
			c.compare(t, startup{args: args, stdin: "hz 7\ntimeout 7\n", files: map[string]string{"main.conf": "timeout 3\nmaxclients 3\n"}})
		}
	})
}

func TestFilesAreReadAsByTheReferenceServers(t *testing.T) {
	forEachReference(t, func(t *testing.T, c *comparison) {
		for line := range strings.Lines(`save
			save +60 01
			save 60 1 # comment
			bind
			hz 0
			hz 1000
			hz 05
			maxmemory 01mb
			maxmemory -1
			maxmemory 1t
			maxmemory-clients 10%
			proto-max-bulk-len 4gb
			unixsocketperm 0770
			appendfilename ""
			client-output-buffer-limit normal 0 0 00 slave 1mb 1kb 3
			client-output-buffer-limit master 0 0 0
			tls-protocols "TLSv1.1 TLSv1.2"
			tls-ciphers DEFAULT:!MEDIUM
			oom-score-adj-values 1 2 3000
			lua-replicate-commands yes
			slave-read-only no
			notify-keyspace-events "KEA"
			masterauth "a\x41\n"
			masterauth 'a\'b'
			masterauth "a
			user a on ( +get ~a ) %R~b &c -@dangerous +config|get
			user a +gte
			rename-command PFDEBUG ""
			rename-command NONE ""
			include c/*.conf
			include c/*
			include c/.*.conf
			include c/[!a].conf
			include c/*/a.conf
			include none/*
			include none.conf`) {
			s := newFileStartup(strings.TrimSpace(line))
			maps.Copy(s.files, map[string]string{
				"c/a.conf": "timeout 1\n", "c/b.conf": "maxclients 2\n", "c/.old.conf": "hz 3\n", "c/..2027/a.conf": "hz 4\n",
			})
			c.compare(t, s)
		}
		c.compare(t, startup{args: []string{"--dir", "a", "--dir", "b"}, files: map[string]string{"a/b/x": "", "b/x": ""}})
	})
}

func TestStockAndRewrittenFilesAreReadAsByTheReferenceServers(t *testing.T) {
	// These are in the styles of Debian's and Bitnami's packages.
	contents := []string{
		"bind 127.0.0.1 -::1\nsupervised auto\ndaemonize yes\npidfile /run/redis/redis-server.pid\nsave 900 1\nsave 300 10\n" +
			"always-show-logo yes\nslave-serve-stale-data yes\nhash-max-ziplist-entries 512\nlua-time-limit 5000\nlist-max-ziplist-size -2",
		"appendonly yes\nsave \"\"\nrename-command FLUSHDB \"\"\nrename-command FLUSHALL \"\"\nprotected-mode no\n" +
			"requirepass \"" + testPassword + "\"\nuser app on >x ~app:* +@read (~b +set)",
	}
	forEachReference(t, func(t *testing.T, c *comparison) {
		paths, err := filepath.Glob(filepath.Join(c.bin, "..", "etc", strings.TrimSuffix(filepath.Base(c.reference), "-server")+".conf"))
		must(t, err)
		startups := []startup{newFileStartup(contents[0]), newFileStartup(contents[1])}
		for _, path := range append(paths, strings.FieldsFunc(*stockFiles, func(r rune) bool { return r == ',' })...) {
			lines, err := config.ReadLines(path)
			must(t, err)
			// A package's own data directory must stay untouched.
			lines = slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "dir ") || strings.HasPrefix(line, "#") })
			s := newFileStartup(strings.Join(lines, "\n"))
			if runStartup(t, c.reference, s).settings == nil { // it is for the other server, or a later release
				if got := runStartup(t, c.redstart, s); got.settings == nil {
					t.Errorf("%s: Redstart does not start: %s", path, got.output)
				}
				continue
			}
			startups = append(startups, s)
		}
		for _, s := range startups {
			c.compareWithRewrite(t, s)
		}
	})
}

func TestEveryDefaultOfTheReferenceServersIsAccepted(t *testing.T) {
	forEachReference(t, func(t *testing.T, c *comparison) {
		var lines []string
		for name, value := range c.defaults {
			if name != "dir" {
				lines = append(lines, name+" "+string(resp.AppendQuoted(nil, value)))
			}
		}
		got := runStartup(t, c.redstart, newFileStartup(strings.Join(lines, "\n")))
		if got.settings == nil {
			t.Fatalf("Redstart does not start: %s", got.output)
		}
		for name, value := range got.settings {
			if expected, isShared := c.defaults[name]; isShared && value != expected {
				t.Errorf("%s is %q, expected %q", name, value, expected)
			}
		}
	})
}

// narrowerSettings have a documented range or set of values that is smaller in Redstart.
var narrowerSettings = []string{"databases", "tls-auth-clients-user"}

// The reference server names a setting's range or choices when it refuses a value.
func TestEveryRangeAndChoiceOfTheReferenceServersIsAccepted(t *testing.T) {
	isWord := regexp.MustCompile(`^[a-z-]+$`).MatchString
	limits := regexp.MustCompile(`between (\S+) and (\S+) inclusive|one of the following: (.*)`)
	forEachReference(t, func(t *testing.T, c *comparison) {
		valueCount := 0
		for name, value := range c.defaults {
			if _, isNumber := resp.ParseInt([]byte(value)); !isNumber && !isWord(value) || value == "yes" || slices.Contains(narrowerSettings, name) {
				continue
			}
			match := limits.FindStringSubmatch(runStartup(t, c.reference, startup{args: []string{"--" + name, "-9223372036854775808"}}).output)
			if match == nil {
				continue
			}
			for value := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(match[1:], " "), ",", " ")) {
				if _, err := strconv.ParseInt(value, 10, 64); errors.Is(err, strconv.ErrRange) {
					value = strconv.Itoa(math.MaxInt64) // Redstart has no unsigned 64-bit settings
				}
				valueCount++
				if err := config.Default().Set(name, value); err != nil && !strings.Contains(err.Error(), "unsafe to ignore") {
					t.Error(err)
				}
			}
		}
		if valueCount < 100 {
			t.Errorf("only %d values were found in the reference server's errors", valueCount)
		}
	})
}

// excludedFromGeneration are the prefixes of settings that would make a server
// listen, dial, or change its host, or that Redstart refuses by design.
var excludedFromGeneration = strings.Fields(`port tls-port rdma- socket-mark-id cluster-enabled cluster-port syslog- oom-score-adj
	unixsocketperm import-mode replica-ignore-maxmemory slave-ignore-maxmemory
	tls-replication tls-cluster mptcp repl-mptcp array- min-replicas min-slaves`)

// generateStartup changes a few settings, each with a random spelling and source.
func (c *comparison) generateStartup(random *rand.Rand) startup {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	s := newFileStartup("include c/*.conf")
	names := slices.Sorted(maps.Keys(c.defaults))
	for count := 0; count < 8; {
		name := pick(names...)
		if slices.ContainsFunc(excludedFromGeneration, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			continue
		}
		value := c.defaults[name]
		if number, isNumber := resp.ParseInt([]byte(value)); isNumber && number > 0 {
			value = fmt.Sprint(number + 1)
			if number%(1<<20) == 0 && !strings.Contains(name, "commandlog") {
				value = fmt.Sprint(number>>20+1, pick("mb", "MB", "m"))
			}
		} else if value == "yes" || value == "no" {
			value = pick("yes", "no", "YES", "No")
		} else {
			continue
		}
		count++
		name = pick(name, strings.ToUpper(name))
		line := pick("", "  ", "\t") + name + pick(" ", "\t", "  ") + pick(value, `"`+value+`"`, "'"+value+"'") + pick("\n", " \r\n", "\n\n# x\n")
		switch random.IntN(5) {
		case 0:
			s.args = append(s.args, "--"+name, value)
		case 1:
			s.args = append(s.args, "--"+name+" "+value)
		case 2:
			s.stdin += line
		case 3:
			s.files[pick("c/a.conf", "c/b.conf", "c/.hidden.conf")] += line
		default:
			s.files["main.conf"] += line
		}
	}
	s.args = append(s.args, "-")
	return s
}

func TestGeneratedStartupsAreReadAsByTheReferenceServers(t *testing.T) {
	forEachReference(t, func(t *testing.T, c *comparison) {
		random := rand.New(rand.NewPCG(*generatorSeed, 0))
		for range *generatedCount {
			c.compareWithRewrite(t, c.generateStartup(random))
		}
	})
}
