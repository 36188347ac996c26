// Package clusterctl shows and changes groups and clusters, as "redstart cluster" does. It
// plans a change, has the servers record it atomically, and waits while they execute it.
//
// It keeps no state of its own. So a call that is interrupted has changed either nothing or the
// whole plan, and repeating it resumes the wait.
package clusterctl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/metadata"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/tool/progress"
)

const (
	// statusTimeout bounds the wait for a node to describe itself.
	statusTimeout = 15 * time.Second
	// electionTimeout is how long a cluster or group may be without a leader before
	// a change is refused.
	electionTimeout = 10 * time.Second
	startupTimeout  = 3 * time.Second
	pollInterval    = 25 * time.Millisecond
)

// Operator runs administrative actions. The zero value does not authenticate, and prints nothing.
type Operator struct {
	Dial respclient.DialFunc
	Out  *progress.Display
	// DryRun makes a change to a cluster stop once it is planned and checked.
	DryRun bool
}

// call sends one command, and returns the text of its reply.
func (o *Operator) call(ctx context.Context, timeout time.Duration, addr string, args ...string) ([]byte, error) {
	if err := config.CheckAddress(addr); err != nil {
		return nil, err
	}
	c := respclient.Client{Addr: addr, Dial: o.Dial, Timeout: timeout}
	if c.Dial == nil {
		c.Dial = respclient.DialPlain
	}
	defer c.Close()
	reply, err := c.Do(ctx, args...)
	return reply.Text, err
}

// ErrNoCluster means that a server is not in cluster mode.
var ErrNoCluster = errors.New("it is not a Redstart node with cluster-enabled yes")

// Status returns a node's view of its cluster. The node may not have joined one yet.
func (o *Operator) Status(ctx context.Context, addr string) (*metadata.Status, error) {
	text, err := o.call(ctx, statusTimeout, addr, "CONTROL", "STATUS")
	if respclient.IsReplyError(err, "ERR") {
		return nil, fmt.Errorf("%s: %w", addr, ErrNoCluster)
	} else if err != nil {
		return nil, err
	}
	s := new(metadata.Status)
	return s, json.Unmarshal(text, s)
}

// firstStatus is Status for a node that may have only just been started. It retries dial errors
// until startupTimeout after start, and LOADING indefinitely.
func (o *Operator) firstStatus(ctx context.Context, addr string, start time.Time) (s *metadata.Status, err error) {
	starting := func(err error) bool {
		opErr, ok := errors.AsType[*net.OpError](err)
		return respclient.IsReplyError(err, "LOADING") || ok && opErr.Op == "dial" && time.Since(start) < startupTimeout
	}
	err = respclient.Retry(ctx, math.MaxInt64, starting, func() (err error) {
		s, err = o.Status(ctx, addr)
		return err
	})
	return s, err
}

// sendControl sends CHECK or APPLY. Both are idempotent, so they are retried through an election.
func (o *Operator) sendControl(ctx context.Context, addr, verb string, r metadata.Request) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return respclient.Retry(ctx, electionTimeout, respclient.IsRetryable, func() error {
		_, err := o.call(ctx, time.Minute, addr, "CONTROL", verb, string(text))
		return err
	})
}
