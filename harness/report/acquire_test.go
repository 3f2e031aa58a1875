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

var passingReport = report.Report{Results: resultsOf("tls/a on one: pass")}

func acquire(t *testing.T, dir string) report.Folder {
	t.Helper()
	folder, release, err := report.AcquireFolder(dir, somePlan)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())

	release()
	return folder
}

func TestOnlyAnEarlierRunsFilesAreRemoved(t *testing.T) {
	g, folder := NewWithT(t), acquire(t, filepath.Join(t.TempDir(), "odd [name]"))
	g.Expect(folder.WriteReport(passingReport)).To(Succeed())

	usersFiles := []string{folder.Console("board"), folder.Console("my/own/board/log")}
	g.Expect(errors.Join(
		os.WriteFile(usersFiles[0], []byte("=== tls/a\n"), 0o644),
		os.WriteFile(usersFiles[1], []byte("U-Boot\n"), 0o644),
		os.WriteFile(folder.Console("bookworm/amd64/i386/glibc"), []byte("=== tls/a\n"), 0o644),
		os.WriteFile(folder.Console(someTarget), nil, 0o644),
	)).To(Succeed())

	acquire(t, string(folder))
	g.Expect(os.ReadDir(string(folder))).To(HaveLen(1))
	g.Expect(os.ReadDir(filepath.Dir(usersFiles[0]))).To(HaveLen(2))
	g.Expect(usersFiles).To(HaveEach(BeARegularFile()))
}

func TestAUsersFileIsNotReplaced(t *testing.T) {
	for name, text := range map[string]string{
		"results.json": `{"format": 1, "results": []}`,
		"junit.xml":    `<?xml version="1.0"?><testsuites name="pytest"/>`,
		"console/trixie-arm64-arm64-musl.console.log": "U-Boot",
	} {
		g, folder := NewWithT(t), acquire(t, t.TempDir())
		g.Expect(folder.WriteReport(passingReport)).To(Succeed())
		g.Expect(os.WriteFile(filepath.Join(string(folder), name), []byte(text), 0o644)).To(Succeed())

		_, _, err := report.AcquireFolder(string(folder), somePlan)
		g.Expect(err).To(MatchError(MatchRegexp("abilab did not write .*" + name)))
		g.Expect(os.ReadFile(filepath.Join(string(folder), name))).To(BeEquivalentTo(text))
		g.Expect(os.ReadDir(string(folder))).To(HaveLen(3), "no file is removed from a refused folder")
	}
}

func TestASecondRunInOneFolderIsRefused(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	_, release, err := report.AcquireFolder(dir, somePlan)
	g.Expect(err).NotTo(HaveOccurred())

	_, _, err = report.AcquireFolder(dir, somePlan)
	g.Expect(err).To(MatchError(ContainSubstring("another run is writing")))

	release()
	acquire(t, dir)
}

func TestTheDefaultFolderLeavesACheckoutClean(t *testing.T) {
	g := NewWithT(t)
	t.Chdir(t.TempDir())
	g.Expect(exec.Command("git", "init", "-q").Run()).To(Succeed())

	g.Expect(acquire(t, report.DefaultFolder).WriteReport(passingReport)).To(Succeed())
	g.Expect(exec.Command("git", "status", "--porcelain").Output()).To(BeEmpty())
}

func TestOutputPathThroughASymlink(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(errors.Join(os.MkdirAll(dir+"/disk/build", 0o755), os.Symlink("disk/build", dir+"/link"))).To(Succeed())

	g.Expect(acquire(t, dir+"/link/../out").WriteReport(passingReport)).To(Succeed())
	g.Expect(dir + "/disk/out/results.json").To(BeARegularFile())
	g.Expect(report.Read(dir + "/link/../out")).To(HaveField("Results", HaveLen(1)))
}
