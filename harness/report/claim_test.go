package report_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
)

const someTarget = "trixie/arm64/arm64/musl"

var somePlan = report.Plan{Targets: []report.PlannedTarget{{Target: someTarget}}}

func claim(t *testing.T, dir string) report.Folder {
	t.Helper()
	folder, release, err := report.AcquireFolder(dir, somePlan)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	release()
	return folder
}

func TestOnlyAnEarlierRunsFilesAreRemoved(t *testing.T) {
	g, folder := NewWithT(t), claim(t, filepath.Join(t.TempDir(), "odd [name]"))
	g.Expect(folder.Write(resultsOf("tls/a on one: pass"))).To(Succeed())

	theirs := []string{folder.Console("board"), folder.Console("my/own/board/log")}
	g.Expect(errors.Join(
		os.WriteFile(theirs[0], []byte("=== tls/a\n"), 0o644), os.WriteFile(theirs[1], []byte("U-Boot\n"), 0o644),
		os.WriteFile(folder.Console("bookworm/amd64/i386/glibc"), []byte("=== tls/a\n"), 0o644),
		os.WriteFile(folder.Console(someTarget), nil, 0o644),
	)).To(Succeed())

	claim(t, string(folder))
	g.Expect(os.ReadDir(string(folder))).To(HaveLen(1))
	g.Expect(os.ReadDir(filepath.Dir(theirs[0]))).To(HaveLen(2))
	g.Expect(theirs).To(HaveEach(BeARegularFile()))
}

func TestAFileOfTheUsersIsNotReplaced(t *testing.T) {
	for name, text := range map[string]string{
		"results.json": `{"format": 1, "results": []}`,
		"junit.xml":    `<?xml version="1.0"?><testsuites name="pytest"/>`,
		"console/trixie-arm64-arm64-musl.console.log": "U-Boot",
	} {
		g, folder := NewWithT(t), claim(t, t.TempDir())
		g.Expect(folder.Write(resultsOf("tls/a on one: pass"))).To(Succeed())
		g.Expect(os.WriteFile(filepath.Join(string(folder), name), []byte(text), 0o644)).To(Succeed())

		_, _, err := report.AcquireFolder(string(folder), somePlan)
		g.Expect(err).To(MatchError(MatchRegexp("abilab did not write .*" + name)))
		g.Expect(os.ReadFile(filepath.Join(string(folder), name))).To(BeEquivalentTo(text))
		g.Expect(os.ReadDir(string(folder))).To(HaveLen(3), "a refused run removes nothing")
	}
}

func TestASecondRunInOneFolderIsRefused(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	_, release, err := report.AcquireFolder(dir, somePlan)
	g.Expect(err).NotTo(HaveOccurred())

	_, _, err = report.AcquireFolder(dir, somePlan)
	g.Expect(err).To(MatchError(ContainSubstring("another run is writing")))
	release()
	claim(t, dir)
}

func TestTheDefaultFolderLeavesACheckoutClean(t *testing.T) {
	g := NewWithT(t)
	t.Chdir(t.TempDir())
	g.Expect(exec.Command("git", "init", "-q").Run()).To(Succeed())

	g.Expect(claim(t, report.DefaultFolder).Write(resultsOf("tls/a on one: pass"))).To(Succeed())
	g.Expect(exec.Command("git", "status", "--porcelain").Output()).To(BeEmpty())
}

func TestResultsBeyondALink(t *testing.T) {
	g, top := NewWithT(t), t.TempDir()
	g.Expect(errors.Join(os.MkdirAll(top+"/disk/build", 0o755), os.Symlink("disk/build", top+"/link"))).To(Succeed())

	g.Expect(claim(t, top+"/link/../out").Write(resultsOf("tls/a on one: pass"))).To(Succeed())
	g.Expect(top + "/disk/out/results.json").To(BeARegularFile())
	g.Expect(report.Read(top + "/link/../out")).To(HaveField("Results", HaveLen(1)))
}
