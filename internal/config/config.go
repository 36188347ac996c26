// Package config owns the server's settings: their names, types, defaults and
// limits, the redis.conf and command-line syntax that sets them, and the
// reference page that describes them. All of these read one table.
//
// A Config is plain data with no lock. Once a server uses one, it is immutable: [Config.With]
// returns a changed copy, so a change of several settings is atomic.
package config

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"
)

// Config holds every setting. Durations are in the unit of the Redis setting
// of the same name; docs/configuration.md describes each.
type Config struct {
	// Bind lists addresses to listen on. "*" is every IPv4 address and "::*"
	// every IPv6 one. A leading "-" marks an address that may be absent.
	Bind           []string
	Port           int // 0 turns plain TCP off
	UnixSocket     string
	UnixSocketPerm fs.FileMode // 0 leaves the mode to the umask
	HTTPPort       int
	HTTPHosts      []string
	TCPBacklog     int
	TCPKeepalive   int // seconds
	Timeout        int // seconds
	IOThreads      int // 0 is one loop per core
	IODriver       string

	MaxClients             int
	ProtoMaxBulkLen        int64 // the limit in effect, which is below 4 GB
	ClientQueryBufferLimit int64
	OutputLimits           OutputLimits
	MaxMemoryClients       int64 // bytes, or when negative a percentage of MaxMemory

	RequirePass            string
	ACLFile                string
	ACLLogMaxLen           int
	ACLPubSubDefault       string
	ProtectedMode          bool
	EnableDebugCommand     Access
	EnableProtectedConfigs Access
	Users                  []User
	Renames                []Rename

	Replication            Replication
	MasterAuth, MasterUser string
	TLSReplication         bool
	ReplicaAnnounceIP      string
	ReplicaAnnouncePort    int
	ReplicaServeStaleData  bool

	Group                []string
	GroupName            string
	GroupElectionTimeout int // milliseconds
	GroupStallTimeout    int // milliseconds
	SentinelPort         int
	SentinelAnnounceIP   string
	SentinelAnnouncePort int

	ClusterEnabled   bool
	ClusterSlotStats []string
	Cluster          Cluster

	TLSPort            int
	TLSCertFile        string
	TLSKeyFile         string
	TLSAltCertFile     string
	TLSAltKeyFile      string
	TLSClientCertFile  string
	TLSClientKeyFile   string
	TLSCACertFile      string
	TLSCACertDir       string
	TLSAuthClients     string
	TLSAuthClientsUser string
	TLSProtocols       []string
	TLSCiphers         string
	TLSGroups          string
	TLSSessionCaching  bool
	TLSReloadInterval  int // seconds

	Daemonize         bool
	Supervised        string
	PIDFile           string
	LogLevel          string
	LogFile           string
	LogFormat         string
	SyslogEnabled     bool
	SyslogIdent       string
	SyslogFacility    string
	OOMScoreAdj       string
	OOMScoreAdjValues []int // for a primary, a replica and a forked child
	ShutdownOnSIGINT  []string
	ShutdownOnSIGTERM []string
	ShutdownTimeout   int // seconds
	Databases         int

	Dir                      string
	AppendOnly               bool
	AppendFsync              string
	AppendFilename           string
	AppendDirname            string
	AOFLoadTruncated         bool
	AutoAOFRewritePercentage int
	AutoAOFRewriteMinSize    int64
	Save                     []SaveRule
	DBFilename               string
	RDBCompression           bool
	StopWritesOnBGSaveError  bool

	MaxMemory                  int64
	MaxMemoryPolicy            string
	MaxMemorySamples           int
	MaxMemorySpare             []string
	LFULogFactor               int
	LFUDecayTime               int // minutes
	DisableTHP                 bool
	ActiveDefrag               bool
	ActiveDefragIgnoreBytes    int64
	ActiveDefragThresholdLower int // percent

	HashMaxListpackEntries int
	HashMaxListpackValue   int
	SetMaxIntsetEntries    int
	SetMaxListpackEntries  int
	SetMaxListpackValue    int
	ZSetMaxListpackEntries int
	ZSetMaxListpackValue   int
	ListMaxListpackSize    int
	StreamNodeMaxBytes     int
	StreamNodeMaxEntries   int
	StreamIdmpDuration     int // seconds
	StreamIdmpMaxsize      int
	HLLSparseMaxBytes      int

	NotifyKeyspaceEvents Events
	TrackingTableMaxKeys int
	BusyReplyThreshold   int64 // milliseconds
	ScriptMemoryLimit    int64

	SlowlogLogSlowerThan     int64 // microseconds; negative turns the log off
	SlowlogMaxLen            int
	SlowlogEntryMaxArgc      int
	SlowlogEntryMaxStringLen int
	LatencyMonitorThreshold  int64 // milliseconds; 0 turns the monitor off
	LatencyTracking          bool
	LatencyPercentiles       []float64

	// File is the absolute path of the configuration file, if there is one.
	File string
	// Ignored names the directives given at start that have no effect here.
	Ignored []string
	// AppendOnlyGiven says that appendonly was set at start. Its default differs
	// from Redis's, so only then does it tell which of Redis's files is in use.
	AppendOnlyGiven bool

	// excessBulkLen is by how much proto-max-bulk-len exceeds ProtoMaxBulkLen.
	excessBulkLen int64
	// ignoredValues holds the text of settings that have no field, by name.
	ignoredValues map[string]string
	// moduleSettings are those of AddSettings, and moduleValues their values by name.
	moduleSettings []*setting
	moduleValues   map[string]any
	// included holds the keys (see directiveKey) that included files set.
	included map[string]bool
}

// OutputLimits bounds the replies waiting for one client, by client class.
type OutputLimits struct {
	Normal, Replica, PubSub OutputLimit
}

// OutputLimit closes a client whose pending replies reach Hard bytes, or stay
// at Soft bytes for SoftSeconds. A size of zero is no limit.
type OutputLimit struct {
	Hard, Soft  int64
	SoftSeconds int
}

// SaveRule asks for a snapshot once Seconds have passed and Changes were made.
type SaveRule struct {
	Seconds, Changes int64
}

// User is a "user" directive. Where is its source location, for error messages.
type User struct {
	Name  string
	Rules []string
	Where string
}

// Rename is a "rename-command" directive. An empty To removes the command.
type Rename struct {
	From, To string
	Where    string
}

// Access says which clients may use a dangerous feature: "no", "yes" or "local".
type Access string

// Allows reports whether a client may use the feature. A local client is one
// that came over loopback or a Unix socket, or from the same process.
func (a Access) Allows(local bool) bool {
	return a == "yes" || (a == "local" && local)
}

// Default returns a new Config with every setting at its default.
func Default() *Config { return defaults().Clone() }

var defaults = sync.OnceValue(func() *Config {
	c := &Config{}
	for _, s := range settings {
		if err := s.set(c, s.def); err != nil {
			panic("config: the default of " + s.name + " is invalid: " + err.Error())
		}
	}
	return c
})

// Clone returns a copy that shares no mutable state with c.
func (c *Config) Clone() *Config {
	d := *c
	for _, list := range []*[]string{
		&d.Bind, &d.Replication.Primary, &d.Group, &d.HTTPHosts, &d.TLSProtocols, &d.ShutdownOnSIGINT, &d.ShutdownOnSIGTERM, &d.MaxMemorySpare, &d.Ignored,
		&d.ClusterSlotStats,
	} {
		*list = slices.Clone(*list)
	}
	d.Users = slices.Clone(c.Users)
	for i := range d.Users {
		d.Users[i].Rules = slices.Clone(d.Users[i].Rules)
	}
	d.Renames = slices.Clone(c.Renames)
	d.Save = slices.Clone(c.Save)
	d.LatencyPercentiles = slices.Clone(c.LatencyPercentiles)
	d.OOMScoreAdjValues = slices.Clone(c.OOMScoreAdjValues)
	d.ignoredValues = maps.Clone(c.ignoredValues)
	d.moduleValues = maps.Clone(c.moduleValues)
	d.included = maps.Clone(c.included)
	return &d
}

// Path resolves a file name from a setting. Redis changes into dir, so names
// are relative to it; a library cannot change its host's working directory.
func (c *Config) Path(name string) string {
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(c.Dir, name)
}
