package refserver

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// StartClusterNode runs an empty node of a reference server in cluster mode.
func StartClusterNode(ctx context.Context, k Kind, args ...string) (*Server, error) {
	bus, err := FreePort(ctx)
	if err != nil {
		return nil, err
	}
	return Start(ctx, k, Options{Args: append([]string{
		"--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(bus), "--repl-diskless-sync-delay", "0",
	}, args...)})
}

// StartCluster runs a cluster, whose primaries come first, and returns once every
// node serves.
func StartCluster(ctx context.Context, k Kind, shards, replicas int, args ...string) (nodes []*Server, err error) {
	defer func() {
		for i := 0; err != nil && i < len(nodes); i++ {
			err = errors.Join(err, nodes[i].Stop())
		}
	}()
	create := []string{"--cluster", "create"}
	for range shards * (replicas + 1) {
		s, err := StartClusterNode(ctx, k, args...)
		if err != nil {
			return nodes, err
		}
		nodes, create = append(nodes, s), append(create, s.Addr)
	}
	if _, err := RunCLI(ctx, k, append(create, "--cluster-replicas", strconv.Itoa(replicas), "--cluster-yes")...); err != nil {
		return nodes, err
	}
	for _, s := range nodes {
		for info := ""; !strings.Contains(info, "cluster_state:ok"); time.Sleep(50 * time.Millisecond) {
			if info, err = RunCLI(ctx, k, "-p", strconv.Itoa(s.Port), "CLUSTER", "INFO"); err != nil {
				return nodes, err
			}
		}
	}
	return nodes, nil
}

// RunCLI runs k's command-line client, and returns its output.
func RunCLI(ctx context.Context, k Kind, args ...string) (string, error) {
	bin, err := Install(ctx, k)
	if err != nil {
		return "", err
	}
	out, err := exec.CommandContext(ctx, filepath.Join(bin, k.Name+"-cli"), args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s-cli %s: %w\n%s", k.Name, strings.Join(args, " "), err, out)
	}
	return string(out), err
}
