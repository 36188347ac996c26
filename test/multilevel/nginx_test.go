//go:build multilevel && linux

package multilevel

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/redstart-db/redstart/test/kittest"
)

// longTrustTimeout keeps nginx from treating its subscription as stalled on a slow machine.
var longTrustTimeout = []string{"trust = 1,", "trust = 600,"}

// startProxiedNginx returns an nginx behind a proxy, once it has cached a new shop.
func (d *deployment) startProxiedNginx(t *testing.T, id int, changes ...string) (*process, *proxy) {
	proxy := newProxy(t, d.server.addr)
	nginx := d.newNginx(t, proxy.addr, changes...)
	d.addShops(t, id, 1)
	nginx.awaitShop(t, id, observation{"new", "nginx"})
	return nginx, proxy
}

func (d *deployment) renameAndWait(t *testing.T, id int, name string) {
	t.Helper()
	kittest.Check(t, d.rename(id, name))
	d.awaitEveryLevel(t, id, name)
}

func (d *deployment) staleFill(t *testing.T) {
	const id, markerID = 30, 31
	nginx, proxy := d.startProxiedNginx(t, markerID, longTrustTimeout...)
	// Invalidations arrive in order, so once markerID has changed, earlier ones have arrived.
	catchUp := func(name string) {
		d.renameAndWait(t, markerID, name)
		nginx.awaitShop(t, markerID, observation{name, "nginx"})
	}
	d.addShops(t, id, 1)
	d.awaitEveryLevel(t, id, "new")
	d.renameAndWait(t, id, "overtaken")
	catchUp("first")

	held, release := proxy.hold(t, "overtaken")
	slow := make(chan error)
	go func() { slow <- nginx.checkShop(id, observation{"overtaken", "redstart"}) }()
	kittest.WaitUntil(t, "the server has answered", held)
	d.renameAndWait(t, id, "latest")
	catchUp("second")
	// A later fill must not let the slow reader store its stale value.
	kittest.Check(t, nginx.checkShop(id, observation{"latest", "redstart"}))
	release()
	kittest.Check(t, <-slow)
	kittest.Check(t, nginx.checkShop(id, observation{"latest", "nginx"}))
}

func (d *deployment) brokenSubscription(t *testing.T) {
	const id = 40
	nginx, proxy := d.startProxiedNginx(t, id, longTrustTimeout...)
	proxy.set(func([]byte) bool { return false })
	nginx.awaitShop(t, id, observation{"new", "application"})
	d.renameAndWait(t, id, "changed meanwhile")

	proxy.set(allowAll)
	kittest.WaitUntil(t, "nginx holds the shop again", func() bool {
		got := kittest.Must(nginx.getShop(id))
		kittest.Equal(t, got.Name, "changed meanwhile")
		return got.level == "nginx"
	})
}

func (d *deployment) stalledSubscription(t *testing.T) {
	const id = 50
	nginx, proxy := d.startProxiedNginx(t, id)
	ctx := t.Context()
	proxy.set(func(data []byte) bool {
		if bytes.Contains(data, []byte("message")) { // invalidations and heartbeats; reads still work
			<-ctx.Done()
		}
		return true
	})
	d.renameAndWait(t, id, "changed unheard")
	nginx.awaitShop(t, id, observation{"changed unheard", "application"})
	proxy.set(allowAll)
	nginx.awaitShop(t, id, observation{"changed unheard", "nginx"})
}

func (d *deployment) reloadAndCrash(t *testing.T) {
	const id = 60
	nginx, _ := d.startProxiedNginx(t, id, longTrustTimeout...)
	master := nginx.cmd.Process
	workers := func() []string {
		return strings.Fields(string(kittest.Must(os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", master.Pid)))))
	}
	old := workers()
	kittest.Check(t, master.Signal(syscall.SIGHUP))
	d.renameAndWait(t, id, "reloaded")
	kittest.WaitUntil(t, "the old workers have ended", func() bool {
		now := workers()
		return len(now) == len(old) && now[0] != old[0] && now[0] != old[1]
	})
	nginx.awaitShop(t, id, observation{"reloaded", "nginx"})

	// The workers are stopped first, so that they never receive the invalidation.
	signal := func(pids []string, signal syscall.Signal) {
		for _, pid := range pids {
			kittest.Check(t, syscall.Kill(kittest.Must(strconv.Atoi(pid)), signal))
		}
	}
	func() {
		old := workers()
		defer signal(old, syscall.SIGKILL)
		signal(old, syscall.SIGSTOP)
		d.renameAndWait(t, id, "crashed")
	}()
	nginx.awaitShop(t, id, observation{"crashed", "nginx"})
}

// This needs a server of its own, since a flush would delete the shop's data too.
func (d *deployment) passwordAndFlush(t *testing.T) {
	server, client := startServer(t, "--user", "nginx", "on", ">secret", "%R~shop:cache:shops:*",
		"&levels:*", "&__redis__:invalidate", "+hmget", "+time", "+client|id", "+client|tracking", "+subscribe", "+publish")
	d.addShops(t, 70, 1)
	seedStaleEntry(t, client, 70)
	nginx := d.newNginx(t, server.addr, append([]string{"-- username", "username", `os.getenv "REDSTART_PASSWORD"`, `"secret"`}, longTrustTimeout...)...)
	nginx.awaitShop(t, 70, observation{"planted", "nginx"})
	kittest.Check(t, client.Do(t.Context(), client.B().Flushall().Build()).Error())
	nginx.awaitShop(t, 70, observation{"new", "application"})
}
