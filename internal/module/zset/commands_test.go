package zset_test

import (
	"testing"

	"github.com/redstart-db/redstart/internal/module/moduletest"
)

func TestCommonSortedSetCommandsDoNotAllocate(t *testing.T) {
	for _, line := range []string{
		"ZADD z GT 1.5 a 2 b", "ZINCRBY z 0.1 a", "ZSCORE z a", "ZRANK z a", "ZRANGE z (1.5 +inf BYSCORE WITHSCORES",
		"ZCOUNT z 1 2", "ZPOPMIN z", "GEOADD g 13.4 52.5 a", "GEOSEARCH g FROMLONLAT 13.4 52.5 BYRADIUS 1 km",
	} {
		if n := testing.AllocsPerRun(100, moduletest.Repeater(t, line)); n != 0 {
			t.Errorf("%s allocates %v times", line, n)
		}
	}
}
