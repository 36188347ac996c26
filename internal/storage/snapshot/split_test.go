package snapshot_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

func (s *server) saveToBytes() []byte {
	fsys := vfs.NewMem()
	save := snapshot.Begin(s.Keys, snapshot.Options{FS: fsys, Name: "dump"})
	for !save.Step() {
	}
	_, err := save.Wait()
	file, readErr := vfs.ReadFile(fsys, "dump")
	must(s.t, errors.Join(err, readErr))
	return file
}

func (s *server) split(file []byte, each func(chunk []byte) error) error {
	r, err := rdb.NewReader(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return err
	}
	return snapshot.Split(r, s.Keys.Heap.Types, func([]byte) bool { return true }, func(chunk []byte, _ int) error { return each(chunk) })
}

func TestChunksAreSmallAndASnapshotMayComeBetweenAnyTwo(t *testing.T) {
	s, built, chunkCount := newServer(t, epoch), newServer(t, epoch), 0
	s.writeFile()
	s.do("SET long %s", strings.Repeat("0123456789", 30000))
	for i := range 2 * memberCount {
		s.do("XADD wide * f %050d", i)
		s.do("HSET h0 wide%d %050d", i, i)
	}
	s.do("XGROUP CREATE wide g 0")
	s.do("XREADGROUP GROUP g ann STREAMS wide >")
	must(t, s.split(s.saveToBytes(), func(chunk []byte) error {
		chunkCount++
		if len(chunk) > 140<<10 {
			t.Errorf("chunk %d has %d bytes", chunkCount, len(chunk))
		}
		must(t, built.merge(chunk))
		file := built.saveToBytes()
		built.Close()
		built = newServer(t, epoch)
		return built.load(file)
	}))
	expected := s.describeContents()
	for name, got := range built.describeContents() {
		if got != expected[name] {
			t.Errorf("%s differs after %d chunks: %s", name, chunkCount, describeDifference(got, expected[name]))
		}
	}
}

func FuzzChunks(f *testing.F) {
	s := newServer(f, epoch)
	for _, command := range []string{
		"SET a b PX 9", "RPUSH l a b", "SADD s 1", "ZADD z 1 a", "HSET h a b c d", "HPEXPIRE h 9 FIELDS 1 c", "XADD x 1-1 a b",
		"XADD x IDMP p m * a b", "XGROUP CREATE x g 0", "XREADGROUP GROUP g c STREAMS x >", "XNACK x g FAIL IDS 1 1-1",
	} {
		s.do("%s", command)
	}
	seed := s.saveToBytes()
	f.Add(seed[:len(seed)-8])
	f.Fuzz(func(t *testing.T, file []byte) {
		file = append(file[:len(file):len(file)], make([]byte, 8)...)
		whole, built := newServer(t, epoch), newServer(t, epoch)
		whole.Keys.Expiry, built.Keys.Expiry = keyspace.ExpiryOff, keyspace.ExpiryOff
		err := whole.split(file, built.merge)
		if err == nil && whole.load(file) == nil && snapshot.Digest(whole.Keys, 0) != snapshot.Digest(built.Keys, 0) {
			t.Fatal("the chunks add up to other data")
		}
	})
}
