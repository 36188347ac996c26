package main

import (
	"archive/zip"
	"bytes"
	"io"
	"io/fs"
	"testing"
)

var sample = files{"top/redstart.exe": {[]byte("binary"), 0o755}, "top/LICENSE": {[]byte("terms"), 0o644}, "top/docs/a.md": {}}

func TestTheSameFilesGiveTheSameArchive(t *testing.T) {
	for _, write := range []func(io.Writer, files) error{writeTar, writeZip} {
		var first, second bytes.Buffer
		if write(&first, sample) != nil || write(&second, sample) != nil || !bytes.Equal(first.Bytes(), second.Bytes()) {
			t.Error("two archives differ")
		}
	}
}

func TestAZipHoldsItsFiles(t *testing.T) {
	var packed bytes.Buffer
	if err := writeZip(&packed, sample); err != nil {
		t.Fatal(err)
	}
	archive, err := zip.NewReader(bytes.NewReader(packed.Bytes()), int64(packed.Len()))
	if err != nil {
		t.Fatal(err)
	}
	for name, expected := range sample {
		if got, err := fs.ReadFile(archive, name); err != nil || !bytes.Equal(got, expected.data) {
			t.Errorf("%s is %q, %v", name, got, err)
		}
	}
}
