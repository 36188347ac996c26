//go:build multilevel && linux

package multilevel

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/redstart-db/redstart/test/kittest"
)

// binDirectory is the directory that holds redstart and shop.
var binDirectory string

func TestMain(m *testing.M) {
	binDirectory = kittest.Must(os.MkdirTemp("", "redstart-multilevel-"))
	defer func() { _ = os.RemoveAll(binDirectory) }()
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", binDirectory, "../../cmd/redstart", example).CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, out))
	}
	m.Run()
}

// waitUntil waits until try succeeds, or fails the test with its last error.
func waitUntil(tb testing.TB, try func() error) {
	tb.Helper()
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Since(start) > kittest.Timeout {
			tb.Fatalf("timed out: %v", err)
		}
	}
}

var nextPort = rand.N(500)

// freeAddr stays below the ephemeral range, where an outgoing connection could take the port of
// a process that is down.
func freeAddr(tb testing.TB) (addr string) {
	tb.Helper()
	waitUntil(tb, func() error {
		nextPort++
		addr = fmt.Sprint("127.0.0.1:", 23500+nextPort%500)
		l, err := net.Listen("tcp", addr)
		if err != nil {
			return err
		}
		return l.Close()
	})
	return addr
}

// A process can be killed and started again. It ends with its test, which shows its
// log if it has failed.
type process struct {
	addr string
	argv []string
	log  *os.File
	cmd  *exec.Cmd
}

func newProcess(tb testing.TB, addr string, argv ...string) *process {
	tb.Helper()
	p := &process{addr: addr, argv: argv, log: kittest.Must(os.Create(filepath.Join(tb.TempDir(), "log")))}
	tb.Cleanup(func() {
		p.end(syscall.SIGTERM) // nginx's workers would outlive a killed master
		p.log.Close()
		if tb.Failed() {
			text := kittest.Must(os.ReadFile(p.log.Name()))
			tb.Logf("log of %v:\n%s", argv, text[max(0, len(text)-3000):])
		}
	})
	p.start(tb)
	return p
}

func (p *process) start(tb testing.TB) {
	tb.Helper()
	p.cmd = exec.Command(p.argv[0], p.argv[1:]...)
	p.cmd.Stdout, p.cmd.Stderr = p.log, p.log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	kittest.Check(tb, p.cmd.Start())
}

func (p *process) end(signal syscall.Signal) {
	_, _ = p.cmd.Process.Signal(signal), p.cmd.Wait() // it may have ended already
}

func (p *process) kill() { p.end(syscall.SIGKILL) }
