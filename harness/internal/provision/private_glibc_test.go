package provision

import (
	"io/fs"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
)

func TestDebiansGlibcIsKeptOutOfThePathsOfTheUsersGlibc(t *testing.T) {
	g := NewWithT(t)
	const dir = "/usr/lib/aarch64-linux-gnu"
	own := target.Target{Arch: target.ArchARM64, ABI: target.ARM64, OwnLibc: true}

	paths := func(files []packageFile) (paths []string) {
		for _, file := range files {
			paths = append(paths, file.path)
		}
		return paths
	}

	likeDebian := newPrivateGlibc(own, sysroot.Libc{GuestDir: dir})
	g.Expect(paths(likeDebian.glibcFiles("/root", []packageFile{
		{path: "/usr/lib/ld-linux-aarch64.so.1"}, {path: dir + "/ld-linux-aarch64.so.1"}, {path: dir + "/libm.so.6"},
		{path: dir + "/gconv", mode: fs.ModeDir}, {path: dir + "/gconv/UTF-16.so"},
	}))).To(ConsistOf(privateLoader, "/usr/lib/aarch64-stock-gnu/libm.so.6"))

	likeUpstream := newPrivateGlibc(own, sysroot.Libc{GuestDir: "/usr/lib64"})
	g.Expect(paths(likeUpstream.packageFiles([]packageFile{{path: dir + "/libz.so.1"}}))).
		To(ConsistOf(dir+"/libz.so.1", "/usr/lib64/libz.so.1"))

	g.Expect(likeUpstream.setSearchPath([]byte("/lib/\x00/usr/lib/\x00"))).NotTo(Succeed())
}

func TestThePrivateLoadersPathFitsInEveryInterpreter(t *testing.T) {
	for _, abi := range target.AllABIs {
		NewWithT(t).Expect(len(abi.Info().GlibcLoader)).To(BeNumerically(">=", len(privateLoader)), abi)
	}
}
