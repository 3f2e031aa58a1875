package known_test

import (
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/known"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

const sample = `format = 1

[[deviation]]
check = "compat/a"
component = "kernel"
from = "5.10"
before = "6.12"
arches = ["arm64"]
abis = ["armv7"]
facts = { errno = "ENOTTY", "second.count" = 0 }
reason = "no handler"
source = "fs/a.c"
`

func read(t *testing.T, text string) (known.List, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	NewWithT(t).Expect(os.WriteFile("mine.toml", []byte(text), 0o644)).To(Succeed())
	return known.ReadFile("mine.toml", []string{"compat/a"})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	g := NewWithT(t)
	clean, err := read(t, sample)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(clean).To(HaveExactElements(HaveField("Facts", report.Facts{"errno": report.Text("ENOTTY"), "second.count": report.Int(0)})))
	for _, text := range []string{
		strings.ReplaceAll(sample, "\n", "\r\n"),
		"\xef\xbb\xbf" + sample,
		"\xff\xfe" + strings.Join(strings.Split(sample, ""), "\x00") + "\x00",
		strings.NewReplacer("check", "Check", "kernel", "Kernel", "compat/a", "Compat/A ", "arm64", "AArch64", "armv7", "ARMHF").Replace(sample),
		strings.TrimPrefix(sample, "format = 1"),
	} {
		g.Expect(read(t, text)).To(Equal(clean))
	}
}

func TestBadFilesNameTheCause(t *testing.T) {
	for _, c := range []struct{ old, new, cause string }{
		{"compat/a", "compat/b", `deviation 1: there is no check "compat/b"`},
		{"reason", "raeson", "unknown key deviation.raeson"},
		{`"kernel"`, `"linux"`, "must be kernel, glibc or musl"},
		{`"5.10"`, "5.10", "line 6"},
		{`"5.10"`, `"6.12"`, "no version is from 6.12 and before 6.12"},
		{"armv7", "mips", `unknown ABI "mips"`},
		{`"second.count"`, "second.count", "needs quotes"},
		{"facts", "# facts", "it needs facts"},
		{"source", "# source", "a reason and a source"},
		{"format = 1", "format = 2", "reads format 1"},
		{"format = 1", strings.Repeat("#\n", 1<<20), "1 MiB at most"},
	} {
		_, err := read(t, strings.Replace(sample, c.old, c.new, 1))
		NewWithT(t).Expect(err).To(MatchError(And(HavePrefix("mine.toml: "), ContainSubstring(c.cause))))
	}
}

func TestDeviationsMatchWhatRan(t *testing.T) {
	g := NewWithT(t)
	list, err := read(t, sample+strings.NewReplacer("format = 1", "", `"kernel"`, `"musl"`, "5.10", "1.2", "6.12", "1.2.3").Replace(sample))
	g.Expect(err).NotTo(HaveOccurred())
	for system, want := range map[known.System]int{
		{target.ArchARM64, target.ARMv7, "6.1.176-1", target.Glibc, "1.2.2"}: 1,
		{target.ArchARM64, target.ARMv7, "5.10.0", target.Musl, "1.2.2-1"}:   2,
		{target.ArchARM64, target.ARMv7, "5.9.1", target.Musl, "1.2.3-1"}:    0,
		{target.ArchARM64, target.ARMv7, "6.12.1-1", target.Glibc, "2.41"}:   0,
		{target.ArchARM64, target.ARM64, "6.1.176-1", target.Musl, "1.2.2"}:  0,
		{target.ArchARMv7, target.ARMv7, "6.1.176-1", target.Musl, "1.2.2"}:  0,
	} {
		g.Expect(list.For("compat/a", system)).To(HaveLen(want), "%+v", system)
		g.Expect(list.For("compat/b", system)).To(BeEmpty())
	}
}
