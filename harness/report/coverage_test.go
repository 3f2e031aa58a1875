package report_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
)

func writeCoverage(t *testing.T, coverage report.Coverage) (lcov, page string) {
	t.Helper()
	dir := t.TempDir()
	NewWithT(t).Expect(report.Folder(dir).WriteCoverage(coverage)).To(Succeed())

	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(dir, name))
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		return string(text)
	}
	return read("coverage.info"), read("coverage.html")
}

// fileRunBy returns the coverage of a file with two lines. The checks executed only the first.
func fileRunBy(path string, checks ...string) report.CoveredFile {
	return report.CoveredFile{Path: path, Lines: []report.CoveredLine{{Line: 1, Checks: checks}, {Line: 2}}}
}

func TestLcovJoinsBuildsOfOneTreeAndKeepsVersionsApart(t *testing.T) {
	coverage := report.Coverage{
		{Name: "linux for arm64", Source: "/linux", Files: []report.CoveredFile{fileRunBy("a.c", "x", "y")}},
		{Name: "linux for amd64", Source: "/linux", Files: []report.CoveredFile{fileRunBy("a.c", "y", "z")}},
		{Name: "glibc 2.36 for arm64", Files: []report.CoveredFile{fileRunBy("a.c"), {Path: "empty.c"}}},
		{Name: "glibc 2.41 for arm64", Files: []report.CoveredFile{
			fileRunBy("a.c", "x"), {Path: "b.c", Unknown: []int{7}},
		}},
		{Name: "musl", NotMeasured: "no debug package"},
	}

	lcov, _ := writeCoverage(t, coverage)
	NewWithT(t).Expect(lcov).To(Equal("TN:abilab\n" +
		"SF:/linux/a.c\nDA:1,3\nDA:2,0\nLF:2\nLH:1\nend_of_record\n" +
		"SF:glibc-2.36-for-arm64/a.c\nDA:1,0\nDA:2,0\nLF:2\nLH:0\nend_of_record\n" +
		"SF:glibc-2.41-for-arm64/a.c\nDA:1,1\nDA:2,0\nLF:2\nLH:1\nend_of_record\n"))

	NewWithT(t).Expect(coverage[3:].String()).To(Equal(
		"coverage of glibc 2.41 for arm64: 1 of 3 lines ran (33.3%), in 1 of 2 files; 1 unknown\n" +
			"coverage of musl: not measured: no debug package\n"))
}

func TestTheCoveragePageEmbedsOnlyTheTreesOwnFilesAsText(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(os.Mkdir(dir+"/tree", 0o755)).To(Succeed())
	g.Expect(os.WriteFile(dir+"/outside", []byte("private"), 0o644)).To(Succeed())
	g.Expect(os.Symlink("../outside", dir+"/tree/link.c")).To(Succeed())
	g.Expect(os.WriteFile(dir+"/tree/a.c", []byte("first\r\n</script><b>"), 0o644)).To(Succeed())

	_, page := writeCoverage(t, report.Coverage{{Name: "<b>", Source: dir + "/tree", Files: []report.CoveredFile{
		fileRunBy("a.c", "<b>"), fileRunBy("link.c"), fileRunBy("../outside"),
	}}})
	g.Expect(page).To(And(ContainSubstring(`"first\n\u003c/script`), ContainSubstring("could not be read: 2.")))
	g.Expect(page).NotTo(MatchRegexp(`private|<b><b>|"<b>"`))
}

func TestTheCoveragePageHasALimitedSize(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(os.WriteFile(dir+"/a.c", []byte(strings.Repeat("code\n", 100_000)), 0o644)).To(Succeed())

	file := report.CoveredFile{Path: "a.c"}
	for i := range 50_000 {
		file.Lines = append(file.Lines, report.CoveredLine{Line: i + 1})
	}

	var coverage report.Coverage
	for i := range 22 {
		coverage = append(coverage,
			report.CoverageSubject{Name: fmt.Sprint(i), Source: dir, Files: []report.CoveredFile{file}})
	}

	_, page := writeCoverage(t, coverage)
	g.Expect(len(page)).To(BeNumerically("<", 20<<20))
	g.Expect(page).To(And(ContainSubstring("could not be read: 4."), ContainSubstring("totals only: 2.")))
}
