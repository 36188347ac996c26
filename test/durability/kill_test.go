package durability

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart"
)

var (
	kills = flag.Int("kills", 9, "how many times to kill the server")
	serve = flag.String("serve", "", "be the server: `MODE,DIRECTORY`")
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMain(m *testing.M) {
	if flag.Parse(); *serve == "" {
		os.Exit(m.Run())
	}
	mode, dir, _ := strings.Cut(*serve, ",")
	s, err := redstart.Open(redstart.Options{Dir: dir, Addr: "127.0.0.1:0", Settings: map[string]string{"appendfsync": mode}})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(s.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin) // It ends with its parent.
}

func connect(t *testing.T, addr string) *redis.Client {
	c := redis.NewClient(&redis.Options{Addr: addr, MaxRetries: -1, DialerRetries: 1, ReadTimeout: -1, Protocol: 2})
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// spawn runs a server in a process of its own.
func spawn(t *testing.T, mode, dir string) (*exec.Cmd, *redis.Client) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-serve", mode+","+dir)
	cmd.Stderr = os.Stderr
	_, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	addr, err := bufio.NewReader(out).ReadString('\n')
	must(t, err)
	return cmd, connect(t, strings.TrimSpace(addr))
}

// advance raises a writer's two counters in one transaction, among bulkier writes.
func advance(ctx context.Context, c *redis.Client, writer int) (int64, error) {
	tx := c.TxPipeline()
	count := tx.Incr(ctx, fmt.Sprint("first", writer))
	tx.Set(ctx, fmt.Sprint("bulk", rand.IntN(2000)), make([]byte, rand.IntN(4000)), 0)
	tx.HIncrBy(ctx, "second", fmt.Sprint(writer), 1)
	_, err := tx.Exec(ctx)
	return count.Val(), err
}

func TestAKilledServerKeepsEveryAcknowledgedTransactionWhole(t *testing.T) {
	const writers = 6
	dir, ctx, rng := t.TempDir(), t.Context(), rand.New(rand.NewPCG(1, 2))
	var acknowledged [writers]int64
	for round := range *kills + 1 {
		cmd, c := spawn(t, []string{"always", "everysec", "no"}[round%3], dir)
		for w, expected := range acknowledged {
			first, _ := c.Get(ctx, fmt.Sprint("first", w)).Int64()
			second, _ := c.HGet(ctx, "second", fmt.Sprint(w)).Int64()
			if first != second || first < expected || first > expected+1 {
				t.Fatalf("after %d kills writer %d has %d and %d, and was told %d", round, w, first, second, expected)
			}
			acknowledged[w] = first
		}
		var left atomic.Int64
		left.Store(1 + rng.Int64N(1000))
		var group sync.WaitGroup
		for w := range writers {
			group.Go(func() {
				for count, err := advance(ctx, c, w); err == nil; count, err = advance(ctx, c, w) {
					acknowledged[w] = count
					if n := left.Add(-1); n == 0 {
						_ = cmd.Process.Kill()
					} else if n%100 == 0 {
						c.BgRewriteAOF(ctx)
					}
				}
			})
		}
		group.Wait()
		if left.Load() > 0 {
			t.Fatal("the writers failed before the kill")
		}
		_ = cmd.Wait()
	}
}
