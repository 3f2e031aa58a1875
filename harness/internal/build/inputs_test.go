package build

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// fakeBuild creates a source tree of empty files, and a workspace with the given objects.
func fakeBuild(t *testing.T, sourceFiles []string, objects map[string]string) (w Workspace, source string) {
	t.Helper()
	w, source = Workspace{Dir: t.TempDir(), Progress: progress.Writer(io.Discard)}, t.TempDir()
	for _, name := range sourceFiles {
		writeWithAge(t, source, 0, map[string]string{name: ""})
	}
	writeWithAge(t, w.objPath(), 0, objects)
	return w, source
}

func sortedInputs(inputs Inputs, err error) ([]string, error) {
	return slices.Sorted(maps.Keys(inputs)), err
}

// addFile creates an empty file in the source tree, and returns that change.
func addFile(t *testing.T, source, name string) changes {
	t.Helper()
	writeWithAge(t, source, 0, map[string]string{name: ""})
	return changes{addedOrRemoved: []string{filepath.Join(source, name)}}
}

func TestKernelInputsAndNewHeadersThatShadowThem(t *testing.T) {
	g, top := NewWithT(t), toolbox.FirstMountPoint()+"/"
	cmdFileFor := func(name string) string {
		return "savedcmd_x := gcc -D__KERNEL__\nsource_x := " + top + name + "\ndeps_x := \\\n  " + top +
			"include/uapi/linux/a.h \\\n    $(wildcard include/config/A) \\\n"
	}

	want := []string{"arch/arm64/kernel/vdso/a.c", "drivers/m.c", "fs/a.c", "include/uapi/linux/a.h", "syscall.tbl"}
	w, source := fakeBuild(t, append([]string{"fs/old.c", "scripts/tool.c", "lib/gen.c"}, want...), map[string]string{
		"vmlinux.a": "!<thin>\nfs/a.o/\n", "modules.order": "drivers/m.o\n", "drivers/m.mod": "drivers/m.o\n",
		"fs/.a.o.cmd": cmdFileFor("fs/a.c"), "fs/.old.o.cmd": cmdFileFor("fs/old.c"),
		"drivers/.m.o.cmd": cmdFileFor("drivers/m.c"), "scripts/.tool.o.cmd": cmdFileFor("scripts/tool.c"),
		"arch/arm64/kernel/vdso/.a.o.cmd": cmdFileFor("arch/arm64/kernel/vdso/a.c"),
		"lib/.gen.cmd":                    "savedcmd_x := gcc\nsource_x := " + top + "lib/gen.c\n",
		"include/.unistd.h.cmd":           "savedcmd_x := sh " + top + "syscall.tbl\n",
	})
	g.Expect(sortedInputs(w.KernelInputs(source))).To(Equal(want))

	for name, shadowsHeader := range map[string]bool{
		"include/linux/a.h": true, "include/linux/b.h": false, "arch/x86/include/linux/a.h": false, "fs/b.c": false,
	} {
		g.Expect(w.kbuildWouldMiss(source, target.ArchARM64, addFile(t, source, name))).To(Equal(shadowsHeader), name)
	}
}

func TestGlibcInputsAndOverrides(t *testing.T) {
	g := NewWithT(t)
	want := []string{"elf/dl-tls.c", "include/errno.h", "string/strlen.c", "sysdeps/generic/dl-tls.h"}
	w, source := fakeBuild(t, append([]string{
		"elf/Makefile", "string/Makefile", "elf/tst-a.c", "sysdeps/aarch64/Implies", "sysdeps/riscv/Implies",
	}, want...), map[string]string{
		"config.make":         "config-sysdirs = sysdeps/aarch64 sysdeps/generic\n",
		"elf/dl-tls.os.d":     "$(common-objpfx)elf/dl-tls.os: \\\n dl-tls.c $(..)sysdeps/generic/dl-tls.h\n",
		"string/strlen.os.dt": "/objects/string/strlen.os: strlen.c ../include/errno.h\n../include/errno.h:\n",
		"io/chdir.os":         "", "abilab-destdir/usr/include/bits/installed.h": "",
	})
	g.Expect(sortedInputs(w.LibcInputs(target.Glibc, source))).To(Equal(want))

	for name, needsCleanBuild := range map[string]bool{
		"sysdeps/aarch64/strlen.S": true, "sysdeps/aarch64/chdir.c": true, "elf/dl-tls.h": true,
		"sysdeps/aarch64/bits/installed.h": true, "sysdeps/aarch64/fpu/new.c": true, "sysdeps/aarch64/Makefile": true,
		"sysdeps/riscv/strlen.S": false, "sysdeps/riscv/Makefile": false, "sysdeps/generic/new.h": false,
		"elf/tst-b.c": false,
	} {
		g.Expect(w.libcMakeWouldMiss(target.Glibc, source, addFile(t, source, name))).To(Equal(needsCleanBuild), name)
	}
}

func TestMuslInputsAndOverrides(t *testing.T) {
	g := NewWithT(t)
	want := []string{"dynamic.list", "src/string/strlen.c", "src/thread/aarch64/clone.s"}
	w, source := fakeBuild(t, append([]string{"src/thread/clone.c"}, want...), map[string]string{
		"config.mak": "ARCH = aarch64\n", "obj/src/thread/aarch64/clone.lo": "", "obj/src/string/strlen.lo": "",
		"obj/src/string/strlen.lo.d": "obj/src/string/strlen.lo: src/string/strlen.c obj/include/bits/alltypes.h\n",
	})
	g.Expect(sortedInputs(w.LibcInputs(target.Musl, source))).To(Equal(want))

	for name, needsCleanBuild := range map[string]bool{
		"src/string/aarch64/strlen.S": true, "src/string/riscv64/strlen.S": false, "src/string/new.c": false,
	} {
		g.Expect(w.libcMakeWouldMiss(target.Musl, source, addFile(t, source, name))).To(Equal(needsCleanBuild), name)
	}

	removed := source + "/src/string/strlen.c"
	g.Expect(os.Remove(removed)).To(Succeed())
	g.Expect(w.libcMakeWouldMiss(target.Musl, source, changes{addedOrRemoved: []string{removed}})).To(BeTrue())
}

func TestGlibcIsConfiguredLikeTheUsersBuild(t *testing.T) {
	g, buildDir := NewWithT(t), t.TempDir()
	w, source := fakeBuild(t, nil, nil)
	w.Compiler.StartShell = hostShell(t)
	writeWithAge(t, buildDir, 0, map[string]string{"config.status": `echo "'--prefix=/usr' 'CC=gcc -m32'"`})
	writeWithAge(t, source, 0, map[string]string{
		"configure": `printf '%s\n' "$@" >../arguments`,
		"Makefile":  "all install:\n",
	})

	input := sysroot.Input{Path: buildDir, Source: source, Settings: "CFLAGS = -O3\n"}
	g.Expect(w.GlibcWithUserConfig(t.Context(), input)).To(Equal(w.destDir()))
	g.Expect(os.ReadFile(w.Dir + "/arguments")).
		To(BeEquivalentTo("--prefix=/usr\nCC=gcc -m32\nCFLAGS=-g1 -gstatement-frontiers -O3\n"))
}

func hostShell(t *testing.T) toolbox.Opener {
	t.Helper()
	g := NewWithT(t)
	c, err := cache.Open(t.Context(), t.TempDir())
	g.Expect(err).NotTo(HaveOccurred())
	shell, err := toolbox.Open(t.Context(), toolbox.Host, toolbox.Toolbox{}, c)
	g.Expect(err).NotTo(HaveOccurred())

	t.Cleanup(func() { g.Expect(errors.Join(shell.Close(), c.Close())).To(Succeed()) })
	return func(context.Context) (*toolbox.Shell, error) { return shell, nil }
}
