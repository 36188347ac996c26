package generic_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/redstart-db/redstart"
	"github.com/redstart-db/redstart/redstarttest"
)

type scanServer struct {
	*redstarttest.Server
	t *testing.T
}

func (s scanServer) do(args ...any) redstart.Reply {
	s.t.Helper()
	reply, err := s.Do(s.t.Context(), args...)
	if err != nil {
		s.t.Fatal(args, err)
	}
	return reply
}

func TestScanReturnsEveryStableKeyWhileOthersAreAddedAndDeleted(t *testing.T) {
	const stableCount, burst, rounds = 1000, 400, 40
	s := scanServer{redstarttest.New(t), t}
	for i := range stableCount {
		s.do("SET", "stable"+strconv.Itoa(i), "v")
	}
	seen := map[string]bool{}
	for step, cursor := 0, "0"; step == 0 || cursor != "0"; step++ {
		page := s.do("SCAN", cursor, "MATCH", "stable*", "COUNT", 50).Array()
		cursor = page[0].String()
		for _, key := range page[1].Strings() {
			seen[key] = true
		}
		for i := 0; i < burst && step < 2*rounds; i++ {
			key := step%rounds*burst + i
			if step < rounds {
				s.do("SET", key, "v")
			} else {
				s.do("DEL", key)
			}
		}
	}
	if len(seen) != stableCount {
		t.Errorf("the scan returned %d of %d keys", len(seen), stableCount)
	}
}

func TestRandomKeyFindsTheOneLiveKeyAmongExpiredOnes(t *testing.T) {
	s := scanServer{redstarttest.New(t), t}
	s.do("SET", "live", "v", "EX", 100)
	for i := range 5000 {
		s.do("SET", i, "v", "EX", 1)
	}
	s.do("CLIENT", "PAUSE", time.Hour.Milliseconds(), "WRITE") // which prevents the deletion of expired keys
	s.Advance(2 * time.Second)
	if key := s.do("RANDOMKEY"); key.String() != "live" {
		t.Errorf("got %q, expected live", key)
	}
	s.Advance(100 * time.Second)
	if key := s.do("RANDOMKEY"); !key.IsNull() {
		t.Errorf("got %q, expected null", key)
	}
}
