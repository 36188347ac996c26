package main

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"slices"
	"time"
)

// files is what an archive holds, by path.
type files map[string]file

type file struct {
	data []byte
	mode int64
}

// packedAt is the time of every file, so that archives can be reproduced. Zip has none before 1980.
var packedAt = time.Date(1980, 1, 2, 0, 0, 0, 0, time.UTC)

func writeTar(out io.Writer, all files) error {
	compressed := gzip.NewWriter(out)
	w := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		f := all[name]
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: f.mode, Size: int64(len(f.data)), ModTime: packedAt}); err != nil {
			return err
		}
		if _, err := w.Write(f.data); err != nil {
			return err
		}
	}
	return errors.Join(w.Close(), compressed.Close())
}

func writeZip(out io.Writer, all files) error {
	w := zip.NewWriter(out)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		entry, err := w.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: packedAt})
		if err == nil {
			_, err = entry.Write(all[name].data)
		}
		if err != nil {
			return err
		}
	}
	return w.Close()
}
