//go:build differential

package refserver

import (
	"bufio"
	"os"
	"strings"
	"testing"
)

func TestServersReplyAndRemoveTheirDirectories(t *testing.T) {
	for _, k := range []Kind{Redis, Valkey} {
		s, err := Start(t.Context(), k, Options{})
		if err != nil {
			t.Fatal(err)
		}
		c, err := s.Dial(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if _, err := c.Write([]byte("PING\r\n")); err != nil {
			t.Error(err)
		}
		if line, err := bufio.NewReader(c).ReadString('\n'); line != "+PONG\r\n" {
			t.Errorf("%s answered %q, %v", k.Name, line, err)
		}
		_ = c.Close()
		if err := s.Stop(); err != nil {
			t.Error(err)
		}
		if _, err := os.Stat(s.Dir); !os.IsNotExist(err) {
			t.Errorf("%s is still there: %v", s.Dir, err)
		}
	}
}

func TestStartErrorIncludesServerOutput(t *testing.T) {
	_, err := Start(t.Context(), Redis, Options{Args: []string{"--no-such-setting", "1"}})
	if err == nil || !strings.Contains(err.Error(), "no-such-setting") {
		t.Fatalf("got %v, expected the server's error output", err)
	}
}
