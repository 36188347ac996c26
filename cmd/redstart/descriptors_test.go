//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/network/certs/certstest"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

const descriptorLimit = 200

// limitDescriptors makes cmd run under a hard limit, with further arguments.
func limitDescriptors(cmd *exec.Cmd, limit int, args ...string) *exec.Cmd {
	cmd.Args = append(append([]string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$0" "$@"`, limit)}, cmd.Args...), args...)
	cmd.Path = "/bin/sh"
	return cmd
}

func getFreePort(t *testing.T) string {
	port, err := refserver.FreePort(t.Context())
	must(t, err)
	return strconv.Itoa(port)
}

func sendCommand(t *testing.T, conn net.Conn, args ...string) resp.Value {
	t.Helper()
	_, err := conn.Write(resp.AppendCommand(nil, args...))
	must(t, err)
	reply, err := resp.NewReader(conn).Read()
	must(t, err)
	return reply
}

// openIdleConnections opens more connections than the server has descriptors.
func openIdleConnections(t *testing.T, network, address string) (conns []net.Conn) {
	t.Helper()
	for range descriptorLimit + 20 {
		conn, err := net.Dial(network, address)
		must(t, err)
		must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		t.Cleanup(func() { _ = conn.Close() })
		conns = append(conns, conn)
	}
	return conns
}

func TestIdleConnectionsOnAnyListenerLeaveDescriptorsForFiles(t *testing.T) {
	identity := certstest.NewAuthority(t).Sign(t, "localhost")
	for _, setting := range []string{"unixsocket", "port", "tls-port", "http-port", "sentinel-port"} {
		t.Run(setting, func(t *testing.T) {
			dir, port := makeTempDir(t), getFreePort(t)
			network, address, args := "tcp", "127.0.0.1:"+port, []string{"--" + setting, port}
			switch setting {
			case "unixsocket":
				network, address, args = "unix", filepath.Join(dir, "s"), nil
			case "tls-port":
				args = append(args, "--tls-cert-file", identity.CertFile, "--tls-key-file", identity.KeyFile, "--tls-auth-clients", "no")
			case "http-port":
				args = append(args, "--port", getFreePort(t))
			case "sentinel-port":
				memberPort := getFreePort(t)
				args = append(args, "--port", memberPort, "--group", "127.0.0.1:"+memberPort)
			}
			startServer(t, limitDescriptors(newCommand(t, dir, "--bind", "127.0.0.1", "--io-threads", "2"), descriptorLimit, args...))
			for deadline := time.Now().Add(time.Minute); queryServer(t, dir, "SET", "k", "v") != "OK"; time.Sleep(10 * time.Millisecond) {
				if time.Now().After(deadline) {
					t.Fatal("the server accepts no write")
				}
			}
			client := connectTo(t, dir)
			sendCommand(t, client, "PING")

			conns := openIdleConnections(t, network, address)
			refusal, err := io.ReadAll(conns[len(conns)-1])
			if silent := setting == "tls-port" || setting == "http-port"; err != nil || !silent && string(refusal) != "-ERR max number of clients reached\r\n" {
				t.Fatalf("the last connection read %q, %v", refusal, err)
			}
			for _, command := range [][]string{{"SET", "k", "1"}, {"SAVE"}, {"SET", "k", "2"}, {"SAVE"}} {
				if reply := sendCommand(t, client, command...); string(reply.Text) != "OK" {
					t.Fatalf("%s returned %s", command, reply.Text)
				}
			}
		})
	}
}

func TestMaxClientsFitsTheDescriptorLimit(t *testing.T) {
	dir, httpPort := makeTempDir(t), getFreePort(t)
	cmd := newCommand(t, dir, "--bind", "127.0.0.1", "--io-threads", "2", "--http-port", httpPort)
	if log := startServer(t, limitDescriptors(cmd, descriptorLimit, "--port", getFreePort(t))); !strings.Contains(log, "maxclients has been reduced") {
		t.Errorf("no warning in:\n%s", log)
	}
	client := connectTo(t, dir)
	maxClients := string(sendCommand(t, client, "CONFIG", "GET", "maxclients").Elems[1].Text)
	if reply := sendCommand(t, client, "CONFIG", "SET", "maxclients", "5000"); !strings.HasSuffix(string(reply.Text), "try with "+maxClients) {
		t.Errorf("CONFIG SET returned %s with maxclients %s", reply.Text, maxClients)
	}
	count, err := strconv.Atoi(maxClients)
	must(t, err)
	for i := range count - 1 {
		if reply := sendCommand(t, connectTo(t, dir), "PING"); string(reply.Text) != "PONG" {
			t.Fatalf("client %d of %d got %s", i+2, count, reply.Text)
		}
	}
	probe, err := net.Dial("tcp", "127.0.0.1:"+httpPort)
	must(t, err)
	defer probe.Close()
	_, err = io.WriteString(probe, "GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n")
	must(t, err)
	if status, err := bufio.NewReader(probe).ReadString('\n'); !strings.Contains(status, "200") {
		t.Errorf("the health check at maxclients returned %q, %v", status, err)
	}

	if out, err := limitDescriptors(newCommand(t, makeTempDir(t)), 30).CombinedOutput(); err == nil || !strings.Contains(string(out), "ulimit -n") {
		t.Errorf("the start with 30 descriptors returned %v:\n%s", err, out)
	}
}
