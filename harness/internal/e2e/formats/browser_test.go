//go:build formats

package formats_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// browser is a tab of headless Chromium, driven by its DevTools protocol over two pipes.
type browser struct {
	t        *testing.T
	commands *os.File
	replies  *bufio.Reader
	lastID   int
	session  string
	// events holds the text of each event so far, by method.
	events map[string][]string
}

// reply has the fields of every DevTools reply that the tests read.
type reply struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value string }
	ExceptionDetails    json.RawMessage
}

func openBrowser(t *testing.T) *browser {
	t.Helper()
	g := NewWithT(t)
	childInput, commands, err := os.Pipe()
	g.Expect(err).NotTo(HaveOccurred())
	replies, childOutput, err := os.Pipe()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(replies.SetReadDeadline(time.Now().Add(10 * time.Minute))).To(Succeed())

	// Chromium's sandbox does not start as root, or where user namespaces are restricted. --no-sandbox is acceptable
	// because the browser loads only our own pages.
	cmd := exec.Command(*chromium, "--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe",
		"--user-data-dir="+t.TempDir(),
		"--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "about:blank")

	cmd.ExtraFiles = []*os.File{childInput, childOutput}
	g.Expect(cmd.Start()).To(Succeed(), "install chromium, or name it with -chromium")
	g.Expect([]error{childInput.Close(), childOutput.Close()}).To(HaveEach(Succeed()))
	t.Cleanup(func() {
		_ = commands.Close() // Chromium exits when this pipe closes
		_ = cmd.Wait()
		_ = replies.Close()
	})

	b := &browser{t: t, commands: commands, replies: bufio.NewReader(replies), events: map[string][]string{}}
	tab := b.call("Target.createTarget", `{"url": "about:blank"}`).TargetID
	b.session = b.call("Target.attachToTarget", fmt.Sprintf(`{"targetId": %q, "flatten": true}`, tab)).SessionID
	for _, domain := range []string{"Page", "Runtime", "Log", "Network"} {
		b.call(domain+".enable", "{}")
	}

	b.call("Emulation.setFocusEmulationEnabled", `{"enabled": true}`)
	return b
}

func (b *browser) call(method, params string) reply {
	b.t.Helper()
	b.lastID++
	request, err := json.Marshal(struct {
		ID      int             `json:"id"`
		Session string          `json:"sessionId,omitempty"`
		Method  string          `json:"method"`
		Params  json.RawMessage `json:"params"`
	}{b.lastID, b.session, method, json.RawMessage(params)})

	NewWithT(b.t).Expect(err).NotTo(HaveOccurred())
	NewWithT(b.t).Expect(b.commands.Write(append(request, 0))).Error().NotTo(HaveOccurred())

	for {
		if id, result := b.receive(); id == b.lastID {
			return result
		}
	}
}

func (b *browser) receive() (id int, result reply) {
	b.t.Helper()
	g := NewWithT(b.t)
	var message struct {
		ID            int
		Method        string
		Params, Error json.RawMessage
		Result        reply
	}

	text, err := b.replies.ReadBytes(0)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(json.Unmarshal(text[:len(text)-1], &message)).To(Succeed())
	g.Expect(string(message.Error) + string(message.Result.ExceptionDetails)).To(BeEmpty())
	b.events[message.Method] = append(b.events[message.Method], string(message.Params))
	return message.ID, message.Result
}

func (b *browser) load(url string) {
	b.t.Helper()
	delete(b.events, "Page.loadEventFired")
	b.call("Page.navigate", fmt.Sprintf(`{"url": %q}`, url))
	for len(b.events["Page.loadEventFired"]) == 0 {
		b.receive()
	}
}

// eval returns an expression's value as text.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	return b.call("Runtime.evaluate", fmt.Sprintf(`{"expression": %q}`, "String("+expression+")")).Result.Value
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return b.eval(fmt.Sprintf("document.querySelector(%q).innerText", selector))
}

// countVisible counts the elements that match and can be seen.
func (b *browser) countVisible(selector string) int {
	b.t.Helper()
	script := fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).length", selector)
	count, err := strconv.Atoi(b.eval(script))
	NewWithT(b.t).Expect(err).NotTo(HaveOccurred())
	return count
}

var keyCodes = map[string]int{"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36, "ArrowLeft": 37,
	"ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}

// press types each key, which is a name in keyCodes or a single character.
func (b *browser) press(keys ...string) {
	b.t.Helper()
	for _, key := range keys {
		text := map[string]string{"Enter": "\r"}[key]
		if len(key) == 1 {
			text = key
		}

		for _, eventType := range []string{"keyDown", "keyUp"} {
			b.call("Input.dispatchKeyEvent",
				fmt.Sprintf(`{"type": %q, "key": %q, "text": %q, "windowsVirtualKeyCode": %d}`,
					eventType, key, text, keyCodes[key]))
		}
	}
}

func (b *browser) setDisplay(scheme string, width, height int) {
	b.t.Helper()
	b.call("Emulation.setDeviceMetricsOverride",
		fmt.Sprintf(`{"width": %d, "height": %d, "deviceScaleFactor": 1, "mobile": false}`, width, height))
	b.call("Emulation.setEmulatedMedia",
		fmt.Sprintf(`{"features": [{"name": "prefers-color-scheme", "value": %q}]}`, scheme))
}

func (b *browser) screenshot(name string) {
	b.t.Helper()
	if *screenshots != "" {
		image := b.call("Page.captureScreenshot", "{}").Data
		NewWithT(b.t).Expect(os.WriteFile(filepath.Join(*screenshots, name+".png"), image, 0o644)).To(Succeed())
	}
}
