package conformance

import (
	"flag"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
)

var withReplicas = flag.Bool("replicas", false, "also have Redis and Redstart follow each other, and compare what the replicas hold")

// ReplicaIdmpMaxSize is the stream-idmp-maxsize of Redis's replicas. Their primary needs
// the same: a Redis replica decides by its own window which XADD is a duplicate.
const ReplicaIdmpMaxSize = "3"

// HasReplicas reports whether random commands are also replicated.
func HasReplicas() bool { return *withReplicas }

// startReplicas gives a primary a replica of the other kind, and returns a check that
// it holds what it should. Under Redstart that is the primary's data. Redis does
// not pass on its settings, nor every consumer, so there it is the data of a
// second replica, which is Redis.
func startReplicas(t *testing.T, primary testServer, setup [][]string) (check func()) {
	var replicas []testServer // the first is checked
	var name, address string
	model := primary
	switch p := primary.(type) {
	case redis:
		model, name, address = startRedis(t), "Redstart", p.Addr
		replicas = []testServer{startRedstart(t, clock.NewManual(time.Now()), false), model}
		connect(t, p, 2).do("CONFIG", "SET", "repl-diskless-sync-delay", "0")
		for _, replica := range replicas {
			connect(t, replica, 2).do("CONFIG", "SET", "stream-idmp-maxsize", ReplicaIdmpMaxSize)
		}
	case *redstart:
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		p.Serve(l)
		replicas, name, address = []testServer{startRedis(t)}, "Redis", l.Addr().String()
		// Redstart says when a sketch turns dense, which the replica must not do sooner.
		connect(t, replicas[0], 2).do("CONFIG", "SET", "hll-sparse-max-bytes", "100000")
	}
	host, port, err := net.SplitHostPort(address)
	must(t, err)
	for _, replica := range replicas {
		connect(t, replica, 2).doAll(setup)
		connect(t, replica, 2).do("REPLICAOF", host, port)
	}
	c := connect(t, primary, 2)
	catchUp := func() {
		c.do("PUBLISH", "mirror", "") // Redis waits only for what the same client has sent.
		c.do("WAIT", strconv.Itoa(len(replicas)), "0")
	}
	catchUp()
	return func() {
		catchUp()
		// The full sync after a failed command would hide the failure from the comparison.
		info := string(connect(t, replicas[0], 2).do("INFO", "replication").Text)
		if _, failure, found := strings.Cut(info, "master_last_apply_error:"); found {
			if model == primary || !hasRejectedCommand(t, model) {
				t.Errorf("%s as a replica failed to apply a command: %.300s", name, failure)
			}
			// Redis's replica has diverged too, and continues without a sync. Both start again.
			for _, replica := range replicas {
				connect(t, replica, 2).doAll([][]string{{"REPLICAOF", "NO", "ONE"}, {"REPLICAOF", host, port}})
			}
			for _, replica := range replicas {
				for link := connect(t, replica, 2); !strings.Contains(string(link.do("INFO", "replication").Text), "master_link_status:up"); {
					time.Sleep(10 * time.Millisecond)
				}
			}
		}
		if _, text := takeDump(t, model).diff(takeDump(t, replicas[0]), noTolerance); text != "" {
			t.Errorf("%s as a replica has another %s", name, text)
		}
	}
}

// hasRejectedCommand reports whether a command from its primary has failed on a Redis replica.
func hasRejectedCommand(t *testing.T, replica testServer) bool {
	return !strings.Contains(string(connect(t, replica, 2).do("INFO", "stats").Text), "unexpected_error_replies:0\r")
}
