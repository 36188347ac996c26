package server_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/network/resp"
	. "github.com/redstart-db/redstart/internal/server/servertest"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// migratePipelines returns pipelines that write the key k and then migrate it to port.
func migratePipelines(port string) map[string][]string {
	migrate := "MIGRATE 127.0.0.1 " + port + " k 0 60000"
	return map[string][]string{
		"command":     {"SET k v", migrate},
		"transaction": {"SET k v", "MULTI", "SET other v", migrate, "EXEC"},
		"script":      {"SET k v", `EVAL "return redis.call(unpack(ARGV))" 0 ` + migrate},
	}
}

// runPipeline returns the last reply to commands that are sent in one write.
func runPipeline(c *Client, lines ...string) (last resp.Value, err error) {
	_, err = c.Conn.Write(encodeCommands(c.T, lines...))
	for i := 0; i < len(lines) && err == nil; i++ {
		last, err = c.Replies.Read()
	}
	return last, err
}

func TestMigrateSendsAValueOnlyOnceItIsDurable(t *testing.T) {
	target := startNode(t)
	for name, pipeline := range migratePipelines(target.port) {
		t.Run(name, func(t *testing.T) {
			source := Start(t)
			reply, err := runPipeline(source.Connect(), pipeline...)
			if err != nil || !strings.Contains(Format(reply), "OK") || Format(target.Do("GETDEL", "k")) != "v" {
				t.Fatalf("with a working disk: reply %s, error %v", Format(reply), err)
			}
			source.Files.SetFault(func(op vfs.Op, _ string) error {
				if op == vfs.OpSync {
					return errors.New("injected fsync failure")
				}
				return nil
			})
			reply, err = runPipeline(source.Connect(), pipeline...)
			if value := Format(target.Do("GETDEL", "k")); value != "null" {
				t.Errorf("the target got %s although fsync failed: reply %s, error %v", value, Format(reply), err)
			}
		})
	}
}

func TestMigrateRefusesAKeyThatItsOwnTransactionOrScriptHasWritten(t *testing.T) {
	target, source := startNode(t), Start(t).Connect()
	migrate := "MIGRATE 127.0.0.1 " + target.port + " k 0 60000"
	for _, pipeline := range [][]string{
		{"MULTI", "SET k v", migrate, "EXEC"},
		{`EVAL "redis.call('set','k','v') return redis.call(unpack(ARGV))" 0 ` + migrate},
	} {
		reply, err := runPipeline(source, pipeline...)
		if err != nil || !strings.Contains(Format(reply), `key "k" has a write that is not durable`) {
			t.Errorf("%q: reply %s, error %v", pipeline, Format(reply), err)
		}
		source.Expect("v", "GETDEL", "k")
		target.Expect("0", "EXISTS", "k")
	}
}
