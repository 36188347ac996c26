package raft

import (
	"encoding/json"
	"fmt"

	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// checksummedFile is a small JSON file with a checksum. Undetected corruption could allow a
// second vote.
type checksummedFile struct {
	State json.RawMessage `json:"state"`
	CRC   uint32          `json:"crc32c"`
}

// WriteChecksummed durably replaces a file with an object that has a field "format".
func WriteChecksummed(fsys vfs.FS, name string, object any) error {
	text, err := json.Marshal(object)
	if err == nil {
		text, err = json.Marshal(checksummedFile{text, journal.Checksum(text)})
	}
	if err != nil {
		return err
	}
	return vfs.WriteFile(fsys, name, text)
}

// ReadChecksummed reads what WriteChecksummed wrote, and verifies its checksum and format.
func ReadChecksummed(fsys vfs.FS, name string, format int, object any) error {
	text, err := vfs.ReadFile(fsys, name)
	if err != nil {
		return err
	}
	var file checksummedFile
	var head struct{ Format int }
	isComplete := json.Unmarshal(text, &file) == nil && file.CRC == journal.Checksum(file.State) && json.Unmarshal(file.State, &head) == nil
	if isComplete && head.Format != format {
		return fmt.Errorf("%s has format %d, and this release reads format %d", name, head.Format, format)
	} else if !isComplete || json.Unmarshal(file.State, object) != nil {
		return fmt.Errorf("%s is damaged. Empty the data directory, and the node rejoins its group", name)
	}
	return nil
}
