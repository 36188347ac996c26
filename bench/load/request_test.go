package load

import (
	"bytes"
	"testing"
)

func TestRequestsAreRenderedAsRESP(t *testing.T) {
	got := Command("ZADD", Number(InOrder), Name("m:", 5, InOrder)).Stream(0).Next(2)
	expected := "*3\r\n$4\r\nZADD\r\n$1\r\n0\r\n$5\r\nm:000\r\n*3\r\n$4\r\nZADD\r\n$1\r\n1\r\n$5\r\nm:001\r\n"
	if string(got) != expected {
		t.Errorf("got %q, expected %q", got, expected)
	}
}

func TestTheSeedDecidesTheSeries(t *testing.T) {
	request := Command(Number(Uniform(1000)), Number(Zipf(1000, 1.1)), Value(20))
	first := request.Stream(1).Next(10)
	if !bytes.Equal(first, request.Stream(1).Next(10)) || bytes.Equal(first, request.Stream(2).Next(10)) {
		t.Error("equal seeds must give equal requests, and others different ones")
	}
}

func TestRecordingGivesWholeBatchesAndWrapsAround(t *testing.T) {
	request := Command(Number(InOrder))
	source := request.Stream(0)
	first := string(source.Next(2))
	second := string(source.Next(2))
	for _, length := range []int{4, 5} {
		recording := Record(request.Stream(0), length)
		for n, expected := range []string{first, second, first} {
			if got := recording.Next(2); string(got) != expected {
				t.Errorf("recording of %d, batch %d: got %q, expected %q", length, n, got, expected)
			}
		}
	}
}

func TestScatteredVisitsEachNumberOncePerLap(t *testing.T) {
	const n = 1000
	index := Scattered(n)
	var visits [n]int
	for i := range 2 * n {
		number := index(i, nil)
		visits[number]++
		if visits[number] != i/n+1 {
			t.Fatalf("request %d is visit %d to %d", i, visits[number], number)
		}
	}
}
