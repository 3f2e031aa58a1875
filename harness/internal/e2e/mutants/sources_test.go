//go:build mutants

package mutants_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"pault.ag/go/debian/control"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/target"
)

// source is one of Debian's source trees.
type source struct {
	release target.Release
	// pkg is a binary package that contains a tarball, if tarball is set. Otherwise it is a source package.
	pkg, tarball string
	folder       string // inside the tarball
}

var (
	linux612 = source{target.Trixie, "linux-source-6.12", "usr/src/linux-source-6.12.tar.xz", "linux-source-6.12"}
	linux61  = source{target.Bookworm, "linux-source-6.1", "usr/src/linux-source-6.1.tar.xz", "linux-source-6.1"}
	glibc    = source{target.Trixie, "glibc-source", "usr/src/glibc/glibc-2.41.tar.xz", "glibc-2.41"}
	musl     = source{target.Trixie, "musl", "", "musl-1.2.5"}
)

// tree is an unpacked source that is kept between runs, so that its builds stay incremental.
type tree struct {
	dir  string
	hash string // of its tarball
}

// pristineMarker is the path of a file with the tarball's hash. The file is absent while a patch is applied.
func (t tree) pristineMarker() string { return t.dir + ".pristine" }

func (s source) unpack(t *testing.T) tree {
	t.Helper()
	g := NewWithT(t)
	options, err := provision.NewOptions("", "", "")
	g.Expect(err).NotTo(HaveOccurred())
	c, err := cache.Open(t.Context(), options.CacheDir)
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(c.Close()).To(Succeed()) })

	archive := debian.NewArchive(c, options.Mirror, progress.Writer(t.Output()))
	var tarball string
	if s.tarball == "" {
		tarball, err = s.upstreamTarball(t.Context(), archive)
	} else {
		var unpackedPackage debian.Tree
		unpackedPackage, err = archive.Tree(t.Context(), s.pkg,
			debian.Recipe{Release: s.release, Arch: "amd64", Packages: []string{s.pkg}})
		tarball = filepath.Join(unpackedPackage.Dir, s.tarball)
	}

	g.Expect(err).NotTo(HaveOccurred())

	parent := *sourcesDir
	if parent == "" {
		parent, err = c.Workspace(t.Context(), cache.Key("mutants", s.folder),
			func() { t.Log("waiting for another run of the mutants") })
		g.Expect(err).NotTo(HaveOccurred())
	}

	unpacked := tree{dir: filepath.Join(parent, s.folder)}
	unpacked.hash, err = cache.HashFile(tarball)
	g.Expect(err).NotTo(HaveOccurred())

	if savedHash, _ := os.ReadFile(unpacked.pristineMarker()); string(savedHash) != unpacked.hash {
		g.Expect(os.RemoveAll(unpacked.dir)).To(Succeed())
		mustRun(t, "tar", "-C", parent, "-xf", tarball)
		g.Expect(os.WriteFile(unpacked.pristineMarker(), []byte(unpacked.hash), 0o644)).To(Succeed())
	}
	return unpacked
}

var patchedFile = regexp.MustCompile(`(?m)^\+\+\+ b/(\S+)`)

// apply patches the tree until the test ends.
func (t tree) apply(test *testing.T, patch string) {
	test.Helper()
	g := NewWithT(test)
	text, err := os.ReadFile(patch)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(os.Remove(t.pristineMarker())).To(Succeed())

	originals := map[string][]byte{}
	for _, match := range patchedFile.FindAllSubmatch(text, -1) {
		originals[string(match[1])], err = fs.ReadFile(os.DirFS(t.dir), string(match[1]))
		g.Expect(err).NotTo(HaveOccurred())
	}

	test.Cleanup(func() {
		for name, content := range originals {
			g.Expect(os.WriteFile(filepath.Join(t.dir, name), content, 0o644)).To(Succeed())
		}
		g.Expect(os.WriteFile(t.pristineMarker(), []byte(t.hash), 0o644)).To(Succeed())
	})

	patchPath, err := filepath.Abs(patch)
	g.Expect(err).NotTo(HaveOccurred())
	mustRun(test, "patch", "-d", t.dir, "-p1", "--forward", "--fuzz=0", "--no-backup-if-mismatch", "--reject-file=-",
		"-i", patchPath)
}

func mustRun(t *testing.T, name string, args ...string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), name, args...).CombinedOutput()
	NewWithT(t).Expect(err).NotTo(HaveOccurred(), string(output))
}

// upstreamTarball returns the path of the verified .orig tarball of a source package.
func (s source) upstreamTarball(ctx context.Context, archive *debian.Archive) (string, error) {
	index, err := archive.SourceIndex(ctx, s.release)
	if err != nil {
		return "", err
	}

	var tarball debian.RemoteFile
	err = debian.EachStanza(index, func(stanza *control.Paragraph) error {
		if stanza.Values["Package"] != s.pkg {
			return nil
		}
		for _, file := range debian.ListedFiles(stanza.Values["Directory"], stanza.Values["Checksums-Sha256"]) {
			if strings.Contains(file.Path, ".orig.tar.") && !strings.HasSuffix(file.Path, ".asc") {
				tarball = file
			}
		}
		return nil
	})
	if err != nil || tarball.Path == "" {
		return "", errors.Join(err, fmt.Errorf("%s has no source package %s", s.release, s.pkg))
	}
	return archive.Download(ctx, tarball)
}
