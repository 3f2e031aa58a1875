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

// found says which large library a name leads to.
func (w world) found(name string) string { return w.predict(loading(name)).Failure.Named }

func cacheOf(soname, path string) string {
	const tableEnd = 48 + 24
	cache := append([]byte("glibc-ld.so.cache1.1\x01"), make([]byte, tableEnd-21)...)
	binary.LittleEndian.PutUint32(cache[48+4:], tableEnd)
	binary.LittleEndian.PutUint32(cache[48+8:], uint32(tableEnd+len(soname)+1))
	return string(cache) + soname + "\x00" + path + "\x00"
}

func TestSystemFolders(t *testing.T) {
	w := newWorld(t, glibc236)
	for _, folder := range []string{"/usr/lib", "/configured", "/cached"} {
		w.add(folder+"/a.so", block(elffile.InitialExec, 9000))
	}
	w.Expect(w.found("a.so")).To(Equal("/usr/lib/a.so"))
	w.write("/etc/ld.so.conf", "\uFEFFinclude ld.so.conf.d/*.conf /etc/ld.so.conf\r\n")
	w.write("/etc/ld.so.conf.d/a.conf", "# /cached\r\n  /configured/ # ours\r\n")
	w.Expect(w.found("a.so")).To(Equal("/configured/a.so"))
	w.write("/etc/ld.so.cache", cacheOf("a.so", "/cached/a.so"))
	w.Expect(w.found("a.so")).To(Equal("/cached/a.so"))
	w.write("/etc/ld.so.preload", "absent.so a.so\n")
	w.Expect(w.predict(loading("a.so")).Verdict).To(Equal(statictls.Fits))
}

func TestMuslPathFileReplacesItsFolders(t *testing.T) {
	w := newWorld(t, musl)
	w.add("/lib/a.so", block(elffile.InitialExec, 1))
	w.add("/opt/a.so", block(elffile.InitialExec, 1))
	w.Expect(w.found("a.so")).To(Equal("/lib/a.so"))
	w.write("/etc/ld-musl-x86_64.path", "/opt\n")
	w.Expect(w.found("a.so")).To(Equal("/opt/a.so"))
}

func TestPathsAndTheRoot(t *testing.T) {
	w, outside := newWorld(t, glibc236), world{NewWithT(t), t.TempDir()}
	w.add("/real/a.so", block(elffile.InitialExec, 9000))
	outside.add("/dependency.so", block(elffile.InitialExec, 9000))
	outside.add("/mine.so", elfwriter.File{Needed: []string{"dependency.so"}, RunPath: "$ORIGIN"})
	for link, to := range map[string]string{"absolute.so": "/real/a.so", "climbing.so": "../../../../real/a.so", "host.so": outside.root + "/dependency.so"} {
		w.Expect(os.Symlink(to, w.root+"/lib/"+link)).To(Succeed())
	}
	t.Chdir(outside.root)
	w.Expect(w.found("absolute.so")).To(Equal("/lib/absolute.so"))
	w.Expect(w.found("climbing.so")).To(Equal("/lib/climbing.so"))
	w.Expect(w.found(w.root + "/real/a.so")).To(Equal("/real/a.so"))
	w.Expect(w.found("mine.so")).To(Equal(outside.root + "/./dependency.so"))
	w.Expect(w.system().Predict(loading("host.so"))).Error().To(MatchError(ContainSubstring("none of the folders")))
	w.Expect(w.system().Predict(loading(outside.root + "/mine.so"))).Error().To(MatchError(ContainSubstring("an absolute path is inside --root")))
}

func TestOneFileUnderTwoNamesIsChargedOnce(t *testing.T) {
	w := newWorld(t, glibc236)
	w.add("/lib/a.so", block(elffile.InitialExec, 1000))
	w.Expect(os.Link(w.root+"/lib/a.so", w.root+"/lib/b.so")).To(Succeed())
	w.Expect(w.predict(loading("a.so", "b.so", "/lib/./a.so")).FreeBytes).To(BeEquivalentTo(712))
}

func TestOriginInANeededNameIsEachLibrarysOwn(t *testing.T) {
	w := newWorld(t, glibc236)
	for folder, size := range map[string]int64{"/small": 8, "/large": 9000} {
		w.add(folder+"/inner.so", block(elffile.InitialExec, size))
		w.add(folder+"/outer.so", elfwriter.File{Needed: []string{"$ORIGIN/inner.so"}})
	}
	w.Expect(w.predict(loading("/small/outer.so", "/large/outer.so")).Failure).To(HaveField("Named", "/large/inner.so"))
}

func TestScanFollowsLinksThatLeadOutOfItsFolder(t *testing.T) {
	w := newWorld(t, glibc236)
	w.add("/d/small.so.1", block(elffile.InitialExec, 8))
	w.add("/d2/large.so", block(elffile.InitialExec, 9000))
	for link, to := range map[string]string{"small.so": "small.so.1", "large.so": "../d2/large.so", "large.so.1": "large.so", "dangling.so": "absent"} {
		w.Expect(os.Symlink(to, w.root+"/d/"+link)).To(Succeed())
	}
	w.Expect(w.system().Scan("/d", statictls.Scenario{})).To(HaveField("Libraries", HaveExactElements(
		And(HaveField("Library", "/d/large.so"), HaveField("Verdict", statictls.Fails)), HaveField("Library", "/d/small.so.1"))))
}

func TestBadInputIsNamed(t *testing.T) {
	w := newWorld(t, glibc236)
	whole := string(elfwriter.File{ABI: target.AMD64}.Bytes())
	w.write("/text.so", "INPUT(-lc)")
	w.write("/cut.so", whole[:len(whole)-1])
	w.write("/riscv.so", whole[:18]+"\xf3"+whole[19:])
	w.add("/lib/arm.so", elfwriter.File{ABI: target.ARM64})
	w.add("/huge.so", block(elffile.InitialExec, 1<<62))
	w.add("/orphan.so", elfwriter.File{Needed: []string{"arm.so"}})
	w.add("/undefined.so", user())
	w.Expect(syscall.Mkfifo(w.root+"/pipe.so", 0o644)).To(Succeed())
	w.Expect(os.Symlink("loop.so", w.root+"/loop.so")).To(Succeed())
	for name, want := range map[string]string{
		"/text.so": "is not an ELF file", "/cut.so": "is truncated", "/riscv.so": "another architecture: EM_RISCV",
		"/lib/arm.so": "another architecture: arm64, and the program is for amd64", "/huge.so": "is damaged", "/pipe.so": "not a regular file",
		"/loop.so": "too many levels", "/program": "is a program", "/absent.so": "no such file",
		"/orphan.so": "lacks a dependency: arm.so is in none of the folders that the loader searches, and /lib/arm.so is for another", "/undefined.so": "variable v",
	} {
		_, err := w.system().Predict(loading(name))
		w.Expect(err).To(MatchError(And(HavePrefix(name), ContainSubstring(want))))
		w.Expect(errors.As(err, new(statictls.IncompleteError))).To(Equal(name == "/orphan.so" || name == "/undefined.so"), name)
	}
	for _, tunables := range []string{"glibc.rtld.optional_static_tls=4k", "glibc.rtld.optional_static_tsl=1", "glibc.rtld.nns=17", "2048"} {
		w.Expect(w.system().Predict(statictls.Scenario{Program: "/program", Tunables: tunables})).Error().To(HaveOccurred(), tunables)
	}
}

func TestEndlessSearchIsRefused(t *testing.T) {
	w := newWorld(t, glibc236)
	w.add("/a.so", elfwriter.File{Needed: []string{"absent.so"}, RunPath: strings.Repeat("$ORIGIN", 1<<18)})
	w.Expect(w.system().Predict(loading(strings.Repeat("/.", 2000) + "/a.so"))).Error().To(MatchError(ContainSubstring("too tangled")))
}

func FuzzLoaderSettings(f *testing.F) {
	f.Add(cacheOf("a.so", "/lib/a.so"), "include /etc/*\n/lib", "glibc.rtld.nns=0x2", "${ORIGIN}/$LIB::.")
	w := newWorld(f, glibc236)
	w.add("/lib/a.so", block(elffile.InitialExec, 1<<30+9000))
	f.Fuzz(func(t *testing.T, cache, config, tunables, libraryPath string) {
		w := world{NewWithT(t), w.root}
		w.write("/etc/ld.so.cache", cache)
		w.write("/etc/ld.so.conf", config)
		s := loading("a.so")
		s.Tunables, s.LibraryPath = tunables, libraryPath
		if p, err := w.system().Predict(s); err == nil && len(p.Loads[1].Charges) > 0 && p.Loads[1].Charges[0].Cost > p.Reserve.Bytes {
			t.Errorf("more was granted than there is:\n%s", p)
		}
	})
}

func TestTypedPathsMeanWhatTheyDoOnTheHost(t *testing.T) {
	w := newWorld(t, glibc236)
	above, link := world{w.WithT, filepath.Dir(w.root)}, t.TempDir()+"/link"
	w.add("/a.so", block(elffile.InitialExec, 8))
	w.add("/opt/b.so", block(elffile.InitialExec, 9000))
	above.add("/a.so", block(elffile.InitialExec, 9000))
	w.Expect(os.Symlink(w.root, link)).To(Succeed())

	t.Chdir(link)
	system, err := statictls.Open(".")
	w.Expect(err).NotTo(HaveOccurred())
	for name, want := range map[string]string{
		"../a.so": above.root + "/a.so", "lib/../../a.so": above.root + "/a.so", link + "/../a.so": above.root + "/a.so",
		link + "/opt/b.so": "/opt/b.so", "b.so": "/opt/b.so",
	} {
		scenario := loading(name)
		scenario.LibraryPath = w.root + "/opt"
		p, err := system.Predict(scenario)
		w.Expect(p.Failure, err).To(HaveField("Named", want), name)
		w.Expect(p.String()).NotTo(ContainSubstring("outside-the-root"))
	}
	w.Expect(system.Predict(loading("/../a.so"))).To(HaveField("Verdict", statictls.Fits))
}
