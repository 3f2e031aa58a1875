package cc

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
)

// toolchainBesideAnotherLibc changes to a new folder that has the libc under test in ours/, and another in other/.
func toolchainBesideAnotherLibc(t *testing.T) build.Toolchain {
	t.Helper()
	g := NewWithT(t)
	t.Chdir(t.TempDir())

	files := map[string]string{"loop": "@loop", "outer": "-O2 @inner", "inner": "-I/usr/include 'a b.c'", "plain": "-g"}
	for _, name := range strings.Fields("features.h stdio.h libc.so.6 libm.so libz.so") {
		files["ours/"+name], files["other/"+name] = "", ""
	}

	for name, text := range files {
		g.Expect(os.MkdirAll(filepath.Dir(name), 0o755)).To(Succeed())
		g.Expect(os.WriteFile(name, []byte(text), 0o644)).To(Succeed())
	}

	dirs := []string{"ours"}
	libc := sysroot.Libc{Name: target.Glibc, Root: "ours", IncludeDirs: dirs, LinkDirs: dirs}
	return build.Toolchain{ABI: target.ARM64, Libc: libc}
}

func TestNoArgumentSelectsAnotherLibc(t *testing.T) {
	g, toolchain := NewWithT(t), toolchainBesideAnotherLibc(t)

	for _, args := range []string{
		"-Iother", "-isystem other", "-L other", "-Wl,-L,other", "-Bother/", "other/libm.so", "--sysroot=/",
		"-nostdlib -Iother", "-nostdinc -Lother", "@loop",
	} {
		_, err := Args(toolchain, nil, strings.Fields(args))
		g.Expect(err).To(HaveOccurred(), args)
	}

	for args, want := range map[string]string{
		"-Iours --sysroot=ours other/libz.so @plain": "-Iours|--sysroot=ours|other/libz.so|@plain",
		"-nostdinc -Iother -flto -fno-lto":           "-nostdinc|-Iother|-flto|-fno-lto",
		"-o other/libm.so -L /usr/lib/ -lm":          "-o|other/libm.so|-lm",
		"-L/usr/lib @outer":                          "-O2|a b.c",
	} {
		command, err := Args(toolchain, nil, strings.Fields(args))
		g.Expect(strings.Join(command, "|"), err).To(ContainSubstring("-Bours/|" + want + "|-Lours"))
	}
}

func TestNoVariableSelectsAnotherLibc(t *testing.T) {
	g, toolchain := NewWithT(t), toolchainBesideAnotherLibc(t)

	g.Expect(Environment(toolchain, []string{"A=b", "LIBRARY_PATH=/usr/lib::lib", "GCC_EXEC_PREFIX=/x"})).
		To(Equal([]string{"A=b", "LIBRARY_PATH=.:lib"}))

	_, err := Environment(toolchain, []string{"CPATH=include:other"})
	g.Expect(err).To(MatchError(ContainSubstring("CPATH: -I other belongs to another libc")))
}
