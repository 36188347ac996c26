//go:build unix

package docs

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/network/certs/certstest"
	"github.com/redstart-db/redstart/internal/testutil/harness"
)

func TestStartingFromAFile(t *testing.T) {
	term := openTerminal(t)
	term.serve(findExample(t, "operating.md", "redis.conf --appendonly"))
	term.expect("redis-cli CONFIG GET appendonly", "yes")
}

func TestTryingACopy(t *testing.T) {
	term := openTerminal(t)
	term.serve(findExample(t, "moving.md", "--dir /tmp/copy"))
	term.expect("redis-cli -p 7000 CONFIG GET dir", "copy")
}

func TestTheCommandLine(t *testing.T) {
	term := openTerminal(t)
	term.serve("redstart --port 6379")
	term.run("mkdir other; redstart --port 7000 --dir other &")
	term.write("commands.txt", "SET greeting \"two words\"\n")
	term.write("photo.jpg", "\x00\n")
	// These two are interactive.
	term.run(strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(findExample(t, "cli.md", "redstart cli -x"))), func(line string) bool {
		return strings.Contains(line, "--askpass") || strings.Contains(line, "-r -1")
	}), ""))
	term.expect("redis-cli GET greeting; redis-cli STRLEN photo", "two words\n2\n")
}

func TestTheScriptingSession(t *testing.T) {
	term := openTerminal(t)
	term.serve("redstart --port 6379")
	term.run("redis-cli DBSIZE")
	for _, exchange := range strings.Split("\n"+findExample(t, "scripting.md", "> EVAL"), "\n> ")[1:] {
		command, reply, _ := strings.Cut(exchange, "\n")
		term.write("command", command)
		term.expect("redis-cli --no-raw < command", reply)
	}
}

func TestBackupRestoreAndCheck(t *testing.T) {
	term := openTerminal(t)
	const server = "redstart --port 6379 --dir /var/lib/redstart"
	term.serve(server)
	term.run("redis-cli SET state saved")
	term.run(findExample(t, "persistence.md", "redis-cli SAVE"))
	term.run("redis-cli SET state later\nredis-cli SHUTDOWN NOSAVE")
	term.expect(findExample(t, "persistence.md", "redstart check"), "The directory is intact")
	term.run(findExample(t, "persistence.md", "journal.old"))
	term.serve(server)
	term.expect("redis-cli GET state", "saved")
}

func TestAGroup(t *testing.T) {
	term := openTerminal(t)
	term.expect(findExample(t, "groups.md", "--group"), "primary")
	term.expect("redis-cli -p 27001 SENTINEL GET-MASTER-ADDR-BY-NAME mymaster", "127.0.0.1")
}

func TestACluster(t *testing.T) {
	term := openTerminal(t)
	term.run(findExample(t, "cluster.md", "cluster create"))
	term.expect("redis-cli -p 7009 GET greeting", "hello")

	term.serve("redstart --port 6379")
	term.run("redis-cli SET greeting imported")
	term.expect(strings.TrimSpace(findExample(t, "import.md", "cluster import"))+" --once --replace", "The import is complete")
	term.expect("redis-cli -p 7009 GET greeting", "imported")
}

func TestSecuringAServer(t *testing.T) {
	term := openTerminal(t)
	for ca, name := range map[string]string{"server-ca": "server", "clients-ca": "shop"} {
		authority := certstest.NewAuthority(t)
		signed := authority.Sign(t, name)
		for from, to := range map[string]string{authority.CertFile: ca + ".crt", signed.CertFile: name + ".crt", signed.KeyFile: name + ".key"} {
			term.copy(from, to)
		}
	}
	term.write("redis.conf", findExample(t, "security.md", "tls-port")+findExample(t, "security.md", "rename-command"))
	term.write("users.acl", findExample(t, "security.md", "user default off")+findExample(t, "multilevel.md", "user nginx"))
	term.serve("redstart redis.conf")
	cli := strings.TrimSpace(findExample(t, "security.md", "redis-cli --tls"))
	term.expect(cli+" --user shop -a another-one SET shop:1 open", "OK")
	term.expect(cli+" --user admin -a a-long-random-password config-7f3a9c GET port", "port")
	for command, expected := range map[string]string{"GET shop:1": "NOAUTH", "--user shop -a another-one GET other": "NOPERM", "--user admin -a a-long-random-password FLUSHALL": "unknown command"} {
		if got, _ := term.try(cli + " " + command); !strings.Contains(got, expected) {
			t.Errorf("%s printed %q, expected %s", command, got, expected)
		}
	}
}

func TestTheConsoleAndItsUsers(t *testing.T) {
	term := openTerminal(t)
	term.write("users.acl", findExample(t, "console.md", "user prometheus")+"user default off\n")
	term.serve(strings.Replace(findExample(t, "console.md", "--http-port"), "redstart", "redstart --port 6379 --aclfile users.acl", 1))
	for url, expected := range map[string]string{
		"prometheus:a-long-random-password@127.0.0.1:9121/metrics": "redstart_ready 1", "oncall:another-one@localhost:9121/": "<title>",
	} {
		term.WaitUntil(url, func() error {
			response, err := http.Get("http://" + term.localizer.Replace(url))
			if err != nil {
				return err
			}
			defer response.Body.Close()
			text, _ := io.ReadAll(response.Body)
			return harness.ErrorUnless(strings.Contains(string(text), expected), "got %.300s", text)
		})
	}
}
