package load

import "testing"

func TestARotationIsTranslatedForMemcached(t *testing.T) {
	source := ForMemcached(Rotation(Command("GET", "a").Stream(0), Command("SET", "b", "xyz", "EX", "60").Stream(0)))
	if got, expected := string(source.Next(3)), "mg a v\r\nms b 3 T60\r\nxyz\r\nmg a v\r\n"; got != expected {
		t.Errorf("got %q, expected %q", got, expected)
	}
}

func TestMemcachedsRepliesAreCountedWhereverTheyAreCut(t *testing.T) {
	const replies = "VA 4\r\nEN\r\n\r\nEN\r\nHD\r\nMN\r\nVA 1\r\nx\r\n"
	for cut := range len(replies) {
		var c Counter
		first, err1 := c.Feed([]byte(replies[:cut]))
		second, err2 := c.Feed([]byte(replies[cut:]))
		if first+second != 5 || c.Nulls != 1 || err1 != nil || err2 != nil {
			t.Errorf("cut at %d: %d replies, %d misses, %v, %v", cut, first+second, c.Nulls, err1, err2)
		}
	}
}
