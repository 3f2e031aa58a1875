package labtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/target"
)

// Source says where Debian's packages have the source of Linux, a libc or a tool.
type Source struct {
	release target.Release
	// If tarball is set, pkg is a binary package, and tarball is the path of the source tarball inside it. Otherwise
	// pkg is a source package.
	pkg, tarball string
	folder       string // inside the tarball
}

// The sources that tests build or read.
var (
	Linux612 = Source{target.Trixie, "linux-source-6.12", "usr/src/linux-source-6.12.tar.xz", "linux-source-6.12"}
	Linux61  = Source{target.Bookworm, "linux-source-6.1", "usr/src/linux-source-6.1.tar.xz", "linux-source-6.1"}
	Glibc    = Source{target.Trixie, "glibc-source", "usr/src/glibc/glibc-2.41.tar.xz", "glibc-2.41"}
	Strace   = Source{target.Trixie, "strace", "", "strace-6.13+ds"}
	Musl     = Source{target.Trixie, "musl", "", "musl-1.2.5"}
)

// Tree is an unpacked source that is kept between runs, so that its builds stay incremental.
type Tree struct {
	Dir  string
	Hash string // of its tarball
}

// PristineMarker returns the path of a file that holds the tarball's hash. A test removes this file while it has a
// patch applied, so that Unpack replaces a tree that was left patched.
func (t Tree) PristineMarker() string { return t.Dir + ".pristine" }

// Unpack unpacks the source below parent, unless it is there already, and locks it until the test ends. If parent is
// empty, it uses a folder in the cache. Tests that pass the same workspaceName share the tree.
func (s Source) Unpack(t *testing.T, workspaceName, parent string) Tree {
	t.Helper()
	options, err := optionsFromEnvironment()
	must(t, err)
	c, err := cache.Open(t.Context(), options.CacheDir)
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })

	archive := debian.NewArchive(c, options.Mirror, progress.Writer(t.Output()))
	var tarball string
	if s.tarball == "" {
		tarball, _, err = archive.SourceTarball(t.Context(), s.release, s.pkg)
	} else {
		var unpackedPackage debian.Tree
		unpackedPackage, err = archive.Tree(t.Context(), s.pkg,
			debian.Recipe{Release: s.release, Arch: "amd64", Packages: []string{s.pkg}})
		tarball = filepath.Join(unpackedPackage.Dir, s.tarball)
	}

	must(t, err)

	workspace, err := c.Workspace(t.Context(), cache.Key(workspaceName, parent, s.folder),
		func() { t.Log("waiting for another test that uses the same source") })
	must(t, err)

	if parent == "" {
		parent = workspace
	} else {
		parent = filepath.Join(parent, workspaceName)
	}

	must(t, os.MkdirAll(parent, 0o755))
	unpacked := Tree{Dir: filepath.Join(parent, s.folder)}
	unpacked.Hash, err = cache.HashFile(tarball)
	must(t, err)

	if savedHash, _ := os.ReadFile(unpacked.PristineMarker()); string(savedHash) != unpacked.Hash {
		must(t, os.RemoveAll(unpacked.Dir))
		MustRun(t, "tar", "-C", parent, "-xf", tarball)
		must(t, os.WriteFile(unpacked.PristineMarker(), []byte(unpacked.Hash), 0o644))
	}
	return unpacked
}

// Checkout returns a clean git checkout of the source, with one commit. It is below parent, or in the cache if parent
// is empty.
func (s Source) Checkout(t *testing.T, parent string) Tree {
	t.Helper()
	tree := s.Unpack(t, "checkouts", parent)
	dir := tree.Dir
	if len(hostpath.Glob(dir, ".git/refs/heads/*")) == 0 {
		must(t, os.RemoveAll(dir+"/.git"))
		Git(t, dir, "init")
		Git(t, dir, "add", "--force", "--all")
		Git(t, dir, "commit", "--quiet", "--message", "base")
	}

	Git(t, dir, "reset", "--hard")
	Git(t, dir, "clean", "-dfx")
	return tree
}

// Git runs git in a folder, without the user's config, and returns its output.
func Git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	return MustRun(t, "env", append([]string{
		"GIT_CONFIG_GLOBAL=" + os.DevNull, "git", "-C", dir,
		"-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "gc.auto=0",
	}, args...)...)
}

// MustRun runs a command that must succeed, and returns its output.
func MustRun(t *testing.T, name string, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, output)
	}
	return strings.TrimSpace(string(output))
}

func must(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}
