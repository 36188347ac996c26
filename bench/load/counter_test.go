package load

import (
	"strings"
	"testing"
)

var everyKind = []string{
	"+OK\r\n", ":-12\r\n", "$-1\r\n", "$0\r\n\r\n", "$9\r\n-ERR\r\n$5\n\r\n", "*0\r\n", "*-1\r\n",
	"*3\r\n$1\r\na\r\n*2\r\n:1\r\n*1\r\n$-1\r\n+x\r\n", "*2\r\n*0\r\n*0\r\n", "$12\r\nhello, world\r\n",
}

func TestAValueIsCountedWhenItsLastByteArrives(t *testing.T) {
	stream := strings.Join(everyKind, "")
	complete := []int{0} // by length of the stream so far
	for n, value := range everyKind {
		for range len(value) - 1 {
			complete = append(complete, n)
		}
		complete = append(complete, n+1)
	}
	for size := 1; size <= len(stream); size++ {
		var c Counter
		total := 0
		for at := 0; at < len(stream); at += size {
			end := min(at+size, len(stream))
			n, err := c.Feed([]byte(stream[at:end]))
			total += n
			if err != nil || total != complete[end] {
				t.Fatalf("pieces of %d, after %q: %d values, %v; expected %d", size, stream[:end], total, err, complete[end])
			}
		}
		if c.Nulls != 3 {
			t.Fatalf("pieces of %d: %d nulls, expected 3", size, c.Nulls)
		}
	}
}

func TestErrorsAndForeignBytesAreReported(t *testing.T) {
	for stream, expected := range map[string]string{
		"+OK\r\n-OOM no room\r\n":       "error reply: OOM no room",
		"*2\r\n:1\r\n-WRONGTYPE no\r\n": "error reply: WRONGTYPE no",
		"HTTP/1.1 400\r\n":              "not RESP2",
		"\n":                            "not RESP2",
		"$\r\n":                         "not RESP2",
		"$1x\r\n":                       "not RESP2",
		"$99999999999999999999\r\n":     "not RESP2",
	} {
		if _, err := new(Counter).Feed([]byte(stream)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: got %v, expected %q", stream, err, expected)
		}
	}
}

func FuzzCountIgnoresHowTheStreamIsCut(f *testing.F) {
	f.Add([]byte(strings.Join(everyKind, "")), uint(20))
	f.Fuzz(func(t *testing.T, stream []byte, cut uint) {
		cut %= uint(len(stream) + 1)
		var whole, pieces Counter
		expected, expectedErr := whole.Feed(stream)
		got, err := pieces.Feed(stream[:cut])
		if err == nil {
			var more int
			more, err = pieces.Feed(stream[cut:])
			got += more
		}
		if got != expected || (err == nil) != (expectedErr == nil) || whole.Nulls != pieces.Nulls {
			t.Fatalf("in pieces: %d, %v; whole: %d, %v", got, err, expected, expectedErr)
		}
	})
}

func BenchmarkCount64Requests(b *testing.B) {
	batch := Command("SET", Name("key:", 16, InOrder), Value(32)).Stream(0).Next(64)
	var c Counter
	for b.Loop() {
		if _, err := c.Feed(batch); err != nil {
			b.Fatal(err)
		}
	}
}
