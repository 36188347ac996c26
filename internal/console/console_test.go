package console

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/network/certs/certstest"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/server"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type fixture struct {
	*server.Server
	t       *testing.T
	conn    net.Conn
	replies *resp.Reader
}

// start runs a server, which listens only if the command line starts with --bind.
func start(t *testing.T, args ...string) *fixture {
	t.Helper()
	c, err := config.Load(args)
	check(t, err)
	s, err := server.Open(server.Options{Config: c, FS: vfs.NewMem(), HTTP: Serve, Listen: len(args) > 0 && args[0] == "--bind"})
	check(t, err)
	t.Cleanup(func() { s.Close() })
	conn := s.Dial()
	return &fixture{s, t, conn, resp.NewReader(conn)}
}

func (f *fixture) do(args ...string) {
	f.t.Helper()
	_, err := f.conn.Write(resp.AppendCommand(nil, args...))
	check(f.t, err)
	reply, err := f.replies.Read()
	if err != nil || reply.IsError() {
		f.t.Fatalf("%.60q: %s %v", args, reply.Text, err)
	}
}

type requestOption func(*http.Request)

func withLogin(user, password string) requestOption {
	return func(r *http.Request) { r.SetBasicAuth(user, password) }
}
func withHost(host string) requestOption { return func(r *http.Request) { r.Host = host } }
func fromRemoteHost(r *http.Request)     { r.RemoteAddr = "192.0.2.1:1234" }

// get hands a request to the handler, with no socket, and returns the body.
func (f *fixture) get(status int, path string, options ...requestOption) string {
	f.t.Helper()
	r, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	r.Host, r.RemoteAddr = "localhost:9121", "127.0.0.1:1234"
	for _, requestOption := range options {
		requestOption(r)
	}
	newHandler(f.Server).ServeHTTP(w, r)
	if w.Code != status {
		f.t.Errorf("%s%s: got %d %.200q, expected %d", r.Host, path, w.Code, w.Body, status)
	}
	return w.Body.String()
}

func (f *fixture) state(options ...requestOption) (s state) {
	f.t.Helper()
	check(f.t, json.Unmarshal([]byte(f.get(200, "/state.json", options...)), &s))
	return s
}

var (
	private = []string{"/", "/console.js", "/metrics", "/state.json"}
	public  = []string{"/healthz", "/readyz"}
)

func TestOnlyHealthChecksNeedNoLogin(t *testing.T) {
	f := start(t, "--requirepass", "secret")
	for _, path := range private {
		f.get(401, path)
		f.get(401, path, withLogin("default", "wrong"))
		f.get(200, path, withLogin("", "secret"), fromRemoteHost)
	}
	for _, path := range public {
		f.get(200, path, fromRemoteHost)
	}
	if got := f.state(withLogin("default", "secret")).Info["stats"]["acl_access_denied_auth"]; got != "4" {
		t.Errorf("counted %s failed logins", got)
	}
	f.get(405, "/state.json", withLogin("", "secret"), func(r *http.Request) { r.Method = http.MethodPost })
}

func TestProtectedModeAndForeignHostNamesAreRefused(t *testing.T) {
	f := start(t, "--http-hosts", "cache.example")
	for _, path := range append(private, public...) {
		f.get(403, path, fromRemoteHost)
		for _, host := range []string{"other.example", "localhost.other.example:9121", "127.0.0.1.other.example", ""} {
			f.get(421, path, withHost(host))
		}
	}
	for _, host := range []string{"127.0.0.1", "[::1]:9121", "CACHE.example:80"} {
		f.get(200, "/", withHost(host))
	}
	f.do("CONFIG", "SET", "protected-mode", "no")
	f.get(200, "/", fromRemoteHost)
}

func TestAUserSeesOnlyWhatItsCommandsAndKeysAllow(t *testing.T) {
	f := start(t, "--slowlog-log-slower-than", "0")
	for range 3 {
		f.do("MSET", "shop:\xff <b>", "1", "bank:1", "1")
	}
	f.do("ACL", "SETUSER", "none", "on", ">p", "~*")
	f.do("ACL", "SETUSER", "shop", "on", ">p", "~shop:*", "+topkeys", "+slowlog|get")
	if s := f.state(withLogin("none", "p")); s.Info != nil || s.Latency != nil || s.Hot != nil || s.Big != nil || s.Prefixes != nil || s.Slow != nil || s.Clients != nil {
		t.Errorf("a user with no commands sees %+v", s)
	}
	f.get(403, "/metrics", withLogin("shop", "p"))
	s := f.state(withLogin("shop", "p"))
	if len(s.Hot) != 1 || len(s.Big) != 1 || s.Big[0].Name != `"shop:\xff <b>"` || len(s.Prefixes.Prefixes) != 1 || len(s.Slow) == 0 || s.Info != nil {
		t.Errorf("got %+v", s)
	}
	if body := f.get(200, "/state.json", withLogin("shop", "p")); strings.Contains(body, "bank") {
		t.Errorf("another user's key is in %s", body)
	}
	if s := f.state(); len(s.Big) != 2 || len(s.Clients) != 1 || s.Info["stats"]["total_commands_processed"] != "5" {
		t.Errorf("the default user sees %+v", s)
	}
	f.do("ACL", "SETUSER", "shop", "off")
	f.get(401, "/state.json", withLogin("shop", "p"))
}

func TestARenamedCommandIsHidden(t *testing.T) {
	if s := start(t, "--rename-command", "client", "").state(); s.Clients != nil || s.Info == nil {
		t.Errorf("got %+v", s)
	}
}

func TestMetricsHaveTheServersValues(t *testing.T) {
	f := start(t)
	f.do("SET", "k", "v", "EX", "1000")
	f.do("GET", "k")
	f.do("GET", "missing")
	body := f.get(200, "/metrics")
	for _, line := range []string{
		"redis_up 1", "redstart_ready 1", "redis_connected_clients 1", "redis_keyspace_hits_total 1", "redis_aof_last_write_status 1",
		"# TYPE redis_commands_processed_total counter", `redis_commands_total{cmd="get"} 2`, `redis_db_keys_expiring{db="db0"} 1`,
		`redstart_command_duration_seconds_bucket{cmd="get",le="+Inf"} 2`, "# TYPE go_goroutines gauge",
	} {
		if !strings.Contains(body, "\n"+line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
	for field, name := range metricNames {
		onlyOnReplicas := strings.HasPrefix(field, "master_") && field != "master_repl_offset" || field == "slave_repl_offset"
		if !onlyOnReplicas && !strings.Contains(body, "\n"+name+" ") {
			t.Errorf("INFO has no number for %s", field)
		}
	}
}

func TestMetricsShowReplicasAndTheLinkToAPrimary(t *testing.T) {
	registry, w := prometheus.NewRegistry(), httptest.NewRecorder()
	registry.MustRegister(&scrape{info: "# Replication\r\nrole:slave\r\nmaster_link_status:down\r\nslave_repl_offset:90\r\n" +
		"slave0:ip=::1,port=7000,state=online,offset=80,lag=2\r\ngroup_name:shop\r\ngroup_term:4\r\n"})
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	for _, line := range []string{
		"redis_master_link_up 0", "redis_slave_repl_offset 90", "redstart_group_term 4",
		`redis_connected_slave_lag_seconds{slave_ip="::1",slave_port="7000",slave_state="online"} 2`,
	} {
		if !strings.Contains(w.Body.String(), "\n"+line+"\n") {
			t.Errorf("no line %s in %s", line, w.Body)
		}
	}
}

func TestALoadingServerIsHealthyButNotReady(t *testing.T) {
	f := start(t)
	check(t, f.Engine.Do(func() { f.Engine.SetLoading(true) }))
	f.get(200, "/healthz")
	if reason := f.get(503, "/readyz"); !strings.Contains(reason, "loading") || f.state().NotReady == "" {
		t.Errorf("got %q", reason)
	}
	check(t, f.Close())
	f.get(503, "/healthz")
}

// freePorts returns two ports that were free a moment ago.
func freePorts(t *testing.T) (ports [2]string) {
	t.Helper()
	for i := range ports {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer l.Close()
		_, ports[i], _ = net.SplitHostPort(l.Addr().String())
	}
	return ports
}

func TestThePortFollowsTLSAndLogsInByCertificate(t *testing.T) {
	ca, ports := certstest.NewAuthority(t), freePorts(t)
	id := ca.Sign(t, "server")
	f := start(t, "--bind", "127.0.0.1", "--port", "0", "--tls-port", ports[0], "--http-port", ports[1],
		"--tls-cert-file", id.CertFile, "--tls-key-file", id.KeyFile, "--tls-ca-cert-file", ca.CertFile,
		"--tls-auth-clients-user", "CN", "--requirepass", "secret", "--user", "ann", "on")
	fetch := func(scheme string, secure *tls.Config) string {
		client := http.Client{Transport: &http.Transport{TLSClientConfig: secure, DisableKeepAlives: true}}
		response, err := client.Get(scheme + "://127.0.0.1:" + ports[1] + "/state.json")
		if err != nil {
			return ""
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body)
	}
	if got := fetch("https", ca.ClientConfig(ca.Sign(t, "ann"))); !strings.Contains(got, `"user":"ann"`) {
		t.Errorf("with a certificate: %q", got)
	}
	if got := fetch("https", ca.ClientConfig(nil)); got != "" {
		t.Errorf("without a certificate: %q", got)
	}
	if got := fetch("http", nil); strings.Contains(got, "Log in") {
		t.Errorf("without TLS: %q", got)
	}
	f.do("AUTH", "secret")
	f.do("CONFIG", "SET", "tls-port", "0")
	if got := fetch("http", nil); !strings.Contains(got, "Log in") {
		t.Errorf("once TLS is off: %q", got)
	}
}

func TestKeysOfAServerWithOnlyASocketNeedAPassword(t *testing.T) {
	f := start(t, "--port", "0", "--unixsocket", "s", "--user", "ann", "on", ">hers", "+info")
	f.get(401, "/state.json")
	f.get(401, "/state.json", withLogin("default", "anything"))
	f.get(200, "/state.json", withLogin("ann", "hers"))
	f.get(200, "/metrics")
}
