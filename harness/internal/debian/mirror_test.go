package debian_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/target"
)

// secondMirror returns an empty mirror with the same key.
func (m *fakeMirror) secondMirror() *fakeMirror {
	second := newMirror(m.t)
	second.key, second.files = m.key, map[string][]byte{}
	return second
}

// addSuite serves the index that was last published under another name too, below folder.
func (m *fakeMirror) addSuite(folder, suite string) {
	m.files[folder+strings.Replace(releasePath, "trixie", suite, 1)] = m.signed(m.key, "Codename: "+suite)
	m.files[folder+strings.Replace(indexPath, "trixie", suite, 1)] = m.files[indexPath]
}

func (m *fakeMirror) updateAllExcept(unwanted target.Release) (lines []string, err error) {
	isWanted := func(release target.Release) bool { return release != unwanted }
	err = m.archive().UpdateAll(m.t.Context(), "trixie", isWanted, func(line string) { lines = append(lines, line) })
	return lines, err
}

func recipeIn(release target.Release, name string) debian.Recipe {
	r := recipe(name)
	r.Release = release
	return r
}

func TestParseMirrors(t *testing.T) {
	g := NewWithT(t)
	mirrors, err := debian.ParseMirrors(" http://a/debian/,https://u:p,q@b/debian, HTTP://c\r\nhttp://a/debian,")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(fmt.Sprint(mirrors)).To(Equal("[http://a/debian https://u:p,q@b/debian http://c]"))

	for _, list := range []string{" ", ",", "http://a/debian,ftp://b/debian", "http://a/debian,b/debian", "a"} {
		g.Expect(debian.ParseMirrors(list)).Error().To(MatchError(ContainSubstring("http:// or https://")), list)
	}
}

func TestReleaseRemovedFromMirrorDoesNotBreakOthersAndIsFetchedFromSecondMirror(t *testing.T) {
	old := fakePackage{name: "old", version: "1"}
	g, m := NewWithT(t), newMirror(t, tool, old)
	m.addSuite("", "bullseye")
	g.Expect(m.archive().Tree(t.Context(), "test", recipeIn("bullseye", "tool"))).Error().NotTo(HaveOccurred())

	second := m.secondMirror()
	second.files = m.files
	m.publish(tool)

	g.Expect(m.updateAllExcept("")).
		To(HaveExactElements("trixie: updated", HavePrefix("bullseye: not updated, because no mirror")))
	g.Expect(m.tree("tool")).Error().NotTo(HaveOccurred())

	_, err := m.archive().Tree(t.Context(), "test", recipeIn("bullseye", "old"))
	g.Expect(err).To(MatchError(MatchRegexp(`dists/bullseye/InRelease: not on the mirror.*--mirror URL,URL`)))
	g.Expect(debian.IsAbsent(err)).To(BeTrue())

	archive := m.archiveAt(m.server.URL + "," + second.server.URL)
	g.Expect(archive.Tree(t.Context(), "test", recipeIn("bullseye", "old"))).To(HaveField("Packages", HaveLen(1)))
}

func TestUpdateContinuesAfterAFailureAndReportsIt(t *testing.T) {
	g, m := NewWithT(t), newMirror(t, tool)
	m.addSuite("", "bookworm")
	g.Expect(m.archive().Update(t.Context(), "bookworm")).To(BeTrue())
	m.addSuite("", "sid")
	g.Expect(m.archive().Update(t.Context(), "sid")).To(BeTrue())

	delete(m.files, "/dists/sid/InRelease")
	g.Expect(m.updateAllExcept("sid")).To(HaveLen(2))

	delete(m.files, releasePath)
	lines, err := m.updateAllExcept("")
	g.Expect(err).To(MatchError(MatchRegexp(`trixie/InRelease: not on the mirror.*\n.*sid/InRelease: not on`)))
	g.Expect(lines).To(ConsistOf("bookworm: up to date"))
}

func TestArchitectureRemovedFromMirrorIsFetchedFromSecondMirror(t *testing.T) {
	g, m := NewWithT(t), newMirror(t)
	second := m.secondMirror()
	second.publish(tool)
	m.files[releasePath] = m.clearsigned(m.key, "Codename: trixie\n")

	g.Expect(m.tree("tool")).Error().To(MatchError(ContainSubstring("binary-amd64/Packages.xz is not on the mirror")))
	g.Expect(m.archiveAt(m.server.URL+","+second.server.URL).Tree(t.Context(), "test", recipe("tool"))).
		To(HaveField("Packages", HaveLen(1)))
}

func TestBadMirrorIsSkipped(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"forbidden":     replyWith(http.StatusForbidden, ""),
		"wrong content": replyWith(http.StatusOK, ""),
		"overloaded":    replyWith(http.StatusServiceUnavailable, ""),
	} {
		t.Run(name, func(t *testing.T) {
			g, good := NewWithT(t), newMirror(t, tool)
			bad := good.secondMirror()
			for path := range good.files {
				bad.handlers[path] = handler
			}

			g.Expect(good.archiveAt(bad.server.URL+" "+good.server.URL).Tree(t.Context(), "test", recipe("tool"))).
				To(HaveField("Packages", HaveLen(1)))
			if name == "overloaded" {
				g.Expect(bad.requests).To(HaveLen(1), "later files do not wait for a failing mirror")
			}
		})
	}
}

func TestIsAbsentIsFalseIfAMirrorIsUnreachable(t *testing.T) {
	g, m := NewWithT(t), newMirror(t)
	unreachable := m.secondMirror()
	unreachable.server.Close()

	_, err := m.archiveAt(m.server.URL+","+unreachable.server.URL).Update(t.Context(), "bullseye")
	g.Expect(err).To(MatchError(MatchRegexp(`not on the mirror; fetching .*cannot reach the mirror`)))
	g.Expect(debian.IsAbsent(err)).To(BeFalse())
}

func TestOlderIndexIsAcceptedOnlyWithMirrorFlag(t *testing.T) {
	g, m := NewWithT(t), newMirror(t, tool)
	m.files[releasePath] = m.signed(m.key, "Codename: trixie\nDate: Sat, 14 Mar 2026 10:00:00 UTC")
	g.Expect(m.archive().Update(t.Context(), "trixie")).To(BeTrue())

	m.files[releasePath] = m.signed(m.key, "Codename: trixie\nDate: Sat, 10 Jan 2026 10:00:00 UTC")
	g.Expect(m.archiveAt("").Update(t.Context(), "trixie")).Error().To(MatchError(ContainSubstring("it is older")))
	g.Expect(m.archive().Update(t.Context(), "trixie")).To(BeTrue())
}

func TestUpdateReportsAFailedMirrorEvenIfAnotherHasNothingNewer(t *testing.T) {
	g, m := NewWithT(t), newMirror(t, tool)
	second := m.secondMirror()
	g.Expect(m.archiveAt(m.server.URL+","+second.server.URL).Update(t.Context(), "trixie")).To(BeTrue())
	g.Expect(m.archiveAt("").Update(t.Context(), "trixie")).To(BeFalse())
	g.Expect(m.clientOutput).NotTo(gbytes.Say("failed"))

	second.server.Close()
	g.Expect(m.archiveAt("").Update(t.Context(), "trixie")).To(BeFalse())
	g.Expect(m.clientOutput).To(gbytes.Say("a mirror that may have a newer trixie failed"))
}

func TestRememberedSnapshotDoesNotHideTheUpdatesOfAnotherMirror(t *testing.T) {
	g, snapshot := NewWithT(t), newMirror(t, tool)
	current := snapshot.secondMirror()
	snapshot.files[releasePath] = snapshot.signed(snapshot.key, "Codename: trixie\nDate: Sat, 10 Jan 2026 10:00:00 UTC")
	current.files[releasePath] = snapshot.signed(snapshot.key, "Codename: trixie\nDate: Sat, 14 Mar 2026 10:00:00 UTC")
	g.Expect(snapshot.archiveAt(snapshot.server.URL+","+current.server.URL).Update(t.Context(), "trixie")).To(BeTrue())

	g.Expect(snapshot.archiveAt("").Update(t.Context(), "trixie")).To(BeTrue())
	g.Expect(snapshot.archiveAt("").Update(t.Context(), "trixie")).To(BeFalse())
}

func TestMirrorThatWorkedIsRememberedUntilEverythingIsPruned(t *testing.T) {
	g, m := NewWithT(t), newMirror(t, tool)
	update := func(addresses string) error {
		_, err := m.archiveAt(addresses).Update(t.Context(), "trixie")
		return err
	}

	g.Expect(update(m.server.URL + "/typo")).NotTo(Succeed())
	g.Expect(update(strings.Replace(m.server.URL, "//", "//token:secret@", 1))).To(Succeed())
	g.Expect(update("")).To(MatchError(ContainSubstring("name no Debian mirror")))

	g.Expect(update(m.server.URL)).To(Succeed())
	g.Expect(update("")).To(Succeed())
	g.Expect(update(m.server.URL+"/typo")).NotTo(Succeed(), "a given mirror replaces the remembered ones")

	// Prune a copy, because this cache is open.
	cacheCopy := filepath.Join(t.TempDir(), "cache")
	g.Expect(os.CopyFS(cacheCopy, os.DirFS(m.cacheDir))).To(Succeed())
	g.Expect(cache.Prune(t.Context(), cacheCopy, time.Now(), nil)).Error().NotTo(HaveOccurred())
	g.Expect(debian.RememberedMirrors(cacheCopy)).To(HaveLen(1))

	g.Expect(cache.Prune(t.Context(), cacheCopy, time.Now().AddDate(1, 0, 0), nil)).Error().NotTo(HaveOccurred())
	g.Expect(debian.RememberedMirrors(cacheCopy)).To(BeEmpty())
	m.cacheDir = cacheCopy
	g.Expect(m.archive().Pinned("trixie")).To(BeFalse())
}

func TestSecurityMirrorIsDerivedFromMirrorFlagOrFoundInAptSources(t *testing.T) {
	g, m := NewWithT(t), newMirror(t, tool)
	m.addSuite("/debian-security", "trixie-security")
	update := func(addresses, sources string) error {
		m.cacheDir = t.TempDir()
		archive := m.archiveAt(addresses)
		archive.Host = fstest.MapFS{"etc/apt/sources.list": {Data: []byte(sources)}}
		_, err := archive.Update(t.Context(), "trixie-security")
		return err
	}

	mainSource := "deb " + m.server.URL + "/debian trixie main\n"
	g.Expect(update(m.server.URL+"/debian", "")).To(Succeed())
	g.Expect(update(m.server.URL+"/other,"+m.server.URL+"/debian-security/", "")).To(Succeed())
	g.Expect(update("", mainSource+"deb "+m.server.URL+"/debian-security bookworm-security main")).To(Succeed())
	g.Expect(update("", mainSource)).To(Satisfy(debian.IsAbsent))
}
