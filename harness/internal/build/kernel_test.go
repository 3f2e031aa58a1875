package build

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/target"
)

// writeWithAge writes files below dir, and sets their mtimes to age before now.
func writeWithAge(t *testing.T, dir string, age time.Duration, files map[string]string) {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(dir, name)
		NewWithT(t).Expect(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644),
			os.Chtimes(path, time.Time{}, time.Now().Add(-age)))).To(Succeed())
	}
}

// builtTree creates a fake kernel tree that was built in place. Its sources are three hours old, and its build outputs
// are two hours old.
func builtTree(t *testing.T) (string, *kernel.Kernel) {
	t.Helper()
	dir := t.TempDir()
	cmd := func(name, flags string) string {
		return "savedcmd_" + name + ".o := gcc -D__KERNEL__ " + flags + " -DKBUILD_MODFILE='\"" + name + "\"' -c\n\n" +
			"source_" + name + ".o := " + name + ".c\n\ndeps_" + name + ".o := \\\n" +
			"    $(wildcard include/config/SMP) \\\n  include/a.h \\\n\n"
	}

	writeWithAge(t, dir, 3*time.Hour, map[string]string{
		".config": "", "Makefile": "", "init/Makefile": "", "init/Kconfig": "", "init/main.c": "", "include/a.h": "",
		"include/config/SMP": "", "include/config/auto.conf.cmd": "deps_config := \\\n\tinit/Kconfig \\\n",
		"drivers/loop.c": "", "drivers/gone.c": "", "drivers/off.c": "",
	})

	writeWithAge(t, dir, 2*time.Hour, map[string]string{
		"init/.main.o.cmd": cmd("init/main", ""), "init/.built-in.a.cmd": "", "Image": "",
		"drivers/.loop.o.cmd": cmd("drivers/loop", "-DMODULE"), "drivers/.gone.o.cmd": cmd("drivers/gone", "-DMODULE"),
		"drivers/loop.ko": "", "modules.order": "drivers/loop.o\n", "Module.symvers": "",
		"arch/arm64/kernel/vdso/.note.o.cmd": "",
	})
	return dir, &kernel.Kernel{Arch: target.ArchARM64, Image: dir + "/Image"}
}

func TestKernelIsStaleOnlyIfOneOfItsInputsWasEdited(t *testing.T) {
	for edited, stale := range map[string]bool{
		"init/main.c": true, "include/a.h": true, "include/config/SMP": true, "drivers/loop.c": true,
		".config": true, "Makefile": true, "init/Makefile": true, "init/Kconfig": true,
		"README": false, "drivers/off.c": false, "drivers/gone.c": false,
	} {
		g := NewWithT(t)
		dir, k := builtTree(t)
		g.Expect(FindNewerInput(k, dir, dir)).To(BeEmpty())

		writeWithAge(t, dir, time.Hour, map[string]string{edited: "edited"})
		g.Expect(FindNewerInput(k, dir, dir)).To(Equal(map[bool]string{true: dir + "/" + edited}[stale]), edited)
	}
}

func TestRebuiltModuleNeedsNoNewImage(t *testing.T) {
	dir, k := builtTree(t)
	writeWithAge(t, dir, time.Hour, map[string]string{"drivers/loop.c": "edited"})
	writeWithAge(t, dir, 0, map[string]string{"drivers/loop.ko": "", "include/config/.tmp_kernel.release": ""})
	NewWithT(t).Expect(FindNewerInput(k, dir, dir)).To(BeEmpty())
}

func TestKernelIsStaleAfterMakefileEditUntilMakeFinishes(t *testing.T) {
	for _, edited := range []string{
		".config", "Makefile", "init/Makefile", "init/Kbuild", "drivers/Makefile", "arch/arm64/kernel/vdso/Makefile",
		"lib/vdso/Makefile", "scripts/link-vmlinux.sh", "scripts/Kbuild.include", "arch/arm64/Makefile.postlink",
	} {
		t.Run(edited, func(t *testing.T) {
			g := NewWithT(t)
			dir, k := builtTree(t)
			writeWithAge(t, dir, time.Hour, map[string]string{edited: "CFLAGS_main.o := -DNEW"})

			writeWithAge(t, dir, 0, map[string]string{"include/config/.tmp_kernel.release": ""})
			g.Expect(FindNewerInput(k, dir, dir)).To(Equal(dir+"/"+edited),
				"still stale after make prepare or a failed make")

			writeWithAge(t, dir, 0, map[string]string{"Image": ""})
			g.Expect(FindNewerInput(k, dir, dir)).To(Equal(dir+"/"+edited), "still stale until the modules are built")

			// A new Image and Module.symvers are enough: make writes only these if the user deletes them and nothing
			// else is out of date.
			writeWithAge(t, dir, 0, map[string]string{"Image": "", "Module.symvers": ""})
			g.Expect(FindNewerInput(k, dir, dir)).To(BeEmpty())
		})
	}
}

func TestNewerThanDetectsEditThatKeepsOldMtime(t *testing.T) {
	g, old := NewWithT(t), stamp{Modified: 1, Changed: int64(time.Hour)}
	g.Expect(old.newerThan(stamp{Modified: 2, Changed: 2})).To(BeTrue())
	g.Expect(old.newerThan(stamp{Modified: 2, Changed: int64(time.Minute)})).To(BeFalse(),
		"ctimes are ignored if the build output was copied after it was built")
}

func TestKCFLAGSAreDistinguishedFromMakefileChanges(t *testing.T) {
	const defaultArgs = "-Os -Wall -Wno-main -fno-data-sections"
	for userArgs, want := range map[string]string{
		defaultArgs: "",
		"-Os -Wall -Wno-main -O2 -DBUG -fno-data-sections":     "-O2 -DBUG",
		"-Os -fdropped -Wall -Wno-main -fno-data-sections":     "",
		"-Os -fdropped -Wall -Wno-main -Os -fno-data-sections": "-Os",
	} {
		got := appendedFlags(strings.Fields(userArgs), strings.Fields(defaultArgs))
		NewWithT(t).Expect(strings.Join(got, " ")).To(Equal(want), userArgs)
	}
}

func TestCopyOfATreeHasNoLinkToTheOriginal(t *testing.T) {
	g, tree, dirOutsideTree, w := NewWithT(t), t.TempDir(), t.TempDir(), Workspace{Dir: t.TempDir()}
	writeWithAge(t, tree, time.Hour,
		map[string]string{".config": "A", "init/main.c": "", "old.c": "", ".git/index": ""})
	writeWithAge(t, dirOutsideTree, time.Hour, map[string]string{"driver.c": "one"})
	g.Expect(errors.Join(os.Symlink(dirOutsideTree, tree+"/linked"),
		os.Symlink(tree+"/init", tree+"/absolute"))).To(Succeed())

	g.Expect(w.copyTree(tree, changes{cleanBuild: true})).To(Succeed())
	g.Expect(filepath.EvalSymlinks(w.objPath() + "/linked/driver.c")).To(HavePrefix(w.objPath()))
	g.Expect(filepath.EvalSymlinks(w.objPath() + "/absolute")).To(Equal(w.objPath() + "/init"))
	g.Expect(stampOf(w.objPath(), "old.c").Modified).To(Equal(stampOf(tree, "old.c").Modified))
	g.Expect(w.objPath() + "/.git").NotTo(BeAnExistingFile())

	writeWithAge(t, dirOutsideTree, 0, map[string]string{"driver.c": "two"})
	g.Expect(os.Remove(tree + "/old.c")).To(Succeed())
	g.Expect(w.copyTree(tree, changes{edited: []string{dirOutsideTree + "/driver.c"},
		addedOrRemoved: []string{tree + "/old.c"}})).To(Succeed())
	g.Expect(textfile.ReadOrEmpty(w.objPath() + "/linked/driver.c")).To(Equal("two"))
	g.Expect(w.objPath() + "/old.c").NotTo(BeAnExistingFile())
}

func TestUndefinedKconfigOptionIsAnError(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	writeWithAge(t, dir, 0, map[string]string{"Kconfig": "menuconfig NET\n",
		"lib/Kconfig.debug": "if NET\n\tconfig KASAN\r\n"})
	g.Expect(checkOptionsDefined(dir, []string{"CONFIG_NET=n", "CONFIG_KASAN=n"})).To(Succeed())

	_, err := Workspace{}.Kernel(t.Context(), dir, target.ArchARM64,
		[]string{"CONFIG_NET=n", "CONFIG_KASA=n", `CONFIG_NAME=""`})
	g.Expect(err).To(MatchError(HaveSuffix("has CONFIG_KASA, CONFIG_NAME")))
}

func TestPathsInFlagsAreMadeAbsolute(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	writeWithAge(t, dir, 0, map[string]string{"inc/a.h": "", "bin/cc": ""})
	t.Chdir(dir)
	t.Setenv("CFLAGS", "-Iinc -include inc/a.h -include stdio.h -DX=inc")
	t.Setenv("CC", "ccache bin/cc -Bbin")

	flags := FlagsFromEnvironment("CFLAGS", "UNSET")
	g.Expect(flags).To(ConsistOf("CFLAGS=-I" + dir + "/inc -include " + dir + "/inc/a.h -include stdio.h -DX=inc"))
	g.Expect(flags.Paths()).To(ConsistOf(dir+"/inc", dir+"/inc/a.h"))
	g.Expect(CommandFromEnvironment("CC")).To(Equal("ccache " + dir + "/bin/cc -B" + dir + "/bin"))
}

func FuzzDependencies(f *testing.F) {
	f.Add("source_a.o := a.c\ndeps_a.o := \\\n    $(wildcard include/config/A) \\\n  a.h \\\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, file := range dependencies(text) {
			if file == "" || strings.Contains(file, "\n") || !strings.Contains(text, file) {
				t.Errorf("%q gave %q", text, file)
			}
		}
	})
}

func TestFindNewerInputDetectsChangesThatFixdepMisses(t *testing.T) {
	const table = "arch/arm64/tools/syscall_32.tbl"

	for changedFile, change := range map[string]func(dir string){
		table: func(dir string) { writeWithAge(t, dir, time.Hour, map[string]string{table: "edited"}) },
		"init/main.c": func(dir string) { // edited while make was running
			writeWithAge(t, dir, 140*time.Minute, map[string]string{"init/main.c": "edited"})
		},
		"include/a.h": func(dir string) { NewWithT(t).Expect(os.Remove(dir + "/include/a.h")).To(Succeed()) },
	} {
		dir, k := builtTree(t)
		writeWithAge(t, dir, 3*time.Hour, map[string]string{table: ""})
		writeWithAge(t, dir, 150*time.Minute, map[string]string{
			"init/main.o": "", "vmlinux.a": "!<thin>\n//\ninit/main.o/\n", "include/generated/table.h": "",
			"include/generated/.table.h.cmd": "savedcmd_include/generated/table.h := sh ./gen.sh " + table + "\n",
		})

		NewWithT(t).Expect(FindNewerInput(k, dir, dir)).To(BeEmpty())

		change(dir)
		writeWithAge(t, dir, -time.Second, map[string]string{"include/config/.tmp_kernel.release": ""}) // a failed make
		if got, err := FindNewerInput(k, dir, dir); got != dir+"/"+changedFile {
			t.Errorf("%s: got %q, %v", changedFile, got, err)
		}
	}
}
