package engine

import (
	"strings"

	"github.com/redstart-db/redstart/internal/network/resp"
)

// Stats are the counters of INFO.
type Stats struct {
	Hits, Misses                     int64
	Expired, ExpiredUnread, Evicted  int64
	ExpiredFields                    int64
	Connections, RejectedConnections int64
	BytesIn, BytesOut                int64
	QueryLimitDisconnections         int64
	OutputLimitDisconnections        int64
	ErrorReplies                     int64
	// Cycles counts holds of the lock, and LargestBatch the most requests in one.
	Cycles, LargestBatch int64
	// Errors counts error replies by code, for a bounded number of codes.
	Errors map[string]int64
}

// ReplyError writes an error reply and counts it.
func (e *Engine) ReplyError(w *resp.Writer, text string) {
	const maxCodes, maxCodeLength = 128, 32
	w.Error(text)
	code, _, found := strings.Cut(text, " ")
	if !found || len(code) > maxCodeLength {
		code = "ERR"
	}
	s := &e.Stats
	if s.ErrorReplies++; s.Errors == nil {
		s.Errors = map[string]int64{}
	}
	if _, known := s.Errors[code]; known || len(s.Errors) < maxCodes {
		s.Errors[strings.Clone(code)]++
	}
}
