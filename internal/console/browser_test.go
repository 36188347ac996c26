//go:build browser

package console

import (
	"flag"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/test/browser"
)

var screenshot = flag.String("screenshot", "", "save a picture of the page in this PNG file")

func TestThePageInABrowser(t *testing.T) {
	const markup = `<img/src=x/onerror=document.title=1>`
	ports := freePorts(t)
	f := start(t, "--bind", "127.0.0.1", "--port", ports[0], "--http-port", ports[1], "--requirepass", "secret",
		"--user", "shop", "on", ">hers", "~shop:*", "+topkeys", "--slowlog-log-slower-than", "0")
	f.do("AUTH", "secret")
	f.do("CLIENT", "SETNAME", markup)
	f.do("SET", markup+":1", strings.Repeat("x", 100<<10))
	f.do("RPUSH", "shop:queue", "job")
	traffic := func() { f.do("MGET", markup+":1", markup+":1", markup+":1", "shop:missing") }

	b := browser.Open(t)
	b.Visit("http://default:secret@127.0.0.1:" + ports[1] + "/")
	b.WaitForText("#status", "Ready")
	b.WaitForText("#hits", "75%", traffic)
	b.WaitForText("#latency b", "s", traffic)
	for _, panel := range []string{"#hot", "#big", "#prefixes", "#slow", "#clients"} {
		b.WaitForText(panel, markup, traffic)
	}
	b.WaitForText("#persistence", "Journal\ton")
	b.WaitForText("#replication", "primary")
	for expression, expected := range map[string]string{
		`document.title + document.querySelectorAll("main img").length`:                                                        "Redstart0",
		`performance.getEntriesByType("resource").every(r => new URL(r.name).host === location.host)`:                          "true",
		`[...document.querySelectorAll("canvas")].map(c => c.getContext("2d").getImageData(0, 0, 999, 99).data.some(Boolean))`: "true,true,true,true",
		`document.getElementById("slots").hidden`:                                                                              "true",
		`document.documentElement.scrollWidth <= innerWidth`:                                                                   "true",
	} {
		if got := b.Evaluate(expression); got != expected {
			t.Errorf("%s: got %s, expected %s", expression, got, expected)
		}
	}
	if log := b.ReadLog(); len(log) > 0 {
		t.Errorf("the browser logged errors: %v", log)
	}
	if *screenshot != "" {
		b.Screenshot(*screenshot)
	}

	// Another name for the server, because the browser remembers a login for each.
	b.Visit("http://shop:hers@localhost:" + ports[1] + "/")
	b.WaitForText("#big", "shop:queue")
	b.WaitForText("#memory", "may not run INFO")
	b.WaitForText("#slow", "may not run SLOWLOG GET")
	if page := b.Evaluate("document.body.innerText"); strings.Contains(page, markup) {
		t.Errorf("another user's key is in %s", page)
	}
	check(t, f.Close())
	b.WaitForText("#status", "does not answer")
}

func TestAClusterInABrowser(t *testing.T) {
	nodes := startStalledCluster(t)
	web := httptest.NewServer(newHandler(nodes[0].Server))
	defer web.Close()
	b := browser.Open(t)
	b.Visit(web.URL)
	b.WaitForText("#slots", "10,922 of 16,384 served")
	b.WaitForText("#shards", "ok, this node's")
	b.WaitForText("#shards", nodes[2].Addr+" (unknown)")
	b.WaitForText("#moves", "1,000 slots")
	if got := b.Evaluate(`[...document.querySelectorAll(".slots span")].map(s => s.className + Math.round(100 * s.offsetWidth / s.parentNode.offsetWidth))`); got != "33,33,down33,moving6" {
		t.Errorf("the bar has the parts %s", got)
	}
	if *screenshot != "" {
		b.Screenshot(strings.TrimSuffix(*screenshot, ".png") + "-cluster.png")
	}

	// What another node reports is shown as text.
	b.Evaluate(`void (real => window.fetch = async address => Response.json({...await (await real(address)).json(), cluster: {
		failure: "<i>1</i>", mapLeader: "<i>2</i>", moves: [],
		shards: [{id: "<i>3</i>", state: "ok", problem: "<i>4</i>", slots: [], members: [{address: "<i>5</i>", role: "down"}]}]}}))(fetch)`)
	b.WaitForText("#shards", "<i>3</i>: <i>4</i>")
	if got := b.Evaluate(`document.querySelectorAll("main i").length`); got != "0" {
		t.Errorf("%s elements were created from text", got)
	}
	if log := b.ReadLog(); len(log) > 0 {
		t.Errorf("the browser logged errors: %v", log)
	}
}
