package patch

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
)

// checkout is a small git repository.
type checkout struct {
	*WithT
	t            *testing.T
	dir, workDir string
}

// newCheckout commits the files that a shell script creates.
func newCheckout(t *testing.T, script string) checkout {
	t.Helper()
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	c := checkout{NewWithT(t), t, t.TempDir(), t.TempDir()}
	c.sh(`git init -q -b main $INIT; git config user.name a; git config user.email a@example.org
		` + script + `
		git add -Af; git commit -qm base`)
	return c
}

func (c checkout) sh(script string) string {
	c.t.Helper()
	cmd := exec.CommandContext(c.t.Context(), "sh", "-ec", script)
	cmd.Dir = c.dir
	output, err := cmd.CombinedOutput()
	c.Expect(err).NotTo(HaveOccurred(), string(output))
	return strings.TrimSpace(string(output))
}

// The values of snapshot's metadata argument.
const asMetadata, asContents = true, false

// snapshot returns the content of every file in dir. If metadata is set, it returns the size, times and inode of every
// file and folder instead.
func (c checkout) snapshot(dir string, metadata bool) map[string]string {
	files := map[string]string{}
	c.Expect(filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		name := strings.TrimPrefix(path, dir+"/")
		if err == nil && metadata {
			files[name] = fmt.Sprint(fileStampOf(info))
		} else if err == nil && !info.IsDir() {
			var content []byte
			content, err = readFileOrLink(path, gitModeOf(info))
			files[name] = strings.TrimSpace(string(content))
		}
		return err
	})).To(Succeed())
	return files
}

// read reads the patch, and requires that nothing in the repository is written to.
func (c checkout) read(subfolder, revision string) *Tree {
	c.t.Helper()
	metadata := c.snapshot(c.dir, asMetadata)
	base, err := FindBase(c.t.Context(), filepath.Join(c.dir, subfolder), revision)
	c.Expect(err).NotTo(HaveOccurred())

	tree, err := base.ReadTree(c.t.Context(), c.workDir, c.dir+"/out")
	c.Expect(err).NotTo(HaveOccurred())
	c.Expect(tree.CheckOutBase(c.t.Context())).To(Succeed())
	c.Expect(tree.CheckOutPatched(c.t.Context())).To(Succeed())
	c.Expect(c.snapshot(c.dir, asMetadata)).To(Equal(metadata))
	return tree
}

// changedPaths describes each change as "old path>new path".
func changedPaths(tree *Tree) (paths []string) {
	for _, change := range tree.Changes {
		paths = append(paths, change.OldPath+">"+change.Path)
	}
	return paths
}

func TestPatchHasEveryKindOfChange(t *testing.T) {
	c := newCheckout(t, `for f in committed staged unstaged deleted mode assumed skipped same-time same; do
			echo $f >$f.c
		done
		seq 40 >moved.c; ln -s same.c link; printf 'a\0b' >binary`)
	c.sh(`echo 1 >>committed.c; git commit -qam next; echo 1 >>staged.c; git add staged.c; echo 1 >>unstaged.c
		rm deleted.c; chmod +x mode.c; ln -sf mode.c link; printf 'a\0c' >binary
		git update-index --assume-unchanged assumed.c; echo 1 >>assumed.c
		git update-index --skip-worktree skipped.c; echo 1 >>skipped.c
		cp -p same-time.c t; echo SAME-TIME >same-time.c; touch -r t same-time.c; rm t
		mkdir dir; mv moved.c dir; echo 41 >>dir/moved.c; echo new >'né "w".c'; : >empty.h`)

	c.Expect(changedPaths(c.read("", "HEAD~"))).To(ConsistOf(
		"assumed.c>assumed.c", "binary>binary", "committed.c>committed.c", "deleted.c>", "moved.c>dir/moved.c",
		">empty.h", "link>link", "mode.c>mode.c", `>né "w".c`, "same-time.c>same-time.c", "skipped.c>skipped.c",
		"staged.c>staged.c", "unstaged.c>unstaged.c"))
}

func TestHunksDoNotDependOnTheUsersConfig(t *testing.T) {
	c := newCheckout(t, `seq 20 >a.c; seq 3 >same.c; echo '*.c diff=x' >.gitattributes`)
	c.sh(`git config core.autocrlf true; rm *.c; git checkout -q .; grep -q "$(printf '\r')" same.c
		sed -i 's/^10/-- ten/' a.c; printf 'x' >new.c
		for option in diff.noprefix=true diff.context=9 color.ui=always diff.renames=false; do
			git config "${option%=*}" "${option#*=}"
		done
		for option in diff.external diff.x.textconv core.fsmonitor; do git config $option 'touch ran; false'; done`)
	t.Setenv("GIT_DIFF_OPTS", "-u1")
	t.Setenv("GIT_INDEX_FILE", "/nonexistent")

	changes := c.read("", "HEAD").Changes
	c.Expect(changes).To(HaveLen(2))
	c.Expect(changes[0].Hunks).To(Equal([]report.Hunk{
		{OldStart: 7, NewStart: 7, Lines: []string{" 7", " 8", " 9", "-10", "+-- ten", " 11", " 12", " 13"}},
	}))
	c.Expect(changes[1]).To(Equal(Change{New: []byte("x"), ChangedFile: report.ChangedFile{
		Path: "new.c", Hunks: []report.Hunk{{NewStart: 1, Lines: []string{"+x"}}},
	}}))
}

func TestBuildOutputsAreLeftOutAndIgnoredFilesAreInBaseAndPatchedTree(t *testing.T) {
	c := newCheckout(t, `mkdir src; echo old >src/a.c; echo x >src/tracked.o; echo local.h >.gitignore`)
	c.sh(`echo new >src/a.c; echo local >local.h; mkdir obj build out old old/console
		touch config.mak obj/version.h src/a.o src/a.c.orig 0001-a.patch build/.config build/a.c out/notes.txt \
			old/results.json src/table.h src/.table.h.cmd
		truncate -s 1G disk.img`)

	tree := c.read("", "HEAD")
	c.Expect(changedPaths(tree)).To(ConsistOf("src/a.c>src/a.c"))
	c.Expect(tree.Ignored).To(ConsistOf("local.h"))
	c.Expect(tree.Notes).To(ConsistOf(HavePrefix("disk.img is left out")))

	want := map[string]string{".gitignore": "local.h", "local.h": "local", "src/a.c": "new", "src/tracked.o": "x"}
	c.Expect(c.snapshot(tree.CopyDir(), asContents)).To(Equal(want))
	c.Expect(tree.CheckOutBase(t.Context())).To(Succeed())
	want["src/a.c"] = "old"
	c.Expect(c.snapshot(tree.CopyDir(), asContents)).To(Equal(want))

	c.sh(`echo newer >src/a.c; touch src/b.c src/b.o`)
	c.Expect(c.read("", "HEAD").BaseKey()).To(Equal(tree.BaseKey()))
	c.sh(`echo other >local.h`)
	c.Expect(c.read("", "HEAD").BaseKey()).NotTo(Equal(tree.BaseKey()))
}

func TestNewFileInAKernelThatIgnoresEverythingAndIsBuiltInPlace(t *testing.T) {
	c := newCheckout(t, `mkdir lib include; touch lib/a.c include/a.h; echo '/*' >.gitignore
		echo table.h >lib/.gitignore`)
	c.sh(`mkdir include/config; touch include/config/auto.conf lib/table.h; echo new >lib/new.c`)

	tree := c.read("", "HEAD")
	c.Expect(changedPaths(tree)).To(ConsistOf(">lib/new.c"))
	c.Expect(tree.CopyDir() + "/lib/table.h").NotTo(BeAnExistingFile())
}

func TestCopyIsRewrittenOnlyWhereItDiffers(t *testing.T) {
	c := newCheckout(t, `echo a >a.c; echo b >b.c; echo c >c.c; echo file >path; ln -s ../outside.h link`)
	c.sh(`rm path; mkdir path; echo d >path/d.c`)
	tree := c.read("", "HEAD")
	c.Expect(tree.LinkedPaths()).To(ConsistOf(filepath.Dir(c.dir) + "/outside.h"))
	metadata := c.snapshot(tree.CopyDir(), asMetadata)

	c.sh(`touch a.c; echo B >b.c; cd ` + tree.CopyDir() + `; echo damaged >c.c; echo stray >stray.c`)
	c.read("", "HEAD")
	c.Expect(c.snapshot(tree.CopyDir(), asMetadata)).To(HaveKeyWithValue("a.c", metadata["a.c"]))
	c.Expect(c.snapshot(tree.CopyDir(), asContents)).To(Equal(map[string]string{
		"a.c": "a", "b.c": "B", "c.c": "c", "path/d.c": "d", "link": tree.LinkedPaths()[0],
	}))
}

func TestPatchIsReadFromEveryKindOfCheckout(t *testing.T) {
	for name, c := range map[string]struct{ init, script, folder string }{
		"subfolder": {"", "echo 1 >>other/b.c", "musl"},
		"sha256":    {"--object-format=sha256", "", "musl"},
		"worktree":  {"", "git worktree add -q second", "second/musl"},
		"shallow":   {"", `git commit -q --allow-empty -m 2; git clone -q --depth 1 "file://$PWD" new`, "new/musl"},
		"sparse":    {"", "git sparse-checkout set musl/src; test ! -e musl/doc", "musl"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("INIT", c.init)
			repo := newCheckout(t, `mkdir -p musl/src musl/doc other; touch musl/src/a.c musl/doc/a.txt other/b.c`)
			repo.sh(c.script + "\necho 1 >>" + c.folder + "/src/a.c")
			repo.Expect(changedPaths(repo.read(c.folder, "HEAD"))).To(ConsistOf("src/a.c>src/a.c"))
		})
	}
}

func TestBaseThatIsNotAnAncestorIsExplained(t *testing.T) {
	c := newCheckout(t, `touch a.c`)
	forkPoint := c.sh(`git checkout -qb upstream; echo 1 >a.c; git commit -qam next; git checkout -q main
		git rev-parse --short=12 HEAD`)

	tree := c.read("", "upstream")
	c.Expect(changedPaths(tree)).To(ConsistOf("a.c>a.c"))
	c.Expect(tree.Notes).To(ConsistOf(HaveSuffix("--base " + forkPoint)))
	c.Expect(c.read("", "main")).To(And(HaveField("Notes", BeEmpty()), HaveField("Changes", BeEmpty())))
}

func TestInvalidBasesAreRejected(t *testing.T) {
	c := newCheckout(t, `touch a.c`)
	c.sh(`mkdir untracked`)
	errorOf := func(dir, revision string) error {
		_, err := FindBase(t.Context(), dir, revision)
		return err
	}

	for _, revision := range []string{"nothing", "HEAD~", "HEAD:a.c", "--all", "HEAD..HEAD", "^HEAD"} {
		c.Expect(errorOf(c.dir, revision)).To(MatchError(ContainSubstring("is not a commit")))
	}

	c.Expect(errorOf(c.dir+"/untracked", "HEAD")).To(MatchError(ContainSubstring("no files")))
	c.Expect(errorOf(t.TempDir(), "HEAD")).To(MatchError(ContainSubstring("a git checkout")))
}

func FuzzNumberedDiff(f *testing.F) {
	f.Add("diff --git a/0 b/1\n--- a/0\n+++ b/1\n@@ -1 +0,0 @@\n-x\n\\ No newline at end of file\n")
	f.Fuzz(func(t *testing.T, diff string) {
		changes, err := parseNumberedDiff(diff, []filePair{{"a", []byte("x"), nil}, {"b", nil, []byte("y")}})
		if err == nil && len(changes) == 0 {
			t.Error("a changed file was lost")
		}
	})
}
