package lab_test

import (
	"archive/tar"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/target"
)

func tarball(t *testing.T, name, content string) string {
	t.Helper()
	var out strings.Builder
	g, w := NewWithT(t), tar.NewWriter(&out)
	g.Expect(w.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))})).To(Succeed())
	g.Expect(w.Write([]byte(content))).Error().NotTo(HaveOccurred())
	g.Expect(w.Close()).To(Succeed())
	return out.String()
}

// folderOfDebs writes a .deb for each NAME_VERSION_ARCH. Each has the kernel config of amd64 without x32.
func folderOfDebs(t *testing.T, names ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range names {
		fields := strings.Split(name, "_")
		control := fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: %s\nMaintainer: none\nDescription: none\n",
			fields[0], fields[1], fields[2])

		deb := []byte("!<arch>\n")
		for _, member := range [][2]string{
			{"debian-binary", "2.0\n"},
			{"control.tar", tarball(t, "./control", control)},
			{"data.tar", tarball(t, "./boot/config-1", "CONFIG_X86_64=y\nCONFIG_IA32_EMULATION=y\n")},
		} {
			// An ar header: name, mtime, uid, gid, mode and size. The content follows.
			deb = fmt.Appendf(deb, "%-16s%-12d%-6d%-6d%-8d%-10d`\n%s",
				member[0], 0, 0, 0, 644, len(member[1]), member[1])
		}
		NewWithT(t).Expect(os.WriteFile(filepath.Join(dir, name+".deb"), deb, 0o644)).To(Succeed())
	}
	return dir
}

func debNames(paths []string) (names []string) {
	for _, path := range paths {
		names = append(names, strings.TrimSuffix(filepath.Base(path), ".deb"))
	}
	return names
}

func TestKernelFolderGivesOnlyThePackagesOfItsKernel(t *testing.T) {
	for _, c := range []struct{ used, ignored []string }{
		{
			[]string{"linux-image-6.12.1_1_arm64", "linux-headers-6.12.1_1_arm64"},
			[]string{"linux-image-6.12.1-dbg_1_arm64", "linux-libc-dev_1_arm64", "linux-headers-6.1_1_arm64"},
		},
		{
			[]string{
				"linux-binary-unsigned-7.3+deb14-arm64_1_arm64", "linux-base-7.3+deb14-arm64_1_arm64",
				"linux-modules-7.3+deb14-arm64_1_arm64", "linux-headers-7.3+deb14-common_1_all",
				"linux-kbuild-7.3+deb14_1_amd64",
			},
			[]string{"linux-image-arm64_1_arm64", "linux-base_4_all", "make_1_amd64"},
		},
	} {
		g := NewWithT(t)
		folder := folderOfDebs(t, append(c.used, c.ignored...)...)
		targets, overrides, err := lab.Selection{Kernel: []string{folder}}.Resolve()
		g.Expect(targets, err).To(HaveEach(HaveField("Arch", target.ArchARM64)))
		g.Expect(debNames(overrides.Kernel.Packages)).To(ConsistOf(c.used))
	}
}

func TestAmbiguousOrIncompleteFoldersOfDebsAreRefused(t *testing.T) {
	for cause, names := range map[string][]string{
		"several kernels (6.1, 6.2)":      {"linux-image-6.1_1_amd64", "linux-image-6.2_1_amd64"},
		"and linux-image-6.1_2_amd64.deb": {"linux-image-6.1_1_amd64", "linux-image-6.1_2_amd64"},
		"no linux-image":                  {"linux-headers-6.1_1_amd64"},
	} {
		_, _, err := lab.Selection{Kernel: []string{folderOfDebs(t, names...)}}.Resolve()
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(cause)))
	}

	for cause, names := range map[string][]string{
		"needs libc6-dev of the same version": {"libc6_2_amd64", "libc6-dev_1_amd64"},
		"and libc6_1_arm64.deb":               {"libc6_1_amd64", "libc6_1_arm64"},
		"is for riscv64":                      {"musl_1_riscv64", "musl-dev_1_riscv64"},
		"no package named libc6":              {"make_1_amd64"},
	} {
		_, _, err := lab.Selection{Selection: target.Selection{Libc: folderOfDebs(t, names...)}}.Resolve()
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(cause)))
	}
}

func TestLibcIsFoundAmongDebs(t *testing.T) {
	t.Chdir(folderOfDebs(t, "libc6_1_amd64", "libc6-dev_1_amd64", "libc6-dbg_1_amd64", "libc6-i386_1_amd64",
		"libc6-x32_1_amd64", "libc6-dev-x32_1_amd64"))
	for libc, want := range map[string]string{
		".":                 "[trixie/amd64/amd64/glibc] [libc6_1_amd64 libc6-dev_1_amd64]",
		"libc6_1_amd64.deb": "[trixie/amd64/amd64/glibc] [libc6_1_amd64 libc6-dev_1_amd64]",
		"libc6-dev_1_amd64.deb,libc6_1_amd64.deb": "[trixie/amd64/amd64/glibc] [libc6_1_amd64 libc6-dev_1_amd64]",
		"libc6-x32_1_amd64.deb": "[trixie/amd64/x32/glibc] " +
			"[libc6-x32_1_amd64 libc6-dev-x32_1_amd64 libc6-dev_1_amd64]",
	} {
		targets, overrides, err := lab.Selection{Selection: target.Selection{Libc: libc}}.Resolve()
		NewWithT(t).Expect(err).NotTo(HaveOccurred(), libc)
		NewWithT(t).Expect(fmt.Sprint(targets, debNames(overrides.Libc.Packages))).To(Equal(want))
	}
}

func TestX32IsOmittedIfTheKernelLacksItUnlessTheABIFlagNamesIt(t *testing.T) {
	withoutX32, tree := folderOfDebs(t, "linux-image-6.1_1_amd64"), sourceTree(t)
	for _, c := range []struct {
		kernel, llvm, abi string
		wantX32           bool
	}{
		{withoutX32, "", "", false}, {withoutX32, "", "amd64,x32", true},
		{tree, "", "", true}, {tree, "1", "", false}, {tree, "1", "x32", true},
	} {
		t.Setenv("LLVM", c.llvm)
		targets, overrides, err := lab.Selection{
			Selection: target.Selection{Arch: "amd64", ABI: c.abi}, Kernel: []string{c.kernel},
		}.Resolve()
		if err != nil || strings.Contains(fmt.Sprint(targets), "x32") != c.wantX32 || overrides.OmitsX32 == c.wantX32 {
			t.Errorf("%+v gives %v, %v", c, targets, err)
		}
	}
}
