//go:build race || arenacheck

package resp

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/storage/buffer"
)

func TestWritingAStringThatAReplySharesPanics(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "pinned bytes were written") {
			t.Errorf("the panic is %s", got)
		}
	}()
	w, text := Writer{Shares: true}, []byte("value")
	w.Share(text, buffer.NewShared(text))
	text[0]++
	w.Release()
}
