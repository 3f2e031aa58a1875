package statictls_test

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/elfwriter"
	"github.com/abilab-dev/abilab/harness/statictls"
	"github.com/abilab-dev/abilab/harness/target"
)

// resolvedPath returns the path that a name resolves to. The library's TLS block must be too large to load, because the
// path is taken from the error.
func (r testRoot) resolvedPath(name string) string {
	return r.predict(scenarioLoading(name)).Failure.LibraryInError
}

// cacheOf returns the content of an ld.so.cache with one entry.
func cacheOf(soname, path string) string {
	const tableEnd = 48 + 24 // the header and one entry
	cache := append([]byte("glibc-ld.so.cache1.1\x01"), make([]byte, tableEnd-21)...)
	binary.LittleEndian.PutUint32(cache[48+4:], tableEnd)
	binary.LittleEndian.PutUint32(cache[48+8:], uint32(tableEnd+len(soname)+1))
	return string(cache) + soname + "\x00" + path + "\x00"
}

func TestSearchUsesSystemFoldersAndLoaderConfig(t *testing.T) {
	r := newTestRoot(t, glibc236)
	for _, folder := range []string{"/usr/lib", "/configured", "/cached"} {
		r.add(folder+"/a.so", libraryWithTLS(elffile.InitialExec, 9000))
	}

	r.Expect(r.resolvedPath("a.so")).To(Equal("/usr/lib/a.so"))
	r.write("/etc/ld.so.conf", "\uFEFFinclude ld.so.conf.d/*.conf /etc/ld.so.conf\r\n")
	r.write("/etc/ld.so.conf.d/a.conf", "# /cached\r\n  /configured/ # ours\r\n")
	r.Expect(r.resolvedPath("a.so")).To(Equal("/configured/a.so"))
	r.write("/etc/ld.so.cache", cacheOf("a.so", "/cached/a.so"))
	r.Expect(r.resolvedPath("a.so")).To(Equal("/cached/a.so"))
	r.write("/etc/ld.so.preload", "absent.so a.so\n")
	r.Expect(r.predict(scenarioLoading("a.so")).Verdict).To(Equal(statictls.Fits))
}

func TestMuslPathFileReplacesItsFolders(t *testing.T) {
	r := newTestRoot(t, musl)
	r.add("/lib/a.so", libraryWithTLS(elffile.InitialExec, 1))
	r.add("/opt/a.so", libraryWithTLS(elffile.InitialExec, 1))
	r.Expect(r.resolvedPath("a.so")).To(Equal("/lib/a.so"))
	r.write("/etc/ld-musl-x86_64.path", "/opt\n")
	r.Expect(r.resolvedPath("a.so")).To(Equal("/opt/a.so"))
}

func TestAbsolutePathsAndSymlinksStayInsideTheRoot(t *testing.T) {
	r, hostDir := newTestRoot(t, glibc236), testRoot{NewWithT(t), t.TempDir()}
	r.add("/real/a.so", libraryWithTLS(elffile.InitialExec, 9000))
	hostDir.add("/dependency.so", libraryWithTLS(elffile.InitialExec, 9000))

	hostDir.add("/user.so", elfwriter.File{Needed: []string{"dependency.so"}, RunPath: "$ORIGIN"})
	for link, linkTarget := range map[string]string{
		"absolute.so": "/real/a.so", "dotdot.so": "../../../../real/a.so",
		"host.so": hostDir.root + "/dependency.so",
	} {
		r.Expect(os.Symlink(linkTarget, r.root+"/lib/"+link)).To(Succeed())
	}

	t.Chdir(hostDir.root)
	r.Expect(r.resolvedPath("absolute.so")).To(Equal("/lib/absolute.so"))
	r.Expect(r.resolvedPath("dotdot.so")).To(Equal("/lib/dotdot.so"))
	r.Expect(r.resolvedPath(r.root + "/real/a.so")).To(Equal("/real/a.so"))
	r.Expect(r.resolvedPath("user.so")).To(Equal(hostDir.root + "/./dependency.so"))
	r.Expect(r.rootFS().Predict(scenarioLoading("host.so"))).Error().
		To(MatchError(ContainSubstring("none of the folders")))
	r.Expect(r.rootFS().Predict(scenarioLoading(hostDir.root + "/user.so"))).Error().
		To(MatchError(ContainSubstring("an absolute path is inside --root")))
}

func TestOneFileUnderTwoNamesGetsOneStaticBlock(t *testing.T) {
	r := newTestRoot(t, glibc236)
	r.add("/lib/a.so", libraryWithTLS(elffile.InitialExec, 1000))
	r.Expect(os.Link(r.root+"/lib/a.so", r.root+"/lib/b.so")).To(Succeed())
	r.Expect(r.predict(scenarioLoading("a.so", "b.so", "/lib/./a.so")).FreeBytes).To(BeEquivalentTo(712))
}

func TestOriginInANeededNameIsExpandedPerLibrary(t *testing.T) {
	r := newTestRoot(t, glibc236)
	for folder, size := range map[string]int64{"/small": 8, "/large": 9000} {
		r.add(folder+"/inner.so", libraryWithTLS(elffile.InitialExec, size))
		r.add(folder+"/outer.so", elfwriter.File{Needed: []string{"$ORIGIN/inner.so"}})
	}
	r.Expect(r.predict(scenarioLoading("/small/outer.so", "/large/outer.so")).Failure).
		To(HaveField("LibraryInError", "/large/inner.so"))
}

func TestScanFollowsLinksThatLeadOutOfItsFolder(t *testing.T) {
	r := newTestRoot(t, glibc236)
	r.add("/d/small.so.1", libraryWithTLS(elffile.InitialExec, 8))
	r.add("/d2/large.so", libraryWithTLS(elffile.InitialExec, 9000))

	for link, linkTarget := range map[string]string{
		"small.so": "small.so.1", "large.so": "../d2/large.so", "large.so.1": "large.so", "dangling.so": "absent",
	} {
		r.Expect(os.Symlink(linkTarget, r.root+"/d/"+link)).To(Succeed())
	}

	r.Expect(r.rootFS().Scan("/d", statictls.Scenario{})).To(HaveField("Libraries", HaveExactElements(
		And(HaveField("Library", "/d/large.so"), HaveField("Verdict", statictls.Fails)),
		HaveField("Library", "/d/small.so.1"))))
}

func TestErrorsNameTheBadFileAndTheReason(t *testing.T) {
	r := newTestRoot(t, glibc236)
	validELF := string(elfwriter.File{ABI: target.AMD64}.Bytes())
	r.write("/text.so", "INPUT(-lc)")
	r.write("/truncated.so", validELF[:len(validELF)-1])
	r.write("/riscv.so", validELF[:18]+"\xf3"+validELF[19:])
	r.add("/lib/arm.so", elfwriter.File{ABI: target.ARM64})
	r.add("/huge.so", libraryWithTLS(elffile.InitialExec, 1<<62))
	r.add("/unresolved.so", elfwriter.File{Needed: []string{"arm.so"}})
	r.add("/undefined.so", initialExecUser())
	r.Expect(syscall.Mkfifo(r.root+"/pipe.so", 0o644)).To(Succeed())

	r.Expect(os.Symlink("loop.so", r.root+"/loop.so")).To(Succeed())
	for name, want := range map[string]string{
		"/text.so": "is not an ELF file", "/truncated.so": "is truncated",
		"/riscv.so":   "another architecture: EM_RISCV",
		"/lib/arm.so": "another architecture: arm64, and the program is for amd64",
		"/huge.so":    "is damaged", "/pipe.so": "not a regular file",
		"/loop.so": "too many levels", "/program": "is a program", "/absent.so": "no such file",
		"/unresolved.so": "lacks a dependency: arm.so is in none of the folders that the loader searches, " +
			"and /lib/arm.so is for another",
		"/undefined.so": "variable v",
	} {
		_, err := r.rootFS().Predict(scenarioLoading(name))
		r.Expect(err).To(MatchError(And(HavePrefix(name), ContainSubstring(want))))
		r.Expect(errors.As(err, new(statictls.IncompleteError))).
			To(Equal(name == "/unresolved.so" || name == "/undefined.so"), name)
	}

	for _, tunables := range []string{
		"glibc.rtld.optional_static_tls=4k", "glibc.rtld.optional_static_tsl=1", "glibc.rtld.nns=17", "2048",
	} {
		r.Expect(r.rootFS().Predict(statictls.Scenario{Program: "/program", Tunables: tunables})).
			Error().To(HaveOccurred(), tunables)
	}
}

func TestSearchStopsAtTheWorkLimit(t *testing.T) {
	r := newTestRoot(t, glibc236)
	r.add("/a.so", elfwriter.File{Needed: []string{"absent.so"}, RunPath: strings.Repeat("$ORIGIN", 1<<18)})
	r.Expect(r.rootFS().Predict(scenarioLoading(strings.Repeat("/.", 2000) + "/a.so"))).
		Error().To(MatchError(ContainSubstring("too complex")))
}

func FuzzLoaderSettings(f *testing.F) {
	f.Add(cacheOf("a.so", "/lib/a.so"), "include /etc/*\n/lib", "glibc.rtld.nns=0x2", "${ORIGIN}/$LIB::.")
	r := newTestRoot(f, glibc236)
	r.add("/lib/a.so", libraryWithTLS(elffile.InitialExec, 1<<30+9000))
	f.Fuzz(func(t *testing.T, cache, config, tunables, libraryPath string) {
		r := testRoot{NewWithT(t), r.root}
		r.write("/etc/ld.so.cache", cache)
		r.write("/etc/ld.so.conf", config)
		s := scenarioLoading("a.so")
		s.Tunables, s.LibraryPath = tunables, libraryPath
		p, err := r.rootFS().Predict(s)
		if err == nil && len(p.Loads[1].StaticBlocks) > 0 && p.Loads[1].StaticBlocks[0].Cost > p.Surplus.Bytes {
			t.Errorf("a block larger than the surplus was allocated:\n%s", p)
		}
	})
}

func TestUserPathsResolveAsOnTheHost(t *testing.T) {
	r := newTestRoot(t, glibc236)
	parentDir, link := testRoot{r.WithT, filepath.Dir(r.root)}, t.TempDir()+"/link"
	r.add("/a.so", libraryWithTLS(elffile.InitialExec, 8))
	r.add("/opt/b.so", libraryWithTLS(elffile.InitialExec, 9000))
	parentDir.add("/a.so", libraryWithTLS(elffile.InitialExec, 9000))
	r.Expect(os.Symlink(r.root, link)).To(Succeed())

	t.Chdir(link)
	rootFS, err := statictls.OpenRootFS(".")
	r.Expect(err).NotTo(HaveOccurred())
	for name, want := range map[string]string{
		"../a.so": parentDir.root + "/a.so", "lib/../../a.so": parentDir.root + "/a.so",
		link + "/../a.so":  parentDir.root + "/a.so",
		link + "/opt/b.so": "/opt/b.so", "b.so": "/opt/b.so",
	} {
		scenario := scenarioLoading(name)
		scenario.LibraryPath = r.root + "/opt"
		p, err := rootFS.Predict(scenario)
		r.Expect(p.Failure, err).To(HaveField("LibraryInError", want), name)
		r.Expect(p.String()).NotTo(ContainSubstring("outside-the-root"))
	}

	r.Expect(rootFS.Predict(scenarioLoading("/../a.so"))).To(HaveField("Verdict", statictls.Fits))
}
