// Package browser drives headless Chromium for tests, by the WebDriver protocol.
// It needs chromium and chromedriver on PATH.
package browser

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

// A Browser is one window, which closes with its test. Any failure ends the test.
type Browser struct {
	t       *testing.T
	session string
}

type object = map[string]any

// Open starts a browser.
func Open(t *testing.T) *Browser {
	t.Helper()
	b := &Browser{t: t}
	chromium, err := exec.LookPath("chromium")
	b.check(err)
	port, err := refserver.FreePort(t.Context())
	b.check(err)
	driver := exec.Command("chromedriver", fmt.Sprint("--port=", port))
	b.check(driver.Start())
	t.Cleanup(func() { _, _ = driver.Process.Kill(), driver.Wait() })
	b.session = fmt.Sprint("http://127.0.0.1:", port)
	b.waitUntil(func() string { return "chromedriver does not answer" }, func() bool {
		response, err := http.Get(b.session + "/status")
		return err == nil && response.Body.Close() == nil
	})
	args := strings.Fields(`--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
		--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,1100`)
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root without it
	}
	var session struct{ SessionID string }
	b.call("POST", "/session", object{"capabilities": object{"alwaysMatch": object{
		"goog:chromeOptions": object{"binary": chromium, "args": args}, "goog:loggingPrefs": object{"browser": "ALL"},
	}}}, &session)
	b.session += "/session/" + session.SessionID
	t.Cleanup(func() { b.call("DELETE", "", nil, nil) })
	return b
}

func (b *Browser) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// waitUntil polls condition, with a timeout long enough for a loaded machine.
func (b *Browser) waitUntil(describe func() string, condition func() bool) {
	b.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatal("timed out: " + describe())
		}
	}
}

// A driverError is WebDriver's answer to a command that failed.
type driverError struct {
	Kind    string `json:"error"`
	Message string
}

func (b *Browser) try(method, path string, request object, result any) (failure driverError) {
	b.t.Helper()
	var body bytes.Buffer
	if request != nil {
		b.check(json.NewEncoder(&body).Encode(request))
	}
	r, err := http.NewRequest(method, b.session+path, &body)
	b.check(err)
	response, err := http.DefaultClient.Do(r)
	b.check(err)
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		result = &failure
	}
	b.check(json.NewDecoder(response.Body).Decode(&struct{ Value any }{result}))
	return failure
}

func (b *Browser) call(method, path string, request object, result any) {
	b.t.Helper()
	if failure := b.try(method, path, request, result); failure.Kind != "" {
		b.t.Fatalf("%s: %s", path, failure.Message)
	}
}

// Visit loads a page.
func (b *Browser) Visit(url string) {
	b.t.Helper()
	b.call("POST", "/url", object{"url": url}, nil)
}

// Evaluate returns the value of a JavaScript expression, as text.
func (b *Browser) Evaluate(expression string) (text string) {
	b.t.Helper()
	b.call("POST", "/execute/sync", object{"script": "return String(" + expression + ")", "args": []any{}}, &text)
	return text
}

// WaitForText waits until an element contains expected. It calls each onPoll before every check.
func (b *Browser) WaitForText(selector, expected string, onPoll ...func()) {
	b.t.Helper()
	describe := func() string { return selector + " lacks " + expected + " in " + b.Evaluate("document.body.innerText") }
	b.waitUntil(describe, func() bool {
		for _, do := range onPoll {
			do()
		}
		return strings.Contains(b.Evaluate(fmt.Sprintf("document.querySelector(%q)?.innerText ?? ''", selector)), expected)
	})
}

// Click clicks an element, once it exists and is clickable.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	b.act(selector, "/click", object{})
}

// Type types into an element, once it exists and accepts input.
func (b *Browser) Type(selector, text string) {
	b.t.Helper()
	b.act(selector, "/value", object{"text": text})
}

func (b *Browser) act(selector, verb string, request object) {
	b.t.Helper()
	var failure driverError
	b.waitUntil(func() string { return selector + ": " + failure.Message }, func() bool {
		var element map[string]string // one reference, under a fixed name
		failure = b.try("POST", "/element", object{"using": "css selector", "value": selector}, &element)
		for _, reference := range element {
			failure = b.try("POST", "/element/"+reference+verb, request, nil)
		}
		return failure.Kind == ""
	})
}

// Resize sets the size of the viewport, which may be smaller than a window can be.
func (b *Browser) Resize(width, height int) {
	b.t.Helper()
	b.call("POST", "/goog/cdp/execute", object{"cmd": "Emulation.setDeviceMetricsOverride",
		"params": object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}}, nil)
}

// ReadLog returns what the browser has logged since the last call.
func (b *Browser) ReadLog() (log []struct{ Level, Message string }) {
	b.t.Helper()
	b.call("POST", "/se/log", object{"type": "browser"}, &log)
	return log
}

// Screenshot saves the viewport in a PNG file.
func (b *Browser) Screenshot(path string) {
	b.t.Helper()
	var png []byte
	b.call("GET", "/screenshot", nil, &png)
	b.check(os.WriteFile(path, png, 0o644))
}
