package datadir

import (
	"strconv"
	"time"

	"github.com/redstart-db/redstart/internal/storage/journal"
)

// Info passes the fields of INFO's persistence section to add.
func (s *Store) Info(add func(name string, value any)) {
	e := s.engine
	if e == nil {
		add("loading", 1)
		return
	}
	add("loading", boolToInt(e.Loading()))
	add("async_loading", 0)
	keys, total := 0, 0
	if s.job != nil {
		keys, total = s.job.save.Progress()
	}
	add("current_save_keys_processed", keys)
	add("current_save_keys_total", total)
	add("rdb_changes_since_last_save", e.Changes()-s.saved.changes)
	add("rdb_bgsave_in_progress", boolToInt(s.isRunning(backup) || s.requested[backup]))
	add("rdb_last_save_time", max(s.lastSave.Unix(), 0))
	s.addStatsInfo(add, backup, "rdb_last_bgsave_status", "rdb_last_bgsave_time_sec", "rdb_current_bgsave_time_sec", "rdb_saves")
	add("rdb_last_load_keys_expired", s.loaded.Expired)
	add("rdb_last_load_keys_loaded", s.loaded.Keys)
	add("aof_enabled", boolToInt(e.Config().AppendOnly))
	add("aof_rewrite_in_progress", boolToInt(s.isRunning(compaction)))
	add("aof_rewrite_scheduled", boolToInt(s.requested[compaction]))
	s.addStatsInfo(add, compaction, "aof_last_bgrewrite_status", "aof_last_rewrite_time_sec", "aof_current_rewrite_time_sec", "aof_rewrites")
	add("aof_last_write_status", formatStatus(s.journal == nil || s.journal.Err() == nil))
	if s.journal != nil {
		addJournalInfo(add, s.journal, s.saved.size)
	}
	if p := s.loading; p != nil {
		add("loading_start_time", p.started.Unix())
		add("loading_total_bytes", p.total)
		add("loading_loaded_bytes", p.done)
		add("loading_loaded_perc", strconv.FormatFloat(p.percent(), 'f', 2, 64))
		add("loading_eta_seconds", int((e.Clock.Elapsed()-p.startedAt).Seconds()*(100/max(p.percent(), 0.01)-1)))
	}
}

func (s *Store) addStatsInfo(add func(string, any), p purpose, statusName, lastName, currentName, countName string) {
	h, last, current := s.stats[p], -time.Second, -time.Second
	if h.count+h.failures > 0 {
		last = h.duration
	}
	if s.isRunning(p) {
		current = s.engine.Clock.Elapsed() - s.job.startedAt
	}
	add(statusName, formatStatus(h.failures == 0))
	add(lastName, int(last.Seconds()))
	add(currentName, int(current.Seconds()))
	add(countName, h.count)
	add(countName+"_consecutive_failures", h.failures)
}

func addJournalInfo(add func(string, any), j *journal.Journal, snapshotSize int64) {
	add("aof_current_size", snapshotSize+j.Size())
	add("aof_base_size", snapshotSize)
	add("journal_last_index", j.Next()-1)
	add("journal_synced_index", j.Synced())
}

func boolToInt(set bool) int {
	if set {
		return 1
	}
	return 0
}

func formatStatus(ok bool) string {
	if ok {
		return "ok"
	}
	return "err"
}
