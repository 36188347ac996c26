package admin_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	. "github.com/redstart-db/redstart/internal/server/servertest"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// buildRequest returns a request of the right arity, in which every other word is
// "1": a key, a count of keys, or anything else.
func buildRequest(cmd *engine.Command) []string {
	request := strings.Split(cmd.Name, "|")
	n := max(cmd.Arity, -cmd.Arity)
	if cmd.Subcommands != nil && cmd.Run == nil {
		return nil
	}
	if len(cmd.Keys) > 0 && cmd.Keys[0].Keyword != "" { // XREAD and XREADGROUP
		request = append(request, slices.Repeat([]string{"1"}, cmd.Keys[0].Index-1)...)
		return append(request, cmd.Keys[0].Keyword, "1", "1")
	}
	if cmd.Flags&command.NoMandatoryKeys != 0 {
		n++
	}
	return append(request, slices.Repeat([]string{"1"}, n-len(request))...)
}

// forEveryCommand passes each command that needs a login, and a request for it.
func forEveryCommand(t *testing.T, f *Fixture, try func(cmd *engine.Command, request []string)) {
	t.Helper()
	var open []string
	for i := range f.Engine.Commands() {
		cmd := &f.Engine.Commands()[i]
		if cmd.Flags&command.NoAuth != 0 {
			open = append(open, cmd.Name)
		} else if request := buildRequest(cmd); request != nil {
			try(cmd, request)
		}
	}
	slices.Sort(open)
	if !slices.Equal(open, []string{"auth", "hello", "quit", "reset"}) {
		t.Errorf("these commands need no login: %v", open)
	}
}

func TestEveryCommandIsDeniedBeforeLogin(t *testing.T) {
	f := Start(t, "--requirepass", "secret")
	c := f.Connect()
	forEveryCommand(t, f, func(_ *engine.Command, request []string) {
		if len(request) <= 10 { // a longer one is a protocol error
			c.Expect("NOAUTH", request...)
		}
	})
}

func TestEveryCommandIsDeniedWithoutItsPermission(t *testing.T) {
	f := Start(t, "--user", "u", "on", "nopass", "~*", "&*")
	admin, c := f.Connect(), f.Connect()
	c.Expect("OK", "AUTH", "u", "")
	forEveryCommand(t, f, func(cmd *engine.Command, request []string) {
		rules := []string{"-@all", "-" + cmd.Name}
		for category := range f.Engine.Access.Users().Categories().Names(cmd.Categories()) {
			rules = append(rules, "-@"+category)
		}
		denial := "has no permissions to run the '" + cmd.Name + "' command"
		for _, rule := range rules {
			admin.Expect("OK", "ACL", "SETUSER", "u", "+@all", rule)
			c.Expect(denial, request...)
		}
		if cmd.Flags&command.NoScript == 0 {
			admin.Expect("OK", "ACL", "SETUSER", "u", "-@all", "+eval")
			c.Expect(denial, append([]string{"EVAL", "return redis.call(unpack(ARGV))", "0"}, request...)...)
		}
	})
}

func TestEveryCommandWithKeysIsDeniedOtherKeys(t *testing.T) {
	f := Start(t, "--user", "u", "on", "nopass", "+@all", "~mine", "&mine")
	c := f.Connect()
	c.Expect("OK", "AUTH", "u", "")
	forEveryCommand(t, f, func(cmd *engine.Command, request []string) {
		if len(cmd.Keys) > 0 && cmd.Name != "sunsubscribe" {
			c.Expect("NOPERM No permissions to access a", request...)
		}
	})
}

func TestAGroupOrConsumerNamedStreamsHidesNoKey(t *testing.T) {
	c := Start(t).Connect()
	for _, key := range []string{"own", "private"} {
		c.Do("XGROUP", "CREATE", key, "g", "0", "MKSTREAM")
		c.Do("XADD", key, "1-1", "f", key)
	}
	c.Do("ACL", "SETUSER", "wide", "on", "nopass", "+@all", "~own", "~streams")
	c.Do("ACL", "SETUSER", "narrow", "on", "nopass", "+@all", "~own")
	read := strings.Fields("XREADGROUP COUNT 1 GROUP g streams streams own")
	c.Do("AUTH", "wide", "x")
	c.Expect("NOPERM", append(read, "private", ">", ">")...)
	c.Do("AUTH", "narrow", "x")
	c.Expect("1-1", append(read, ">")...)
}

func TestKeyLostAfterQueueingIsDeniedAtExec(t *testing.T) {
	f := Start(t, "--user", "u", "on", "nopass", "+@all", "~*")
	c := f.Connect()
	c.Expect("OK", "AUTH", "u", "")
	c.Expect("OK", "MULTI")
	c.Expect("QUEUED", "GET", "k")
	f.Connect().Expect("OK", "ACL", "SETUSER", "u", "resetkeys")
	c.Expect("no permission to touch the specified keys", "EXEC")
}

func TestPasswordsAreShownNowhere(t *testing.T) {
	f := Start(t, "--requirepass", "hunter2", "--slowlog-log-slower-than", "0")
	monitor, c := f.Connect(), f.Connect()
	monitor.Expect("OK", "AUTH", "hunter2")
	monitor.Expect("OK", "MONITOR")
	for _, line := range []string{
		"AUTH hunter2x", "AUTH hunter2", "HELLO 2 AUTH default hunter2", "HELLO 9 AUTH default hunter2",
		"ACL SETUSER u >hunter2", "ACL SETUSER u <hunter2x", "CONFIG SET requirepass hunter2",
		"CONFIG SET tls-key-file-pass hunter2", "MULTI", "AUTH default hunter2", "EXEC", "ECHO done",
	} {
		c.Do(strings.Fields(line)...)
	}
	var shown string
	for !strings.Contains(shown, `"done"`) {
		line, err := monitor.Replies.Read()
		Check(t, err)
		shown += Format(line)
	}
	shown += Format(c.Do("SLOWLOG", "GET", "-1")) + Format(c.Do("ACL", "LOG")) + Format(c.Do("ACL", "LIST")) + f.Log()
	if strings.Contains(shown, "hunter2") || strings.Count(shown, "(redacted)") < 10 {
		t.Errorf("shown: %s", shown)
	}
}

func TestRenamedCommandsAreHiddenAndStillReplay(t *testing.T) {
	f := Start(t, "--rename-command", "SET", "put", "--rename-command", "CONFIG", "")
	c := f.Connect()
	c.Expect("unknown command", "SET", "k", "v")
	c.Expect("unknown command", "CONFIG", "GET", "port")
	c.Expect("Unknown Redis command", "EVAL", "redis.call('set','k','v')", "0")
	c.Expect("[]", "COMMAND", "LIST", "FILTERBY", "PATTERN", "config*")
	c.Expect("OK", "PUT", "k", "kept")
	restarted, err := TryStart(t, f.Files.PowerCut(1))
	Check(t, err)
	restarted.Connect().Expect("kept", "GET", "k")
}

func TestACLFileIsLoadedAndSaved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "users.acl")
	write := func(content string) { Check(t, os.WriteFile(path, []byte(content), 0o600)) }
	write("user stays on >a +@all ~*\nuser goes on >b +@all\n")
	f := Start(t, "--aclfile", path)
	admin, stays, goes := f.Connect(), f.Connect(), f.Connect()
	stays.Expect("OK", "AUTH", "stays", "a")
	goes.Expect("OK", "AUTH", "goes", "b")

	write("user stays on +gte\n")
	admin.Expect("users.acl:1", "ACL", "LOAD")
	goes.Expect("PONG", "PING")
	if _, err := TryStart(t, vfs.NewMem(), "--aclfile", path); err == nil || !strings.Contains(err.Error(), "users.acl:1") {
		t.Errorf("a start with a bad file gave %v", err)
	}

	write("user stays on >a +ping\n")
	admin.Expect("OK", "ACL", "LOAD")
	stays.Expect("NOPERM", "GET", "k")
	goes.ExpectClosed("PING")

	admin.Expect("OK", "ACL", "SETUSER", "new", "on", ">c", "(+get ~k)")
	admin.Expect("OK", "ACL", "SAVE")
	Start(t, "--aclfile", path).Connect().Expect(Format(admin.Do("ACL", "LIST")), "ACL", "LIST")
}

func TestRewrittenFileRestoresSettingsAndUsers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "redis.conf")
	Check(t, os.WriteFile(path, []byte("requirepass old\n"), 0o600))
	c := Start(t, path).Connect()
	c.Expect("OK", "AUTH", "old")
	c.Expect("OK", "CONFIG", "SET", "requirepass", "new", "maxmemory", "1gb")
	c.Expect("OK", "ACL", "SETUSER", "u", "on", ">p", `~"odd'`, "(+get ~k)")
	c.Expect("OK", "CONFIG", "REWRITE")
	again := Start(t, path).Connect()
	again.Expect("WRONGPASS", "AUTH", "old")
	again.Expect("OK", "AUTH", "new")
	again.Expect(Format(c.Do("ACL", "LIST")), "ACL", "LIST")
	again.Expect("1073741824", "CONFIG", "GET", "maxmemory")
}

func TestRequirepassIsNeverSilentlyOverridden(t *testing.T) {
	_, err := TryStart(t, vfs.NewMem(), "--requirepass", "secret", "--user", "default", "on", "nopass")
	if err == nil || !strings.Contains(err.Error(), "requirepass would have no effect") {
		t.Errorf("got %v", err)
	}
	if log := Start(t, "--user", "app", "on", ">secret").Log(); !strings.Contains(log, "The default user needs no password") {
		t.Errorf("the log is:\n%s", log)
	}

	path := filepath.Join(t.TempDir(), "redis.conf")
	Check(t, os.WriteFile(path, []byte("requirepass old\n"), 0o600))
	c := Start(t, path).Connect()
	c.Expect("OK", "AUTH", "old")
	c.Expect("OK", "ACL", "SETUSER", "default", "nopass")
	c.Expect("OK", "CONFIG", "REWRITE")
	Start(t, path).Connect().Expect("PONG", "PING")
	Start(t, path, "--requirepass", "new").Connect().Expect("NOAUTH", "PING")
}
