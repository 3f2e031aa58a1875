package build

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/target"
)

func TestChangesThatMakeWouldMissCauseACleanBuild(t *testing.T) {
	g, source := NewWithT(t), t.TempDir()
	w := Workspace{Dir: t.TempDir(), Progress: progress.Writer(io.Discard)}
	write := func(name string, age time.Duration) {
		path := filepath.Join(source, name)
		g.Expect(os.MkdirAll(filepath.Dir(path), 0o755)).To(Succeed())
		g.Expect(os.WriteFile(path, []byte("same size"), 0o644)).To(Succeed())
		g.Expect(os.Chtimes(path, time.Time{}, time.Now().Add(-age))).To(Succeed())
	}

	// build runs an update, and returns whether it did nothing, an incremental build or a clean build.
	build := func(settings string, buildErr error) (buildKind string) {
		buildKind = "nothing"
		r := recipe{watchedDirs: []string{source}, settings: settings}
		r.makeWouldMiss = func(c changes) bool { return w.libcMakeWouldMiss(target.Musl, source, c) }
		r.run = func(changes) error {
			object := w.objPath("a.o")
			buildKind = map[bool]string{true: "incremental", false: "clean"}[exists(object)]
			return errors.Join(os.WriteFile(object, nil, 0o644), buildErr)
		}

		err := w.update(t.Context(), r)
		g.Expect(err != nil).To(Equal(buildErr != nil))
		return buildKind
	}

	write("a.c", time.Hour)
	g.Expect(build("", nil)).To(Equal("clean"))
	g.Expect(build("", nil)).To(Equal("nothing"))
	write(".git/index", 0)
	write(".a.c.swp", time.Hour)
	write("a.c.orig", time.Hour)
	write(".pc/fix.patch/a.c", time.Hour)
	write("abilab-results/results.json", 0)
	g.Expect(build("", nil)).To(Equal("nothing"))
	write("a.c", 0)
	g.Expect(build("", nil)).To(Equal("incremental"))
	g.Expect(build("other", nil)).To(Equal("incremental"))

	write("a.c", time.Hour)
	g.Expect(build("", nil)).To(Equal("clean"), "an edit with an old mtime, as cp -p gives")
	write("a.s", 0)
	g.Expect(build("", nil)).To(Equal("clean"), "a file that may override another")
	write("Makefile", 0)
	g.Expect(build("", nil)).To(Equal("clean"), "a new Makefile")
	fileOutsideTree := filepath.Join(t.TempDir(), "b")
	g.Expect(errors.Join(os.WriteFile(fileOutsideTree, nil, 0o644),
		os.Symlink(filepath.Dir(fileOutsideTree), filepath.Join(source, "linked")))).To(Succeed())
	g.Expect(build("", nil)).To(Equal("clean"), "a new symlink, which may replace a folder")
	write("linked/b", 0)
	g.Expect(build("", nil)).To(Equal("incremental"), "an edit to a file below a symlink")
	secondLink := filepath.Join(t.TempDir(), "current")
	link, now := filepath.Join(source, "linked"), unix.NsecToTimeval(time.Now().UnixNano())
	g.Expect(errors.Join(os.Remove(link), os.Symlink(t.TempDir(), secondLink), os.Symlink(secondLink, link),
		unix.Lutimes(link, []unix.Timeval{now, now}))).To(Succeed())
	g.Expect(build("", nil)).To(Equal("clean"), "a symlink with a new target")
	g.Expect(errors.Join(os.Remove(secondLink), os.Symlink(t.TempDir(), secondLink))).To(Succeed())
	g.Expect(build("", nil)).To(Equal("clean"), "the second symlink of a chain has a new target")
	g.Expect(os.Remove(link)).To(Succeed())
	write("linked/b", time.Hour)
	g.Expect(build("", nil)).To(Equal("clean"), "a folder replaces a symlink")
	write("rules.ld", time.Hour)
	g.Expect(build("", nil)).To(Equal("incremental"), "an old file that no object was made from")
	g.Expect(os.Remove(filepath.Join(source, "rules.ld"))).To(Succeed())
	g.Expect(build("", nil)).To(Equal("incremental"))
	g.Expect(build("", nil)).To(Equal("nothing"))
	write("rules.ld", time.Hour)
	g.Expect(build("", nil)).To(Equal("clean"), "a deleted file is restored with an old mtime")
	write("NEWS", 0)
	g.Expect(build("", &CompileError{})).To(Equal("incremental"))
	g.Expect(build("", errors.New("the toolbox ended"))).To(Equal("incremental"), "a failed build is tried again")
	g.Expect(build("", nil)).To(Equal("clean"), "the previous build was interrupted")
}
