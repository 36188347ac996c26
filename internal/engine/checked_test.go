//go:build race || arenacheck

package engine

import (
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/keyspace"
)

func TestWriteWithoutTheLockPanics(t *testing.T) {
	f := newFixture(t, config.Default())
	defer func() {
		if cause := recover(); cause != "engine: the lock is not held" {
			t.Errorf("recovered %v, expected the panic of assertLocked", cause)
		}
	}()
	var k keyspace.Key
	f.Keys.DB(0).Open(&k, []byte("k"), f.Keys.Hash([]byte("k")))
	k.SetString([]byte("v"), 0)
}
