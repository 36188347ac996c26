package binlog

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// A position lies between two transactions. Every effect of those before it is in
// the target.
type position struct {
	Flavor string `json:"flavor,omitempty"` // of the GTIDs; empty if there are none
	GTIDs  string `json:"gtids,omitempty"`
	Server string `json:"server"`
	File   string `json:"file"`
	Offset uint32 `json:"offset"`
	// Replicated is what MariaDB had applied as a replica when the session began.
	Replicated string `json:"replicated,omitempty"`
	// Transactions counts those that have been read, for stamps. Stamps compare only
	// within a Generation, which ends when the count or the order could differ.
	Transactions uint64   `json:"transactions"`
	Generation   string   `json:"generation"`
	Rules        []string `json:"rules"`
	// WriteCounts has the write counter of each primary of the target, by its first slot.
	WriteCounts map[int]int64 `json:"witnesses,omitempty"`
	Prepared    prepared      `json:"prepared,omitempty"`
}

// prepared holds the effects of XA transactions that await their outcome, by XID.
// It is replaced, never changed.
type prepared map[string][]effect

// MarshalJSON uses gob, since JSON's strings cannot hold binary keys.
func (p prepared) MarshalJSON() ([]byte, error) {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(map[string][]effect(p)); err != nil {
		return nil, err
	}
	return json.Marshal(data.Bytes())
}

func (p *prepared) UnmarshalJSON(text []byte) error {
	var data []byte
	if err := json.Unmarshal(text, &data); err != nil {
		return err
	}
	return gob.NewDecoder(bytes.NewReader(data)).Decode((*map[string][]effect)(p))
}

func (p position) String() string {
	if p.Flavor != "" {
		return "GTID " + p.GTIDs
	}
	return fmt.Sprintf("%s:%d", p.File, p.Offset)
}

// gtidSet returns nil for a position without GTIDs.
func (p position) gtidSet() (mysql.GTIDSet, error) {
	if p.Flavor == "" {
		return nil, nil
	}
	return mysql.ParseGTIDSet(p.Flavor, p.GTIDs)
}

const positionVersion = "1"

func checksum(text string) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(text))) }

// encode returns the format's version, a checksum and JSON, with spaces between.
func (p position) encode() (string, error) {
	text, err := json.Marshal(p)
	return positionVersion + " " + checksum(string(text)) + " " + string(text), err
}

func decodePosition(stored string) (p position, err error) {
	version, rest, _ := strings.Cut(stored, " ")
	sum, text, _ := strings.Cut(rest, " ")
	switch {
	case version != positionVersion:
		return p, fmt.Errorf("%w: its format is %.10q, and this version of Redstart reads %s", errPositionLost, version, positionVersion)
	case sum != checksum(text), json.Unmarshal([]byte(text), &p) != nil:
		return p, fmt.Errorf("%w: it is corrupt", errPositionLost)
	}
	return p, nil
}
