package statictls_test

import (
	"archive/zip"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/elfwriter"
	"github.com/abilab-dev/abilab/harness/statictls"
	"github.com/abilab-dev/abilab/harness/target"
)

func (r testRoot) addWheel(name string, files map[string]elfwriter.File) {
	var content strings.Builder
	archive := zip.NewWriter(&content)
	for name, file := range files {
		file.ABI = target.AMD64
		entry, err := archive.Create(name)
		r.Expect(err).NotTo(HaveOccurred())
		r.Expect(entry.Write(file.Bytes())).Error().NotTo(HaveOccurred())
	}

	r.Expect(archive.Close()).To(Succeed())
	r.write(name, content.String())
}

func TestScanOfAWheelCountsASharedDependencyOnce(t *testing.T) {
	r, tempDir := newTestRoot(t, glibc236), t.TempDir()
	t.Setenv("TMPDIR", tempDir)
	files := map[string]elfwriter.File{
		"p.libs/runtime.so": libraryWithTLS(elffile.InitialExec, 1000),
		"p/a.so":            libraryWithTLS(elffile.InitialExec, 400, "runtime.so"),
		"p/b.so":            libraryWithTLS(elffile.InitialExec, 300, "runtime.so"),
	}

	r.addWheel("/p.whl", files)
	r.Expect(r.rootFS().Scan("/p.whl", statictls.Scenario{})).To(HaveField("Together", ConsistOf(And(
		HaveField("Verdict", statictls.Fits), HaveField("FreeBytes", BeEquivalentTo(12))))))

	files["p-1.data/platlib/p/c.so"] = libraryWithTLS(elffile.InitialExec, 13)
	r.addWheel("/p.whl", files)
	ranking, err := r.rootFS().Scan("/p.whl", statictls.Scenario{})
	r.Expect(ranking.Count(statictls.Fits), err).To(Equal(4))
	r.Expect(ranking.Has(statictls.Fails)).To(BeTrue())
	r.Expect(ranking.String()).To(And(ContainSubstring("they need 1713 bytes"),
		ContainSubstring("refused    /p.whl/p/c.so"), Not(ContainSubstring(tempDir))))
	r.Expect(os.ReadDir(tempDir)).To(BeEmpty())
}

func TestScanRejectsABadWheel(t *testing.T) {
	r := newTestRoot(t, glibc236)
	r.addWheel("/escapes.whl", map[string]elfwriter.File{"../a.so": {}})
	r.addWheel("/empty.whl", nil)
	r.write("/text.whl", "text")
	for name, want := range map[string]string{
		"/escapes.whl": "outside the wheel's folder", "/empty.whl": "no shared library", "/text.whl": "nor a wheel",
	} {
		r.Expect(r.rootFS().Scan(name, statictls.Scenario{})).Error().To(MatchError(ContainSubstring(want)))
	}
}
