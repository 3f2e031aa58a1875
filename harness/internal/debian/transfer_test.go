package debian_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func replyWith(status int, retryAfter string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
	}
}

func resetConnection(w http.ResponseWriter, _ *http.Request) {
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		_ = conn.(*net.TCPConn).SetLinger(0)
		_ = conn.Close()
	}
}

func TestTransientErrorIsRetriedAfterAPause(t *testing.T) {
	const firstPause = 10 * time.Millisecond
	for name, c := range map[string]struct {
		fail          http.HandlerFunc
		failures      int
		minTotalPause time.Duration
	}{
		"reset":       {resetConnection, 3, 7 * firstPause},
		"503":         {replyWith(http.StatusServiceUnavailable, "soon"), 3, 7 * firstPause},
		"Retry-After": {replyWith(http.StatusTooManyRequests, "1"), 1, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			g, m := NewWithT(t), newMirror(t, tool)
			requests := make(chan time.Time, 10)
			m.handlers[releasePath] = func(w http.ResponseWriter, r *http.Request) {
				if requests <- time.Now(); len(requests) <= c.failures {
					c.fail(w, r)
				} else {
					_, _ = w.Write(m.files[releasePath])
				}
			}

			archive := m.archive()
			archive.RetryPause = firstPause
			g.Expect(archive.Update(t.Context(), "trixie")).To(BeTrue())
			g.Expect(time.Since(<-requests)).To(BeNumerically(">=", c.minTotalPause))
		})
	}
}

func TestLongRetryAfterIsAnErrorAndAPauseCanBeInterrupted(t *testing.T) {
	g, m := NewWithT(t), newMirror(t, tool)
	tomorrow := time.Now().Add(24 * time.Hour).UTC().Format(http.TimeFormat)
	m.handlers[releasePath] = replyWith(http.StatusTooManyRequests, tomorrow)
	g.Expect(m.tree("tool")).Error().To(MatchError(MatchRegexp(`429 Too Many Requests, and asked for a pause of 2\dh`)))
	g.Expect(m.requests[releasePath]).To(Equal(1))

	m.handlers[releasePath] = replyWith(http.StatusTooManyRequests, "100")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	g.Expect(m.archive().Update(ctx, "trixie")).Error().To(MatchError(context.DeadlineExceeded))
}

func TestIndexIsFetchedByHash(t *testing.T) {
	g, m := NewWithT(t), newMirror(t, tool)
	index := m.files[indexPath]
	m.files[fmt.Sprintf("%s/by-hash/SHA256/%x", path.Dir(indexPath), sha256.Sum256(index))] = index
	m.files[indexPath] = []byte("the next version, in the middle of the mirror's update")
	g.Expect(m.tree("tool")).To(HaveField("Packages", HaveLen(1)))
}

// The fake mirror can act as the proxy, because it ignores the host in a request. Without a proxy, a request goes to
// a closed port of this host, and fails. The URL has 0.0.0.0 because Go never uses a proxy for 127.0.0.1.
func TestProxyComesFromEnvironmentOrAptConfig(t *testing.T) {
	if _, err := exec.LookPath("apt-config"); err != nil {
		t.Skip("the host has no apt")
	}

	for name, c := range map[string]struct {
		config, httpProxy, noProxy string
		usesProxy                  bool
	}{
		"for all hosts":     {config: `Acquire::http { Proxy "PROXY"; };`, usesProxy: true},
		"for this host":     {config: `Acquire::http::Proxy::0.0.0.0 "PROXY";`, usesProxy: true},
		"detected":          {config: `Acquire::http::Proxy-Auto-Detect "DETECTOR";`, usesProxy: true},
		"environment first": {config: `Acquire::http::Proxy "CLOSED";`, httpProxy: "PROXY", usesProxy: true},
		"for another host":  {config: `Acquire::http::Proxy::other.example "PROXY";`},
		"DIRECT":            {config: `Acquire::http::Proxy "PROXY"; Acquire::http::Proxy::0.0.0.0 "DIRECT";`},
		"no_proxy":          {config: `Acquire::http::Proxy "PROXY";`, noProxy: "0.0.0.0"},
	} {
		t.Run(name, func(t *testing.T) {
			m, dir := newMirror(t, tool), t.TempDir()
			closedMirror := m.secondMirror()
			closedMirror.server.Close()
			placeholders := strings.NewReplacer(
				"PROXY", m.server.URL, "CLOSED", closedMirror.server.URL, "DETECTOR", dir+"/detect")

			// Keep apt from reading the host's own settings.
			config := fmt.Sprintf("Dir::Etc %q;\n%s\n", dir, placeholders.Replace(c.config))
			failOnError(t, os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o644))
			failOnError(t, os.WriteFile(filepath.Join(dir, "detect"), []byte("#!/bin/sh\necho "+m.server.URL), 0o755))
			t.Setenv("APT_CONFIG", filepath.Join(dir, "config"))
			for variable, value := range map[string]string{"http_proxy": c.httpProxy, "no_proxy": c.noProxy} {
				t.Setenv(variable, placeholders.Replace(value))
				t.Setenv(strings.ToUpper(variable), "")
			}

			_, err := m.archiveAt(strings.Replace(closedMirror.server.URL, "127.0.0.1", "0.0.0.0", 1)).
				Update(t.Context(), "trixie")
			NewWithT(t).Expect(err == nil).To(Equal(c.usesProxy), "the error is %v", err)
		})
	}
}
