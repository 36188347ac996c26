package resp

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
)

// parseAll feeds input to a parser step bytes at a time.
func parseAll(input []byte, step int) (requests [][]string, err error) {
	p := Parser{MaxBulk: 1 << 20}
	for start, end := 0, 0; end < len(input); {
		end = min(end+step, len(input))
		for {
			args, n, err := p.Parse(input[start:end], nil)
			if err != nil {
				return requests, err
			}
			if n == 0 {
				break
			}
			start += n
			words := []string{}
			for _, arg := range args {
				words = append(words, string(arg))
			}
			requests = append(requests, words)
		}
	}
	return requests, nil
}

func TestRequestsParseWholeOrInPieces(t *testing.T) {
	long := strings.Repeat("x", 123)
	input := "*2\r\n$3\r\nGET\r\n$0\r\n\r\n*0\r\n*-1\r\n\r\nECHO a\"b c\" 'd\\'\\n' \"\\x41\\x4g\\n\"\n" +
		string(AppendCommand(nil, "SET", "0123456789", long))
	expected := [][]string{{"GET", ""}, {}, {}, {}, {"ECHO", "ab c", "d'\\n", "Ax4g\n"}, {"SET", "0123456789", long}}
	for step := 1; step <= len(input); step++ {
		if got, err := parseAll([]byte(input), step); err != nil || !reflect.DeepEqual(got, expected) {
			t.Fatalf("step %d: got %q, %v", step, got, err)
		}
	}
}

func TestMalformedRequestsAreNamed(t *testing.T) {
	endless := strings.Repeat("1", MaxLine+1)
	for input, expected := range map[string]ProtocolError{
		"*2147483648\r\n":    "invalid multibulk length",
		"*01\r\n":            "invalid multibulk length",
		"*1\r\n$04\r\n":      "invalid bulk length",
		"*1\r\n$-1\r\n":      "invalid bulk length",
		"*1\r\n$1048577\r\n": "invalid bulk length",
		"*1\r\nx\r\n":        "expected '$', got 'x'",
		"*1\r\n\r\n":         "expected '$', got '\r'",
		"ECHO \"a\r\n":       "unbalanced quotes in request",
		"ECHO \"a\"b\r\n":    "unbalanced quotes in request",
		endless:              "too big inline request",
		"*" + endless:        "too big mbulk count string",
		"*1\r\n$" + endless:  "too big bulk count string",
	} {
		if _, err := parseAll([]byte(input), 4096); err == nil || err.Error() != expected.Error() {
			t.Errorf("%.20q: got %v, expected %v", input, err, expected)
		}
	}
}

func TestDeclaredLengthsReserveNothing(t *testing.T) {
	input := []byte("*2147483647\r\n$536870912\r\nabc")
	allocs := testing.AllocsPerRun(10, func() {
		p := Parser{MaxBulk: 512 << 20}
		if _, n, err := p.Parse(input, nil); n != 0 || err != nil {
			t.Fatal(n, err)
		}
	})
	if allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func FuzzRequest(f *testing.F) {
	f.Add([]byte("*2\r\n$3\r\nGET\r\n$10\r\n0123456789\r\nPING \"a\\x00\" 'b'\r\n*1\r\n$x\r\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		if len(input) > MaxLine {
			input = input[:MaxLine]
		}
		whole, wholeErr := parseAll(input, len(input))
		pieces, piecesErr := parseAll(input, 1)
		if !reflect.DeepEqual(whole, pieces) || !reflect.DeepEqual(wholeErr, piecesErr) {
			t.Fatalf("whole: %q, %v; in pieces: %q, %v", whole, wholeErr, pieces, piecesErr)
		}
		for _, args := range whole {
			again, err := parseAll(AppendCommand(nil, args...), 7)
			if err != nil || !reflect.DeepEqual(again, [][]string{args}) {
				t.Fatalf("%q came back as %q, %v", args, again, err)
			}
		}
		if words, ok := SplitArgs(AppendQuoted(nil, input)); !ok || len(words) != 1 || !bytes.Equal(words[0], input) {
			t.Fatalf("quoting %q came back as %q", input, words)
		}
	})
}

func FuzzReply(f *testing.F) {
	f.Add([]byte("%1\r\n+a\r\n*3\r\n$1\r\nb\r\n_\r\n:-4\r\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		expected, _, err := Decode(input)
		got, streamErr := NewReader(iotest.OneByteReader(bytes.NewReader(input))).Read()
		if (err == nil) != (streamErr == nil) || err == nil && !reflect.DeepEqual(got, expected) {
			t.Fatalf("whole: %v, %v; streamed: %v, %v", expected, err, got, streamErr)
		}
	})
}

func TestWriterFallsBackToRESP2(t *testing.T) {
	for resp3, expected := range map[bool]string{
		false: "*6\r\n$3\r\n1.5\r\n$-1\r\n*-1\r\n:1\r\n$2\r\nhi\r\n-ERR a  b\r\n",
		true:  "%3\r\n,1.5\r\n_\r\n_\r\n#t\r\n=6\r\ntxt:hi\r\n-ERR a  b\r\n",
	} {
		w := Writer{RESP3: resp3}
		w.Float(1.5)
		w.Null()
		w.NullArray()
		w.Bool(true)
		w.Verbatim("txt", "hi")
		w.Error("ERR a\r\nb")
		w.MapAt(0, 3)
		if string(w.Buf) != expected {
			t.Errorf("got %q, expected %q", w.Buf, expected)
		}
	}
}

func TestIntegersHaveOneSpelling(t *testing.T) {
	for _, n := range []int64{0, -1, 10, math.MinInt64, math.MaxInt64} {
		if got, ok := ParseInt(strconv.AppendInt(nil, n, 10)); !ok || got != n {
			t.Errorf("%d: got %d, %v", n, got, ok)
		}
	}
	for _, s := range []string{"", "-", "-0", "+1", "01", " 1", "1 ", "9223372036854775808", "-9223372036854775809"} {
		if _, ok := ParseInt([]byte(s)); ok {
			t.Errorf("accepted %q", s)
		}
	}
}

func TestDoublesReadAndPrintAsInRedis(t *testing.T) {
	for input, expected := range map[string]string{
		"1e-7": "1e-7", "1e-6": "0.000001", "0.0001234": "1.234e-4", "1.234567890123e-3": "0.001234567890123",
		"4e18": "4000000000000000000", "5e18": "5e+18", "1.23456789012e19": "12345678901199999000",
		"1.5e300": "1.5e+300", "0x10": "16", "0x1.8": "1.5", "+.5": "0.5", "-Infinity": "-inf", "0e9": "0",
		"1e400": "", "1e-400": "", "nan": "", " 1": "", "1_0": "", "": "",
	} {
		got := ""
		if f, ok := ParseFloat([]byte(input)); ok {
			got = string(AppendFloat(nil, f))
		}
		if got != expected {
			t.Errorf("%q: got %q, expected %q", input, got, expected)
		}
	}
}

func TestPrintedDoublesReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100000 {
		f := math.Float64frombits(random.Uint64() >> random.IntN(16))
		text := AppendFloat(nil, f)
		if got, _ := ParseFloat(text); got != f && !math.IsNaN(f) {
			t.Fatalf("%v printed as %s", f, text)
		}
	}
}
