package server

import (
	"fmt"
	"net"
	"strconv"

	"github.com/redstart-db/redstart/internal/admin"
)

// startAdmin gives the admin commands access to the server's components.
func (s *Server) startAdmin() error {
	return s.Admin.Start(s.Engine, admin.Options{
		Version: Version(), RedisVersion: RedisVersion, Mode: s.mode(), Addr: s.Addr, Driver: s.transport.Driver,
		InfoSources: s.infoSources(), ConfigHooks: s.configHooks(), OnConfigured: s.configureReplication,
		OnResetStats: s.scripts.ResetStats, Reload: s.storage.Reload,
	})
}

// mode is the server mode that INFO and HELLO report.
func (s *Server) mode() string {
	if s.options.sentinel != nil {
		return "sentinel"
	} else if s.isClusterNode() {
		return "cluster"
	}
	return "standalone"
}

func (s *Server) infoSources() []admin.InfoSource {
	return []admin.InfoSource{
		{Section: "Server", Write: s.infoListeners},
		{Section: "Memory", Write: s.infoMemory},
		{Section: "Persistence", Write: s.infoPersistence},
		{Section: "Stats", Write: s.infoStats},
		{Section: "Replication", Write: s.infoReplication},
		{Section: "Cluster", Write: func(r *admin.Report) { r.Add("cluster_enabled", s.isClusterNode()) }},
		{Section: "Sentinel", Write: func(r *admin.Report) { r.Add(s.options.sentinel.Info()...) }},
	}
}

func (s *Server) infoListeners(r *admin.Report) {
	for i, l := range s.listeners.all() {
		where := "bind=" + l.Addr().String()
		if addr, ok := l.Addr().(*net.TCPAddr); ok {
			where = fmt.Sprintf("bind=%s,port=%d", addr.IP, addr.Port)
		}
		r.Add("listener"+strconv.Itoa(i), "name="+l.kind+","+where)
	}
}

func (s *Server) infoMemory(r *admin.Report) {
	backlog, replicas := s.replication.Memory()
	r.Add("mem_replication_backlog", backlog, "mem_clients_slaves", replicas)
	stats := s.scripts.Stats()
	r.Add("number_of_cached_scripts", stats.Scripts, "number_of_functions", stats.Functions,
		"number_of_libraries", stats.Libraries, "used_memory_scripts_eval", stats.ScriptBytes,
		"used_memory_functions", stats.FunctionBytes, "used_memory_scripts", stats.ScriptBytes+stats.FunctionBytes)
}

func (s *Server) infoPersistence(r *admin.Report) {
	s.storage.Info(func(name string, value any) { r.Add(name, value) })
	r.Add("current_cow_size", 0, "current_cow_peak", 0, "rdb_last_cow_size", 0, "aof_last_cow_size", 0,
		"module_fork_in_progress", 0, "module_fork_last_cow_size", 0)
}

func (s *Server) infoStats(r *admin.Report) {
	n := &s.replication.Stats
	r.Add("sync_full", n.Full, "sync_partial_ok", n.Partial, "sync_partial_err", n.PartialRefused,
		"unexpected_error_replies", n.Failed, "evicted_scripts", s.scripts.Stats().Evicted,
		"migrate_cached_sockets", s.storage.migrator.Connections())
}

func (s *Server) infoReplication(r *admin.Report) {
	if s.isGroupMember() {
		r.Add(s.membership.Info()...)
		return
	}
	s.replication.Info(r.Add)
}
