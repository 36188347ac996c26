package server_test

import (
	"testing"
	"time"

	. "github.com/redstart-db/redstart/internal/server/servertest"
)

func TestAWriteAfterAPauseBeginsReplaysWithoutExpiredKeys(t *testing.T) {
	f := Start(t)
	c := f.Connect()
	c.Do("SADD", "live", "a")
	c.Do("SADD", "expired", "b")
	c.Do("PEXPIRE", "expired", "10")
	c.Do("MULTI")
	c.Do("CLIENT", "PAUSE", "1000", "WRITE")
	c.Do("SUNIONSTORE", "union", "live", "expired")
	f.Clock.Advance(20 * time.Millisecond)
	c.Expect("[OK 1]", "EXEC")

	restarted, err := TryStart(t, f.Files.PowerCut(1))
	Check(t, err)
	restarted.Connect().Expect("[a]", "SMEMBERS", "union")
}
