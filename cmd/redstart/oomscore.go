package main

import (
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/server"
)

const oomScorePath = "/proc/self/oom_score_adj"

// oomScore applies oom-score-adj. That concerns the whole process, so the
// library does not do it.
type oomScore struct {
	log *slog.Logger
	// applied is the Config of the last update.
	applied *config.Config
	// initial is the score before the first change, or nil if there was none.
	initial *int
}

// followConfig applies later changes, by CONFIG SET or REPLICAOF, until s stops.
func (o *oomScore) followConfig(s *server.Server) {
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-s.Done():
			return
		case <-ticks:
			o.update(s.Engine.Config())
		}
	}
}

// update only logs a failure, as Redis does: lowering the score needs a privilege.
func (o *oomScore) update(c *config.Config) {
	if c == o.applied || c.OOMScoreAdj == "no" && o.initial == nil {
		return
	}
	o.applied = c
	if err := o.writeScore(c); err != nil {
		o.log.Warn("Cannot apply oom-score-adj", "error", err)
	}
}

func (o *oomScore) writeScore(c *config.Config) error {
	if o.initial == nil {
		text, err := os.ReadFile(oomScorePath)
		if err != nil {
			return err
		}
		initial, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err != nil {
			return err
		}
		o.initial = &initial
	}
	return os.WriteFile(oomScorePath, []byte(strconv.Itoa(computeOOMScore(c, *o.initial))), 0)
}

func computeOOMScore(c *config.Config, initial int) int {
	const maxScore = 1000
	score := c.OOMScoreAdjValues[0]
	if len(c.Replication.Primary) > 0 {
		score = c.OOMScoreAdjValues[1]
	}
	switch c.OOMScoreAdj {
	case "no":
		score = initial
	case "yes":
		score += initial
	}
	return min(max(score, -maxScore), maxScore)
}
