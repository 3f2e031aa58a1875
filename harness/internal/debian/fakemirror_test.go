package debian_test

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/onsi/gomega/gbytes"
	"github.com/ulikunitz/xz"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/progress"
)

const (
	releasePath = "/dists/trixie/InRelease"
	indexPath   = "/dists/trixie/main/binary-amd64/Packages.xz"
)

// fakeMirror serves a signed archive on loopback.
type fakeMirror struct {
	t        *testing.T
	server   *httptest.Server
	key      *openpgp.Entity
	cacheDir string // of the client

	clientOutput *gbytes.Buffer

	mu       sync.Mutex
	files    map[string][]byte
	handlers map[string]http.HandlerFunc
	requests map[string]int
}

type fakePackage struct {
	name, version string
	extraFields   string       // more lines for its stanza in Packages
	entries       []tar.Header // the content of each regular file is the package's version
}

func (p fakePackage) path() string { return fmt.Sprintf("/pool/%s_%s.deb", p.name, p.version) }

func file(name string) tar.Header { return tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o755} }

func symlink(name, linkTarget string) tar.Header {
	return tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: linkTarget}
}

func newMirror(t *testing.T, packages ...fakePackage) *fakeMirror {
	t.Helper()
	m := &fakeMirror{
		t: t, key: newKey(t), cacheDir: t.TempDir(), clientOutput: gbytes.NewBuffer(),
		handlers: map[string]http.HandlerFunc{}, requests: map[string]int{},
	}
	m.publish(packages...)
	m.server = httptest.NewServer(m)
	t.Cleanup(m.server.Close)
	return m
}

func failOnError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newKey(t *testing.T) *openpgp.Entity {
	t.Helper()
	key, err := openpgp.NewEntity("test archive", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	failOnError(t, err)
	return key
}

func (m *fakeMirror) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	m.requests[r.URL.Path]++
	handler, content := m.handlers[r.URL.Path], m.files[r.URL.Path]
	m.mu.Unlock()
	switch {
	case handler != nil:
		handler(w, r)
	case content == nil:
		http.NotFound(w, r)
	default:
		_, _ = w.Write(content)
	}
}

// publish replaces everything on the mirror.
func (m *fakeMirror) publish(packages ...fakePackage) {
	m.files = map[string][]byte{}
	var stanzas bytes.Buffer
	for _, p := range packages {
		deb := m.deb(p)
		m.files[p.path()] = deb
		fmt.Fprintf(&stanzas, "Package: %s\nVersion: %s\nFilename: %s\nSize: %d\nSHA256: %x\n%s\n\n",
			p.name, p.version, p.path()[1:], len(deb), sha256.Sum256(deb), p.extraFields)
	}

	index := m.encode(stanzas.Bytes(), func(w io.Writer) (io.WriteCloser, error) { return xz.NewWriter(w) })
	m.files[indexPath] = index
	m.files[releasePath] = m.signed(m.key, "Codename: trixie")
}

// signed returns an InRelease file that has the given fields and lists the current Packages.xz.
func (m *fakeMirror) signed(key *openpgp.Entity, fields string) []byte {
	index := m.files[indexPath]
	return m.clearsigned(key,
		fmt.Sprintf("%s\nSHA256:\n %x %d main/binary-amd64/Packages.xz\n", fields, sha256.Sum256(index), len(index)))
}

func (m *fakeMirror) clearsigned(key *openpgp.Entity, text string) []byte {
	return m.encode([]byte(text), func(w io.Writer) (io.WriteCloser, error) {
		return clearsign.Encode(w, key.PrivateKey, nil)
	})
}

func (m *fakeMirror) encode(content []byte, newEncoder func(io.Writer) (io.WriteCloser, error)) []byte {
	var out bytes.Buffer
	w, err := newEncoder(&out)
	failOnError(m.t, err)
	_, err = w.Write(content)
	failOnError(m.t, err)
	failOnError(m.t, w.Close())
	return out.Bytes()
}

func (m *fakeMirror) deb(p fakePackage) []byte {
	control := fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: amd64\nMaintainer: none\nDescription: none\n",
		p.name, p.version)
	deb := []byte("!<arch>\n")
	for _, member := range []struct{ name, content string }{
		{"debian-binary", "2.0\n"},
		{"control.tar", m.tarball(control, file("./control"))},
		{"data.tar", m.tarball(p.version, p.entries...)},
	} {
		deb = fmt.Appendf(deb, "%-16s%-12d%-6d%-6d%-8d%-10d`\n%s",
			member.name, 0, 0, 0, 644, len(member.content), member.content)
	}
	return deb
}

func (m *fakeMirror) tarball(content string, entries ...tar.Header) string {
	var out strings.Builder
	w := tar.NewWriter(&out)
	for _, header := range entries {
		if header.Typeflag == tar.TypeReg {
			header.Size = int64(len(content))
		}
		failOnError(m.t, w.WriteHeader(&header))
		_, err := io.WriteString(w, content[:header.Size])
		failOnError(m.t, err)
	}

	failOnError(m.t, w.Close())
	return out.String()
}

// archive returns a new client of this mirror. Like a new abilab process, it shares only the cache with earlier ones.
func (m *fakeMirror) archive() *debian.Archive { return m.archiveAt(m.server.URL) }

// archiveAt is like archive, with addresses as the value of --mirror. The client sees no apt sources.
func (m *fakeMirror) archiveAt(addresses string) *debian.Archive {
	c, err := cache.Open(m.t.Context(), m.cacheDir)
	failOnError(m.t, err)
	m.t.Cleanup(func() { failOnError(m.t, c.Close()) })
	var publicKey bytes.Buffer
	failOnError(m.t, m.key.Serialize(&publicKey))
	armoured := m.encode(publicKey.Bytes(), func(w io.Writer) (io.WriteCloser, error) {
		return armor.Encode(w, openpgp.PublicKeyType, nil)
	})

	archive := debian.NewArchive(c, addresses, progress.Writer(m.clientOutput))
	archive.Keys = fstest.MapFS{"keys/test.asc": {Data: armoured}}
	archive.Host, archive.RetryPause = fstest.MapFS{}, time.Millisecond
	archive.AcceptsExpired = func(context.Context) bool { return false }
	return archive
}

func recipe(packages ...string) debian.Recipe {
	return debian.Recipe{Release: "trixie", Arch: "amd64", Packages: packages, Follow: []string{"*"}}
}

func (m *fakeMirror) tree(packages ...string) (debian.Tree, error) {
	return m.archive().Tree(m.t.Context(), "test", recipe(packages...))
}
