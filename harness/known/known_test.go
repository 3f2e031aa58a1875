package known_test

import (
	"fmt"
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

const sampleRange = "from = \"5.10\"\nbefore = \"6.12\""

func readDeviations(t *testing.T, text string) (known.List, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	NewWithT(t).Expect(os.WriteFile("mine.toml", []byte(text), 0o644)).To(Succeed())
	return known.ReadFile("mine.toml", []string{"compat/a"})
}

func TestLineEndingsEncodingAndCaseAreIgnored(t *testing.T) {
	g := NewWithT(t)
	expected, err := readDeviations(t, sample)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(expected).To(HaveExactElements(HaveField("Facts",
		report.Facts{"errno": report.Text("ENOTTY"), "second.count": report.Int(0)})))

	for _, text := range []string{
		strings.ReplaceAll(sample, "\n", "\r\n"),
		"\xef\xbb\xbf" + sample,
		"\xff\xfe" + strings.Join(strings.Split(sample, ""), "\x00") + "\x00",
		strings.NewReplacer("check", "Check", "kernel", "Kernel", "compat/a", "Compat/A ", "arm64", "AArch64", "armv7",
			"ARMHF").Replace(sample),
		strings.TrimPrefix(sample, "format = 1"),
	} {
		g.Expect(readDeviations(t, text)).To(Equal(expected))
	}
}

func TestErrorsGiveTheLineAndTheCause(t *testing.T) {
	for _, c := range []struct{ old, new, lineAndError string }{
		{"compat/a", "compat/b", `4: there is no check "compat/b"`},
		{"reason", "raeson", "11: unknown key deviation.raeson"},
		{`"kernel"`, `"linux"`, `5: the component is "linux"`},
		{`"5.10"`, "5.10", "6: deviation.from: a version is text"},
		{`"5.10"`, `"6.12"`, "7: the range from 6.12 and before 6.12 is empty"},
		{"armv7", "mips", `9: deviation.abis: unknown ABI "mips"`},
		{`"second.count"`, "second.count", "10: deviation.facts.second: a fact is"},
		{"facts", "# facts", "3: the deviation needs facts"},
		{"source", "# source", "3: the deviation needs a reason and a source"},
		{`check = "compat/a"`, "", "3: the deviation needs a check"},
		{`"no handler"`, `"no handler`, "11: "},
		{`["arm64"]`, `"arm64"`, "8: deviation.arches: incompatible types"},
		{"check =", "checks = ['compat/a']\ncheck =", "4: use either check or checks"},
		{`check = "compat/a"`, "checks = [\n'compat/a',\n'compat/b',\n'compat/a']", "6: there is no check"},
		{"reason", "versions = [{from = '7.0'}]\nreason", "11: versions needs at least one range, and cannot be used"},
		{sampleRange, "versions = []", "6: versions needs at least one range"},
		{sampleRange, "versions = [\n{before = '5.4.9'},\n{before = '6.1.9'},\n{from = '7.0'},\n]",
			"8: this range overlaps"},
		{sampleRange, "versions = [\n{before = 5.4},\n{before = '6.1.9'},\n]",
			"7: deviation.versions.before: a version is"},
		{sampleRange, "versions = [\n{from = '6.1'},\n{},\n]", "8: a range needs"},
		{sampleRange, "versions = [\n{form = '6.1'},\n]", "7: unknown key deviation.versions.form"},
		{"reason", "dies = [{status = 'SIGSEGV'}]\nreason", "11: probe must name"},
		{"reason", "dies = [{probe = 'a.c', status = 'exit 0'}]\nreason", "11: status must be"},
		{"reason", "dies = [{probe = 'a.c', status = 'SIGSEV'}]\nreason", "11: status must be"},
		{`"fs/a.c"`, `"""` + "\n[[deviation]]\n" + `"""` + "\n[[deviation.case]]\n[[deviation.case]]\ncheck = 'no'",
			"17: there is no check"},
		{"format = 1", "format = 2", "1: it has format 2"},
		{"format = 1", strings.Repeat("#\n", 1<<20), " the file may be 1 MiB at most"},
	} {
		// The good entry after the bad one has the same keys, and the error must not point to it.
		_, err := readDeviations(t, strings.Replace(sample, c.old, c.new, 1)+strings.TrimPrefix(sample, "format = 1"))
		if err == nil || !strings.HasPrefix(err.Error(), "mine.toml:"+c.lineAndError) {
			t.Errorf("%.60q gives %v, want mine.toml:%s", c.new, err, c.lineAndError)
		}
	}
}

func TestDeviationsMatchTheEnvironment(t *testing.T) {
	g := NewWithT(t)
	list, err := readDeviations(t, sample+strings.NewReplacer("format = 1", "", `"kernel"`, `"musl"`,
		"5.10", "1.2", "6.12", "1.2.3").Replace(sample))
	g.Expect(err).NotTo(HaveOccurred())

	// The fields are arch, ABI, kernel version, libc, libc version, linker version and clang version.
	for environment, want := range map[known.Environment]int{
		{target.ArchARM64, target.ARMv7, "6.1.176-1", target.Glibc, "1.2.2", "", ""}: 1,
		{target.ArchARM64, target.ARMv7, "5.10.0", target.Musl, "1.2.2-1", "", ""}:   2,
		{target.ArchARM64, target.ARMv7, "5.9.1", target.Musl, "1.2.3-1", "", ""}:    0,
		{target.ArchARM64, target.ARMv7, "6.12.1-1", target.Glibc, "2.41", "", ""}:   0,
		{target.ArchARM64, target.ARM64, "6.1.176-1", target.Musl, "1.2.2", "", ""}:  0,
		{target.ArchARMv7, target.ARMv7, "6.1.176-1", target.Musl, "1.2.2", "", ""}:  0,
	} {
		g.Expect(list.For("compat/a", environment)).To(HaveLen(want), "%+v", environment)
		g.Expect(list.For("compat/b", environment)).To(BeEmpty())
	}
}

func TestVersionsCompareAsUpstreamDoes(t *testing.T) {
	for _, c := range []struct{ bound, earlier, notEarlier string }{
		{"6.13", "6.12.99 6.13.0-rc1 6.13.0-rc7+ 6.13~rc7-1~exp1 6.12.0-05123-g0123abc",
			"6.13.0 6.13.0+ 6.13.0-dirty 6.13-1"},
		{"6.13.0", "6.13.0-rc7-dirty", "6.13 6.13-1~exp1"},
		{"v6.13-rc2", "6.13.0-rc1 6.13.0-rc1-00012-gabc-dirty 6.13.0-0.rc1.fc42.x86_64",
			"6.13.0-rc2 6.13.0-rc10 6.13~rc2-1 6.13.0"},
		{"6.12.2", "6.12.1+ 6.12.0-dirty 6.12.1-99-generic 6.12.0_mine 6.12.2-rc1",
			"6.12.2+ 6.12.2-dirty 6.12.10 6.12.2-rt3"},
		{"2.36-9+deb12u4", "2.36 2.36-9 2.36-9+deb12u3", "2.36-9+deb12u4 2.36-9+deb12u14 2.36.9000 99+unknown"},
	} {
		list, err := readDeviations(t, strings.Replace(sample, sampleRange, fmt.Sprintf("before = %q", c.bound), 1))
		NewWithT(t).Expect(err).NotTo(HaveOccurred())

		for versions, want := range map[string]int{c.earlier: 1, c.notEarlier: 0} {
			for version := range strings.FieldsSeq(versions) {
				got := list.For("compat/a",
					known.Environment{Arch: target.ArchARM64, ABI: target.ARMv7, KernelVersion: version})
				if len(got) != want {
					t.Errorf("%s before %s: got %d deviations, want %d", version, c.bound, len(got), want)
				}
			}
		}
	}
}

func TestCasesInheritTheFieldsOfTheirDeviation(t *testing.T) {
	list, err := known.Parse(`[[deviation]]
		component = "binutils"
		versions = [{ before = "2.30" }, { from = "2.40" }]
		checks = ["a/one", "kernel/boot"]
		abis = ["x32"]
		reason = "r"
		source = "s"
		[[deviation.case]]
		facts = { "WARNING: at a.c" = 1 }
		[[deviation.case]]
		check = "a/two"
		abis = ["i386"]
		dies = [{ probe = "a.c", label = "first", status = "sigsegv", after = "n" },
			{ probe = "b.c", status = "Exit 3" }]
	`, []string{"a/one", "a/two"})

	one := known.Deviation{
		Check: "a/one", Component: known.Binutils, Versions: []known.Range{{Before: "2.30"}, {From: "2.40"}},
		ABIs: []target.ABI{target.X32}, Facts: report.Facts{"WARNING: at a.c": report.Int(1)}, Reason: "r", Source: "s",
	}

	boot, two := one, one
	boot.Check = "kernel/boot"
	two.Check, two.ABIs, two.Facts = "a/two", []target.ABI{target.I386}, nil
	two.Deaths = []known.Death{{"a.c", "first", "SIGSEGV", "n"}, {"b.c", "", "exit 3", ""}}

	g := NewWithT(t)
	g.Expect(list, err).To(Equal(known.List{one, boot, two}))
	for version, want := range map[string]int{"2.29": 1, "2.35.2-2": 0, "2.44-3": 1, "": 1} {
		g.Expect(list.For("a/one", known.Environment{ABI: target.X32, LinkerVersion: version})).To(
			HaveLen(want), version)
	}
}

// The file has every key that abilab's first release accepted, and each way of writing facts.
func TestFileFromTheFirstReleaseStillParses(t *testing.T) {
	list, err := known.ReadFile("testdata/released.toml", []string{"errno/threads-isolated", "tls/a"}, "klibc")
	NewWithT(t).Expect(list, err).To(Equal(known.List{{
		Check: "errno/threads-isolated", Component: "musl", Versions: []known.Range{{"1.2.4", "1.2.6"}},
		Arches: []target.Arch{target.ArchARM64}, ABIs: []target.ABI{target.ARMv7},
		Facts:  report.Facts{"thread_1": report.Text("EBADF"), "changed_by_others": report.Int(2)},
		Reason: "Our port keeps errno in a global.", Source: "arch/arm/pthread_arch.h",
	}, {
		Check: "tls/a", Component: "klibc", Versions: []known.Range{{Before: "2.36-9+deb12u4"}},
		Facts: report.Facts{"status": report.Text("SIGSEGV"), "outer.main": report.Int(-1)}, Reason: "Two lines.",
		Source: "s",
	}, {
		Check: "tls/a", Component: known.Kernel, Facts: report.Facts{"errno": report.Text("ENOTTY")}, Reason: "r",
		Source: "s",
	}}))
}

func TestReadFileResolvesDotDotAfterASymlink(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(os.MkdirAll(dir+"/real/sub", 0o755)).To(Succeed())
	g.Expect(os.Symlink("real/sub", dir+"/link")).To(Succeed())
	g.Expect(os.WriteFile(dir+"/real/mine.toml", []byte(sample), 0o644)).To(Succeed())

	t.Chdir(dir + "/link")
	g.Expect(known.ReadFile("../mine.toml", []string{"compat/a"})).To(HaveLen(1))
}

func TestToolchainDeviationsApplyOnlyToTheirToolchain(t *testing.T) {
	list := known.List{
		{Check: "a/one", Component: known.Binutils}, {Check: "a/one", Component: known.LLD},
		{Check: "a/one", Component: known.Clang, Versions: []known.Range{{Before: "15"}}},
	}

	for clangVersion, want := range map[string]known.List{"": list[:1], "14.0.6": list[1:], "19.1.7": list[1:2]} {
		NewWithT(t).Expect(list.For("a/one", known.Environment{ClangVersion: clangVersion})).To(Equal(want))
	}
}
