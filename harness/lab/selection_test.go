package lab_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/lab"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/target"
)

func sourceTree(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	g := NewWithT(t)
	g.Expect(os.Mkdir(filepath.Join(dir, "init"), 0o755)).To(Succeed())
	for _, name := range []string{"Kconfig", "init/main.c"} {
		g.Expect(os.WriteFile(filepath.Join(dir, name), nil, 0o644)).To(Succeed())
	}
	return dir
}

func TestSourceTreeTakesItsArchFromKbuildsVariables(t *testing.T) {
	for _, c := range []struct{ envArch, crossCompile, archFlag, want string }{
		{"arm", "", "", "[trixie/armv7/armv7/musl]"},
		{"", "/opt/bin/aarch64-linux-", "", "[trixie/arm64/arm64/musl trixie/arm64/armv7/musl]"},
		{"", "ccache arm-linux-gnueabihf-", "", "[trixie/armv7/armv7/musl]"},
		{"x86", "", "armv7", "[trixie/armv7/armv7/musl]"},
	} {
		t.Setenv("ARCH", c.envArch)
		t.Setenv("CROSS_COMPILE", c.crossCompile)
		targets, _, err := lab.Selection{Selection: target.Selection{Arch: c.archFlag, Libc: "musl"},
			Kernel: []string{sourceTree(t)}}.Resolve()
		if err != nil || fmt.Sprint(targets) != c.want || !targets[0].OwnKernel {
			t.Errorf("%+v gives %v, %v", c, targets, err)
		}
	}
}

func TestKernelFromAnotherReleaseDoesNotChangeTargetID(t *testing.T) {
	g := NewWithT(t)
	targets, overrides, err := lab.Selection{Kernel: []string{"Bullseye"}}.Resolve()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(overrides.Kernel).To(BeNil())
	g.Expect(targets).To(HaveEach(And(HaveField("String()", HavePrefix("trixie/")),
		HaveField("KernelRelease()", target.Bullseye))))
}

func TestLibcFromExperimentalDoesNotChangeTargetIDOrKernel(t *testing.T) {
	g := NewWithT(t)
	targets, overrides, err := lab.Selection{Selection: target.Selection{Libc: "Experimental"}}.Resolve()
	g.Expect(targets, err).To(HaveEach(And(HaveField("String()", MatchRegexp("^sid/.*/glibc$")),
		HaveField("KernelRelease()", target.Sid), HaveField("LibcRelease()", target.Experimental))))
	g.Expect(overrides.Flags(targets[0])).To(ContainElement("experimental"))

	_, _, err = lab.Selection{Selection: target.Selection{Release: "trixie", Libc: "experimental"}}.Resolve()
	g.Expect(err).To(MatchError(ContainSubstring("leave out --release")))
}

func TestKconfigAcceptsShortFormsAnyCaseAndFiles(t *testing.T) {
	g, file := NewWithT(t), filepath.Join(t.TempDir(), "debug.config")
	g.Expect(os.WriteFile(file, []byte("\xef\xbb\xbf# debugging\r\nCONFIG_KASAN=y # why\r\n\r\n# CONFIG_PPP is not "+
		"set\r\n#CONFIG_PPS  is not set # why\r\n"), 0o644)).To(Succeed())
	_, overrides, err := lab.Selection{Kernel: []string{sourceTree(t)},
		Kconfig: []string{"kasan", "config_tun=M", `LOCALVERSION="-Mine"`, file}}.Resolve()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(overrides.Kconfig).To(Equal([]string{"CONFIG_KASAN=y", "CONFIG_TUN=m", `CONFIG_LOCALVERSION="-Mine"`,
		"CONFIG_KASAN=y", "CONFIG_PPP=n", "CONFIG_PPS=n"}))
}

func TestKconfigFragmentAcceptsUnusualSpacesAndLineEndings(t *testing.T) {
	file := filepath.Join(t.TempDir(), "debug.config")
	for _, text := range []string{
		"# why\r# CONFIG_A is not set\rCONFIG_B=y\r",
		"# why\u2028# CONFIG_A is not set\nCONFIG_B = y",
		"#\u00a0CONFIG_A\u00a0is\u00a0not\u00a0set\nCONFIG_B=y\u00a0#why\n",
		"#\xa0CONFIG_A\xa0is\xa0not\xa0set\nCONFIG_B=y\n",
		"# CONFIG_A is  not\tset\n\ufeffCONFIG_B=y\u200b\n## CONFIG_C is not set\n",
	} {
		g := NewWithT(t)
		g.Expect(os.WriteFile(file, []byte(text), 0o644)).To(Succeed())
		_, overrides, err := lab.Selection{Kernel: []string{sourceTree(t)}, Kconfig: []string{file}}.Resolve()
		g.Expect(overrides.Kconfig, err).To(Equal([]string{"CONFIG_A=n", "CONFIG_B=y"}), "%q", text)
	}
}

func TestDotDotIsResolvedAfterFollowingSymlinks(t *testing.T) {
	g, tree, link := NewWithT(t), sourceTree(t), filepath.Join(t.TempDir(), "link")
	g.Expect(os.Mkdir(tree+"/ldso", 0o755)).To(Succeed())
	for _, name := range []string{"ldso/dynlink.c", "driver.c", "init/other.c", "debug.config"} {
		g.Expect(os.WriteFile(filepath.Join(tree, name), []byte("KASAN"), 0o644)).To(Succeed())
	}

	g.Expect(os.Symlink(tree+"/init", link)).To(Succeed())
	t.Chdir(link)

	_, overrides, err := lab.Selection{Selection: target.Selection{Libc: ".."}, Kernel: []string{".."},
		Kconfig: []string{"../debug.config"}}.Resolve()
	g.Expect(overrides, err).To(And(HaveField("Kernel.Path", tree), HaveField("Libc.Path", tree),
		HaveField("Kconfig", ConsistOf("CONFIG_KASAN=y"))))
	g.Expect(provision.LocateModules([]string{"../driver.c", "other.c"})).
		To(Equal([]provision.UserModule{{Source: tree + "/driver.c"}, {Source: tree + "/init/other.c"}}))
}

func TestConfiguredKernelTreeKeepsItsArch(t *testing.T) {
	g, tree := NewWithT(t), sourceTree(t)
	g.Expect(os.WriteFile(tree+"/.config", []byte("CONFIG_ARM64=y\n"), 0o644)).To(Succeed())
	targets, _, err := lab.Selection{Kernel: []string{tree}}.Resolve()
	g.Expect(targets, err).To(HaveEach(HaveField("Arch", target.ArchARM64)))
}
