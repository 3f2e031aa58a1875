package lab

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/kernel"
	"github.com/abilab-dev/abilab/harness/progress"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/harness/toolbox"
)

// fakeTools puts scripts first on PATH, and returns a function that adds a line to one of them.
func fakeTools(t *testing.T, scripts map[string]string) (patch func(name string)) {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("PATH", dir+"/bin:"+os.Getenv("PATH"))
	t.Setenv("HOME", dir)

	patch = func(name string) {
		path := filepath.Join(dir, name)
		scripts[name] += "\n"
		NewWithT(t).Expect(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755),
			os.WriteFile(path, []byte("#!/bin/sh\n"+scripts[name]), 0o755), os.Chtimes(path, time.Time{}, time.Unix(1, 0)))).To(Succeed())
	}
	for name := range scripts {
		patch(name)
	}
	return patch
}

func expectKeyFollows(t *testing.T, patch func(string), files []string, keyOf func(*Lab) (string, error)) {
	t.Helper()
	g, cacheDir := NewWithT(t), t.TempDir()
	key := func() string {
		l, err := Open(t.Context(), Options{CacheDir: cacheDir, Runner: toolbox.Host}, progress.Writer(io.Discard))
		g.Expect(err).NotTo(HaveOccurred())
		key, err := keyOf(l)
		g.Expect(errors.Join(err, l.Close())).To(Succeed())
		return key
	}

	last := key()
	g.Expect(key()).To(Equal(last), "nothing changed")
	for _, name := range files {
		patch(name)
		before := last
		last = key()
		g.Expect(last).NotTo(Equal(before), name)
	}
}

func TestPatchedHostCompilerHasAnotherKey(t *testing.T) {
	patch := fakeTools(t, map[string]string{
		"bin/my-gcc":     `echo "$@" >> "$(dirname "$0")/log"; exec "$(dirname "$0")/../libexec/driver" "$@"`,
		"libexec/driver": `echo gcc 14; echo "Reading specs from $HOME/lib/specs"; echo " $HOME/lib/cc1 -quiet"`,
		"lib/specs":      "", "lib/cc1": "", "bin/my-as": "", "bin/my-ld": `exec real-ld "$@"`, "bin/real-ld": "",
	})
	files := []string{"bin/my-gcc", "libexec/driver", "lib/specs", "lib/cc1", "bin/my-as", "bin/my-ld", "bin/real-ld"}
	expectKeyFollows(t, patch, files, func(l *Lab) (string, error) {
		compiler, err := l.describeHostCompiler(t.Context(), "my-gcc", "my-")
		return compiler.Key, err
	})
}

func TestPatchedHostQEMUHasAnotherKey(t *testing.T) {
	patch := fakeTools(t, map[string]string{"bin/qemu-system-arm": `echo QEMU 10; echo "$HOME/share"`, "share/bios.bin": ""})
	expectKeyFollows(t, patch, []string{"bin/qemu-system-arm", "share/bios.bin"}, func(l *Lab) (string, error) {
		emulator, err := l.emulator(t.Context(), target.ArchARMv7, nil)
		return emulator.Key, err
	})
}

func TestKbuildTools(t *testing.T) {
	fakeTools(t, map[string]string{"bin/my-ld": ""})
	const cross, text = "aarch64-linux-gnu-", kernel.CompilerOption + "="
	for _, c := range []struct {
		own    Own
		config kernel.Config
		want   [3]string // CC, CROSS_COMPILE and LLVM
	}{
		{Own{}, "", [3]string{cross + "gcc", cross, ""}},
		{Own{CrossCompile: "x-"}, "", [3]string{"x-gcc", "x-", ""}},
		{Own{LLVM: "-19"}, "", [3]string{"clang-19", "", "-19"}},
		{Own{CC: "clang"}, "", [3]string{"clang", cross, ""}},
		{Own{CC: "ccache my-gcc-15"}, "", [3]string{"ccache my-gcc-15", "my-", ""}},
		{Own{CC: "/bin/wrapper"}, "", [3]string{"/bin/wrapper", cross, ""}},
		{Own{CC: "other"}, text + "gcc-12 (Debian) 12", [3]string{cross + "gcc-12", cross, ""}},
		{Own{}, text + "my-gcc (Debian) 12", [3]string{"my-gcc", "my-", ""}},
		{Own{}, text + "Debian clang version 14", [3]string{"clang", cross, ""}},
		{Own{}, text + "Debian clang version 14\nCONFIG_LD_IS_LLD=y", [3]string{"clang", "", "1"}},
	} {
		l := Lab{host: target.ArchAMD64, options: Options{Own: c.own}}
		cc, prefix, llvm := l.kbuildTools(target.ArchARM64, c.config, "")
		NewWithT(t).Expect([3]string{cc, prefix, llvm}).To(Equal(c.want))
	}
}
