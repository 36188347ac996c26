package recipes_test

import (
	"context"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart"
)

// connect returns a client of an empty server.
func connect() (context.Context, rueidis.Client, func()) {
	server := must(redstart.Open(redstart.Options{Addr: "127.0.0.1:0"}))
	client := must(rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{server.Addr()}}))
	return context.Background(), client, func() {
		client.Close()
		check(server.Close())
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func TestThePageShowsExactlyTheExamples(t *testing.T) {
	read := func(path string) string { return strings.ReplaceAll(string(must(os.ReadFile(path))), "\r\n", "\n") }
	examples := regexp.MustCompile(`(?s)func (Example\w+).*?defer done\(\)\n(\n.*?)\n}\n`).FindAllStringSubmatch(read("example_test.go"), -1)
	blocks := regexp.MustCompile("(?s)```go(\n.*?)\n```").FindAllStringSubmatch(read("../../docs/recipes.md"), -1)
	if len(examples) == 0 || len(blocks) != len(examples) {
		t.Fatalf("the page has %d blocks for %d examples", len(blocks), len(examples))
	}
	for i, example := range examples {
		if expected := strings.ReplaceAll(example[2], "\n\t", "\n"); blocks[i][1] != expected {
			t.Errorf("block %d of the page should be the body of %s:%s", i+1, example[1], expected)
		}
	}
}
