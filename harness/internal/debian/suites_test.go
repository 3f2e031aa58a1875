package debian_test

import (
	"context"
	"maps"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/target"
)

// publishSuite publishes a suite in a folder of the mirror, beside what the mirror already has.
func (m *fakeMirror) publishSuite(folder, name, fields string, packages ...fakePackage) {
	allFiles := m.files
	m.publish(packages...)
	m.files[releasePath] = m.signed(m.key, fields)

	for path, content := range maps.Clone(m.files) {
		if strings.HasPrefix(path, "/dists/") {
			path = folder + strings.Replace(path, "trixie", name, 1)
		} else {
			path = "/debian" + path
		}
		allFiles[path] = content
	}
	m.files = allFiles
}

func (m *fakeMirror) debianArchive() *debian.Archive { return m.archiveAt(m.server.URL + "/debian") }

// versions returns NAME=VERSION for each package, as a new process would find them.
func (m *fakeMirror) versions(release target.Release, names ...string) (versions []string) {
	m.t.Helper()
	wanted := recipe(names...)
	wanted.Release = release

	tree, err := m.debianArchive().Tree(m.t.Context(), "test", wanted)
	failOnError(m.t, err)
	for _, p := range tree.Packages {
		versions = append(versions, p.Name+"="+p.Version)
	}
	return versions
}

func pkg(name, version string) fakePackage { return fakePackage{name: name, version: version} }

func TestExperimentalOverridesOnlySelectedNewerPackages(t *testing.T) {
	g, m := NewWithT(t), newMirror(t)
	m.publishSuite("/debian", "sid", "Codename: sid", pkg("libc6", "1"), pkg("make", "1"), pkg("musl", "3"))
	m.publishSuite("/debian", "experimental", "Codename: rc-buggy",
		pkg("libc6", "2"), pkg("make", "2"), pkg("musl", "2"))

	g.Expect(m.versions(target.Experimental, "libc6", "make", "musl")).To(ConsistOf("libc6=2", "make=1", "musl=3"))
	g.Expect(m.versions(target.Sid, "libc6")).To(ConsistOf("libc6=1"))
}

func TestSecurityUpdatesArePinnedWithTheirRelease(t *testing.T) {
	const securityRelease = "/debian-security/dists/trixie-security/InRelease"
	g, m := NewWithT(t), newMirror(t)
	m.publishSuite("/debian", "trixie", "Codename: trixie", pkg("libc6", "1"), pkg("make", "3"))
	g.Expect(m.versions(target.Trixie, "libc6")).To(ConsistOf("libc6=1"))

	m.publishSuite("/debian-security", "trixie-security", "Codename: trixie-security",
		pkg("libc6", "2"), pkg("make", "2"))
	g.Expect(m.versions(target.Trixie, "libc6")).To(ConsistOf("libc6=1"), "versions stay until an update")

	g.Expect(m.debianArchive().Update(t.Context(), target.Trixie)).To(BeTrue())
	g.Expect(m.versions(target.Trixie, "libc6", "make")).To(ConsistOf("libc6=2", "make=3"))

	m.handlers[securityRelease] = func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }
	g.Expect(m.debianArchive().Update(t.Context(), target.Trixie)).Error().To(MatchError(ContainSubstring("403")))
	g.Expect(m.versions(target.Trixie, "libc6")).To(ConsistOf("libc6=2"))

	m.handlers[securityRelease] = http.NotFound
	g.Expect(m.debianArchive().Update(t.Context(), target.Trixie)).To(BeTrue())
	g.Expect(m.versions(target.Trixie, "libc6")).To(ConsistOf("libc6=1"))
}

func TestSecurityUpdatesWithAWrongSignatureAreNotUsed(t *testing.T) {
	m := newMirror(t)
	debianKey := m.key
	m.key = newKey(t)
	m.publishSuite("/debian-security", "trixie-security", "Codename: trixie-security", pkg("libc6", "2"))
	m.key = debianKey
	m.publishSuite("/debian", "trixie", "Codename: trixie", pkg("libc6", "1"))

	NewWithT(t).Expect(m.versions(target.Trixie, "libc6")).To(ConsistOf("libc6=1"))
}

func TestExpiredIndexIsUsedOnlyIfAptWouldUseIt(t *testing.T) {
	g, m := NewWithT(t), newMirror(t)
	m.publishSuite("/debian", "sid", "Codename: sid\nValid-Until: Sat, 01 Jan 2000 00:00:00 UTC")

	archive := m.debianArchive()
	g.Expect(archive.Update(t.Context(), target.Sid)).Error().To(MatchError(ContainSubstring("expired on 2000-01-01")))

	archive.AcceptsExpired = func(context.Context) bool { return true }
	g.Expect(archive.Update(t.Context(), target.Sid)).To(BeTrue())
}
