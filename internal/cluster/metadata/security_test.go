package metadata_test

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/cluster/metadata"
	"github.com/redstart-db/redstart/internal/network/certs/certstest"
	"github.com/redstart-db/redstart/internal/network/resp"
)

func TestNodesTalkOverTLSAsAUserOfTheirOwn(t *testing.T) {
	t.Parallel()
	ca := certstest.NewAuthority(t)
	own, outbound := ca.Sign(t, "node", x509.ExtKeyUsageServerAuth), ca.Sign(t, "node", x509.ExtKeyUsageClientAuth)
	nodes := []*node{newNode(t), newNode(t), newNode(t)}
	for i, n := range nodes {
		n.args = strings.Fields("--cluster-enabled yes --requirepass admin --masteruser node --tls-cluster yes --port 7000 " +
			"--user node on >right +control +group +shard --masterauth " + []string{"right", "right", "wrong"}[i])
		n.args = append(n.args, "--tls-cert-file", own.CertFile, "--tls-key-file", own.KeyFile, "--tls-ca-cert-file", ca.CertFile,
			"--tls-client-cert-file", outbound.CertFile, "--tls-client-key-file", outbound.KeyFile)
		n.password, n.tls = "admin", &tls.Config{
			Certificates: []tls.Certificate{own.Certificate},
			ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: ca.ClientConfig(nil).RootCAs,
		}
		n.start()
	}
	nodes[2].expect("WRONGPASS", "CONTROL", "APPLY", encodeRequest(metadata.Request{Create: [][]string{{nodes[2].addr}}}))
	a, b := nodes[0], nodes[1]
	createCluster(nodes[:2], 1)
	expectMessagesInOrder(t, a, "PUBLISH", nodes[:2])
	a.apply(metadata.Request{Migrations: []metadata.Migration{{From: a.addr, To: b.addr, Slots: []metadata.Range{{First: 3000, Last: 4000}}}}})
	a.waitForReply("MOVED "+slotOfB+" 127.0.0.1:7000", "GET", "b")

	nc, err := tls.Dial("tcp", a.addr, ca.ClientConfig(outbound))
	check(t, err)
	defer nc.Close()
	c := &client{t: t, conn: nc, in: resp.NewReader(nc)}
	if got := c.do("CONTROL", "STATUS"); !strings.HasPrefix(got, "NOAUTH") {
		t.Errorf("before AUTH: %s", got)
	}
	c.do("AUTH", "admin")
	if c.do("GET", "b") != "MOVED "+slotOfB+" "+b.addr {
		t.Errorf("a client with TLS gets %s", c.do("GET", "b"))
	}
}
