//go:build patches

package patches_test

import (
	"os"
	"runtime"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/hosttools"
	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

func TestLinuxPatches(t *testing.T) {
	const (
		// The compat checks build kernel modules. That also tests the headers that abilab caches for the unpatched
		// kernel.
		args      = "errno/threads-isolated compat/number-* --kernel . --arch arm64 --abi armv7 --libc glibc"
		ioctlFile = "fs/ioctl.c"
		lsmCall   = "error = security_file_ioctl_compat(fd_file(f), cmd, arg);"
		header    = "kernel/futex/futex.h"
		entryFile = "arch/arm64/kernel/entry.S"
		newFile   = "fs/ioctl_hook.c"
	)

	newCheckout(t, labtest.Linux612, args).test(t, []patchCase{
		{
			name: "harmless, with a header and assembly",
			edits: []edit{
				{ioctlFile, lsmCall, "error = security_file_ioctl_compat(fd_file(f), cmd, (compat_ulong_t)arg);"},
				{header, "if (!(op & FUTEX_PRIVATE_FLAG))", "if ((op & FUTEX_PRIVATE_FLAG) == 0)"},
				{entryFile, "add\tx8, x0, x10", "add\tx8, x10, x0"},
			},
			wantStates: stateInEachFile(report.Ran, ioctlFile, header, entryFile),
		},
		{
			name:        "new, renamed and deleted files",
			gitCommands: []string{"mv fs/fs_pin.c fs/pin.c", "rm Documentation/filesystems/adfs.rst"},
			edits: []edit{
				{"fs/Makefile", "fs_pin.o", "pin.o ioctl_hook.o"},
				{newFile, "", "int ioctl_hook(int error);\nint ioctl_hook(int error)\n{\n\treturn error;\n}\n"},
				{ioctlFile, lsmCall, lsmCall + "\n\t{ int ioctl_hook(int); error = ioctl_hook(error); }"},
			},
			wantStates: stateInEachFile(report.Ran, ioctlFile, newFile),
		},
		{
			name:       "breaks a check",
			edits:      []edit{{ioctlFile, lsmCall, "error = -EPERM;"}},
			wantStatus: report.Failed,
			wantOutput: []string{"compat/number-.*: pass -> fail"},
		},
		{
			name:       "does not boot",
			edits:      []edit{{"init/main.c", "\tdo_sysctl_args();", "\tpanic(\"patched\");"}},
			wantStatus: report.Failed,
			wantOutput: []string{"Kernel panic - not syncing: patched"},
		},
		{
			name:       "in a function that is never called",
			edits:      []edit{{"fs/statfs.c", "tmp.f_tfree = sbuf.f_bfree;", "tmp.f_tfree = 0;"}},
			wantStatus: report.CouldNotTest,
			wantStates: stateInEachFile(report.NotRun, "fs/statfs.c"),
		},
		{
			name:       "for another arch",
			edits:      []edit{{"arch/riscv/kernel/process.c", "regs->status = SR_PIE;", "regs->status = 0;"}},
			wantStatus: report.CouldNotTest,
			wantStates: stateInEachFile(report.NotBuilt, "arch/riscv/kernel/process.c"),
		},
		{
			name: "in a file that the default config does not build",
			edits: []edit{{"drivers/char/ttyprintk.c",
				"tty_port_close(&tpkp->port, tty, filp);", "tty_hangup(tty);"}},
			wantStatus: report.CouldNotTest,
			wantStates: stateInEachFile(report.NotRun, "drivers/char/ttyprintk.c"),
			wantOutput: []string{"the base and the patched kernel both get .*CONFIG_TTY_PRINTK"},
		},
	})
}

// The bug is compiled in only with -DWITH_BUG, so abilab finds it only if it reuses the KCFLAGS of the user's build.
func TestConfiguredLinuxKeepsItsKCFLAGS(t *testing.T) {
	if err := hosttools.Require("building a kernel", "gcc", "flex", "bison", "bc"); err != nil {
		t.Skip(err)
	}

	g, arch := NewWithT(t), target.Arch(runtime.GOARCH)
	c := newCheckout(t, labtest.Linux612, "errno/threads-isolated --kernel . --libc musl --abi "+runtime.GOARCH)
	const commentLine = "\t * For legacy clone() calls"
	withBug := patchCase{
		edits: []edit{{"kernel/fork.c", commentLine,
			"\t */\n#ifdef WITH_BUG\n\targs->tls = 0;\n#endif\n\t/*\n" + commentLine}},
		wantStatus: report.Failed,
		wantStates: stateInEachFile(report.Ran, "kernel/fork.c"),
	}
	c.apply(t, withBug)

	// Leave out the subsystems that this check does not need, to build faster.
	fragment, err := build.KernelFragment(arch)
	g.Expect(err).NotTo(HaveOccurred())
	fragment += "CONFIG_NET=n\nCONFIG_SOUND=n\nCONFIG_BLOCK=n\nCONFIG_FTRACE=n\nCONFIG_MODULES=n\n"
	fragmentFile := t.TempDir() + "/fragment"
	g.Expect(os.WriteFile(fragmentFile, []byte(fragment), 0o644)).To(Succeed())

	c.shell(t, `make KCONFIG_ALLCONFIG=`+fragmentFile+` allnoconfig; make KCFLAGS=-DWITH_BUG init/main.o`)
	c.runAndVerify(t, withBug)
	c.apply(t, noPatch)
}
