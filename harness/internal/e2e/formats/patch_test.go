//go:build formats

package formats_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
)

// fakePatch returns the results of a run with --base, in which all checks pass. The patch has one changed line in each
// state: ran, not-run, unknown and not-built.
func fakePatch(t *testing.T) *report.Results {
	t.Helper()
	const file = "fs/demo.c"
	checks := []string{"compat/no-handler", failingCheck}
	results := fakeResults(t, allPass)

	results.Patch = &report.Patch{
		Base: strings.Repeat("1a2b", 10), Revision: "origin/master", Before: fakeResults(t, allPass),
		Files: []report.ChangedFile{{Path: file, OldPath: file, Hunks: []report.Hunk{{
			OldStart: 10, NewStart: 10, Lines: []string{
				" static long demo_ioctl(struct file *file, unsigned int cmd)", " {", "-\tif (!cmd)",
				"+\t/* </table><img src=x onerror=alert(1)> */", "+\tif (!cmd || cmd > DEMO_MAX)",
				"+\t\treturn -ENOTTY;", "+\tbarrier();", " #ifdef CONFIG_PPP", "+\tppp_demo(file);", " #endif",
			},
		}}}},
		Lines: []report.ChangedLine{
			{File: file, Line: 13, State: report.Ran, Symbol: "demo_ioctl", Checks: checks},
			{File: file, Line: 14, State: report.NotRun, Symbol: "demo_ioctl"},
			{File: file, Line: 15, State: report.Unknown, Symbol: "demo_ioctl", Reason: "it has no machine code"},
			{File: file, Line: 17, State: report.NotBuilt, Symbol: "demo_ioctl", Reason: "needs CONFIG_PPP"},
		},
	}
	return results
}

// expectReadableAndEscaped checks the text contrast of the open page in the light and dark themes. It also checks that
// HTML in the reported text created no element or request.
func (b *browser) expectReadableAndEscaped(name string) {
	b.t.Helper()
	g := NewWithT(b.t)

	for _, scheme := range []string{"dark", "light"} {
		b.setDisplay(scheme, 1300, 900)
		g.Expect(b.eval(minContrastScript)).To(MatchRegexp(atLeast45Pattern), "ten times the contrast, in "+scheme)
		b.screenshot(name + "-" + scheme)
	}

	g.Expect(b.eval("[document.images.length, document.scripts.length]")).To(Equal("0,2")) // the page's own 2 scripts
	g.Expect(append(b.events["Log.entryAdded"], b.events["Runtime.exceptionThrown"]...)).To(BeEmpty())
}

func TestPatchPageShowsLineStatesAndLinksToChecks(t *testing.T) {
	g, b := NewWithT(t), openBrowser(t)
	b.load("file://" + filepath.Join(saveResults(t, fakePatch(t)), "patch.html"))
	b.expectReadableAndEscaped("patch")

	g.Expect(b.text("#reason")).To(Equal("no regression; 1 of 4 changed lines ran"))
	g.Expect(b.text(".source")).To(MatchRegexp(`(?s)<img src=x.*13\s+✓ ran in 2 checks.*14\s+✕ not-run.*` +
		`15\s+\? unknown.*17\s+− not-built.*needs CONFIG_PPP`))

	t.Log("the keyboard can navigate from a line to the cell of a check that ran the line")
	b.eval(`document.querySelector(".source button").focus()`)
	b.press("Enter")
	g.Expect(b.countVisible(".checks a")).To(Equal(2))
	b.screenshot("patch-checks")
	b.press("Tab", "Tab", "Enter")
	g.Expect(b.text("#details")).To(HavePrefix(failingCheck))
	g.Expect(b.countVisible(".checks")).To(BeZero())

	b.setDisplay("light", 400, 800)
	g.Expect(b.eval("document.documentElement.scrollWidth <= innerWidth")).To(Equal("true"))
}

// fakeCoverage writes invented coverage reports, and returns their folder. They cover a kernel of 400,000 lines, and a
// libc whose source is not available.
func fakeCoverage(t *testing.T) string {
	t.Helper()
	g, folder := NewWithT(t), t.TempDir()
	kernel := report.CoverageSubject{Name: "linux 6.12 for arm64", Source: t.TempDir()}
	source := []byte(strings.Repeat("\tif (a < b)\n\t\treturn 1;\n/* </script><img src=x> */\n", 200))

	for i := range 1000 {
		file := report.CoveredFile{Path: fmt.Sprintf("file%d.c", i)}
		for line := 1; line < 600; line += 3 {
			file.Lines = append(file.Lines,
				report.CoveredLine{Line: line, Checks: []string{failingCheck}}, report.CoveredLine{Line: line + 1})
		}

		g.Expect(os.WriteFile(filepath.Join(kernel.Source, file.Path), source, 0o644)).To(Succeed())
		kernel.Files = append(kernel.Files, file)
	}

	g.Expect(report.Folder(folder).WriteCoverage(report.Coverage{
		kernel, {Name: "glibc 2.41 for arm64", Files: kernel.Files[:1]},
		{Name: "musl 1.2.5 for arm64", NotMeasured: "it has no debug info"},
	})).To(Succeed())
	return folder
}

func TestCoveragePageShowsSourceAndFiltersFiles(t *testing.T) {
	g, b, url := NewWithT(t), openBrowser(t), "file://"+filepath.Join(fakeCoverage(t), "coverage.html")
	b.load(url)
	b.expectReadableAndEscaped("coverage")

	g.Expect(b.text("header")).To(And(ContainSubstring("200000 of 400000 lines ran"),
		ContainSubstring("not measured: it has no debug info"), ContainSubstring("did not fit")))
	g.Expect(b.text("#file")).To(MatchRegexp(`1\s+✓ ran in 1 check\s+if \(a < b\)\s+2\s+✕ not-run\s+return 1;`))

	b.eval(`document.querySelector(".source button").click()`)
	g.Expect(b.text("#checks")).To(ContainSubstring(failingCheck))

	t.Log("the filter finds a file, and a file with no source is shown as lines")
	b.press("Escape")
	b.eval("filters.elements.words.focus()")
	b.press(strings.Split("GLIBC file0", "")...)
	g.Expect(b.text("output")).To(Equal("1 of 1001 files, 200 of 400 lines ran"))

	link := b.eval(`document.querySelector("#files a").href`)
	b.load("about:blank")
	b.load(link)
	g.Expect(b.text("#file")).To(MatchRegexp(`(?s)glibc 2.41.*does not have the source.*2\s+✕ not-run`))
}

func TestGenhtmlReadsTheTracefile(t *testing.T) {
	g, folder, source := NewWithT(t), t.TempDir(), t.TempDir()
	g.Expect(os.WriteFile(filepath.Join(source, "a.c"), []byte("ran();\nmissed();\n"), 0o644)).To(Succeed())

	lines := []report.CoveredLine{{Line: 1, Checks: []string{"a"}}, {Line: 2}}
	files := []report.CoveredFile{{Path: "a.c", Lines: lines}}
	g.Expect(report.Folder(folder).WriteCoverage(report.Coverage{
		{Name: "linux for arm64", Source: source, Files: files}, {Name: "glibc 2.41 for arm64", Files: files},
	})).To(Succeed())

	output, err := exec.CommandContext(t.Context(), "genhtml", "--no-source", "--output-directory", t.TempDir(),
		filepath.Join(folder, "coverage.info")).CombinedOutput()
	g.Expect(err).NotTo(HaveOccurred(), "genhtml is in the package lcov: %s", output)
	g.Expect(string(output)).To(ContainSubstring("2 of 4 lines"))
}
