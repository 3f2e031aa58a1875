package provision

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
)

func TestDebiansGlibcIsKeptOutOfThePathsOfTheUsersGlibc(t *testing.T) {
	g := NewWithT(t)
	const dir = "/usr/lib/aarch64-linux-gnu"
	withUserGlibc := target.Target{Arch: target.ArchARM64, ABI: target.ARM64, OwnLibc: true}

	filesAt := func(paths ...string) (files []qemu.PackageFile) {
		for _, path := range paths {
			files = append(files, qemu.PackageFile{TreeFile: qemu.TreeFile{Path: path}})
		}
		return files
	}

	likeDebian := newPrivateGlibc(withUserGlibc, sysroot.Libc{GuestDir: dir})
	g.Expect(likeDebian.glibcFiles("/root", filesAt(
		"/usr/lib/ld-linux-aarch64.so.1", dir+"/ld-linux-aarch64.so.1", dir+"/libm.so.6", dir+"/gconv/UTF-16.so",
	))).To(ConsistOf(HaveField("Path", privateLoader), HaveField("Path", "/usr/lib/aarch64-stock-gnu/libm.so.6")))

	likeUpstream := newPrivateGlibc(withUserGlibc, sysroot.Libc{GuestDir: "/usr/lib64"})
	g.Expect(likeUpstream.packageFiles(filesAt(dir + "/libz.so.1"))).
		To(ConsistOf(HaveField("Path", dir+"/libz.so.1"), HaveField("Path", "/usr/lib64/libz.so.1")))

	g.Expect(likeUpstream.setSearchPath([]byte("/lib/\x00/usr/lib/\x00"))).NotTo(Succeed())
}

func TestPrivateLoaderPathIsNoLongerThanAnyGlibcLoaderPath(t *testing.T) {
	for _, abi := range target.AllABIs {
		NewWithT(t).Expect(len(abi.Info().GlibcLoader)).To(BeNumerically(">=", len(privateLoader)), abi)
	}
}
