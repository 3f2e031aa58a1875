// Package patches_test tests abilab run --base with small patches to Debian's sources. The tests that take minutes
// need the build tag patches.
package patches_test

import (
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/report"
)

var sourcesDir = flag.String("sources", "", "a folder to keep the checkouts in (default: in the cache)")

var abilab string

func TestMain(m *testing.M) {
	bin, err := os.MkdirTemp("", "abilab-bin-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(bin)

	abilab = bin + "/abilab"
	goBuild := exec.Command("go", "build", "-buildvcs=false", "-o", abilab, "../../../../cmd/abilab")
	if output, err := goBuild.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building abilab: %v\n%s", err, output))
	}

	m.Run()
}

// edit replaces the first occurrence of a text in a file. With no old text, it creates the file.
type edit struct{ file, old, new string }

// patchCase is a patch, and what abilab must say about it.
type patchCase struct {
	name string
	// gitCommands run before the edits. Each is written without the word git.
	gitCommands []string
	edits       []edit

	wantStatus report.Status
	// wantStates maps a file to a coverage state, such as ran or not-built, that at least one changed line must have.
	wantStates map[string]report.LineState
	// wantOutput has patterns that the output must match.
	wantOutput []string
}

var noPatch patchCase

// checkout is a git checkout of a kernel or libc, and the arguments of abilab run that select it and the checks.
type checkout struct {
	dir  string
	args []string
}

func newCheckout(t *testing.T, source labtest.Source, args string) checkout {
	t.Helper()
	return checkout{source.Checkout(t, *sourcesDir).Dir, strings.Fields(args)}
}

func (c checkout) test(t *testing.T, cases []patchCase) {
	t.Helper()
	for _, patch := range cases {
		t.Run(patch.name, func(t *testing.T) {
			c.apply(t, patch)
			c.runAndVerify(t, patch)
		})
	}

	c.apply(t, noPatch)
}

// apply resets the checkout, which removes any earlier patch, and then applies this patch.
func (c checkout) apply(t *testing.T, patch patchCase) {
	t.Helper()
	for _, command := range append([]string{"reset --hard", "clean -dfx"}, patch.gitCommands...) {
		labtest.Git(t, c.dir, strings.Fields(command)...)
	}

	g := NewWithT(t)
	for _, e := range patch.edits {
		path := filepath.Join(c.dir, e.file)
		text, _ := os.ReadFile(path) // the read fails for a new file, which leaves text empty
		g.Expect(strings.Contains(string(text), e.old)).To(BeTrue(), "%s lacks %q", e.file, e.old)
		g.Expect(os.MkdirAll(filepath.Dir(path), 0o755)).To(Succeed())
		g.Expect(os.WriteFile(path, []byte(strings.Replace(string(text), e.old, e.new, 1)), 0o644)).To(Succeed())
	}
}

// runAndVerify runs abilab with --base HEAD, and checks its status, output and results. It also requires that abilab
// writes nothing in the tree or in .git.
func (c checkout) runAndVerify(t *testing.T, patch patchCase) (output string) {
	t.Helper()
	g, out, timestamps := NewWithT(t), t.TempDir(), c.timestamps(t)
	status, output := c.run(t, "--base", "HEAD", "--out", out)
	t.Log("\n", output)

	g.Expect(status).To(Equal(patch.wantStatus))
	for path, timestamp := range c.timestamps(t) {
		g.Expect(timestamp).To(Equal(timestamps[path]), "%s was written to", path)
	}
	for _, pattern := range patch.wantOutput {
		g.Expect(output).To(MatchRegexp(pattern))
	}

	results, err := report.Read(out)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(results.Status()).To(Equal(patch.wantStatus), "the status of results.json")
	g.Expect(results.Patch.Base).To(Equal(labtest.Git(t, c.dir, "rev-parse", "HEAD")))
	for file, state := range patch.wantStates {
		g.Expect(results.Patch.Lines).To(ContainElement(And(HaveField("File", file), HaveField("State", state))))
	}
	return output
}

func (c checkout) run(t *testing.T, args ...string) (report.Status, string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), abilab, append(append([]string{"run"}, c.args...), args...)...)
	cmd.Dir = c.dir
	output, _ := cmd.CombinedOutput()
	return report.Status(cmd.ProcessState.ExitCode()), string(output)
}

// timestamps returns the mtime and ctime of each file and folder. Any write changes a ctime.
func (c checkout) timestamps(t *testing.T) map[string][2]syscall.Timespec {
	t.Helper()
	timestamps := map[string][2]syscall.Timespec{}
	NewWithT(t).Expect(filepath.Walk(c.dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			stat := info.Sys().(*syscall.Stat_t)
			timestamps[path] = [2]syscall.Timespec{stat.Mtim, stat.Ctim}
		}
		return err
	})).To(Succeed())
	return timestamps
}

func stateInEachFile(state report.LineState, files ...string) map[string]report.LineState {
	states := map[string]report.LineState{}
	for _, file := range files {
		states[file] = state
	}
	return states
}
