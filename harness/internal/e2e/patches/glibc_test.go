//go:build patches

package patches_test

import (
	"testing"

	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/report"
)

func TestGlibcPatches(t *testing.T) {
	const (
		errnoFile = "csu/errno-loc.c"
		header    = "nptl/nptl-stack.h"
		cloneFile = "sysdeps/unix/sysv/linux/aarch64/clone3.S"
		newFile   = "csu/errno-address.h"
		riscvFile = "sysdeps/riscv/dl-trampoline.S"
	)

	newCheckout(t, labtest.Glibc, "errno/threads-isolated --libc . --abi arm64").test(t, []patchCase{
		{
			name:       "breaks a check",
			edits:      []edit{{errnoFile, "return &errno;", "static int shared;\n  return &shared;"}},
			wantStatus: report.Failed,
			wantOutput: []string{"errno/threads-isolated: pass -> fail"},
		},
		{
			name:       "in a function that is never called",
			edits:      []edit{{"stdlib/l64a.c", "m >>= 6;", "m >>= 5;"}},
			wantStatus: report.CouldNotTest,
			wantStates: stateInEachFile(report.NotRun, "stdlib/l64a.c"),
		},
		{
			name:        "for another arch, with a renamed and a deleted file",
			gitCommands: []string{"mv " + riscvFile + " sysdeps/riscv/trampoline.S", "rm sysdeps/riscv/setjmp.S"},
			edits:       []edit{{"sysdeps/riscv/trampoline.S", "jr ra", "ebreak"}},
			wantStatus:  report.CouldNotTest,
			wantStates:  stateInEachFile(report.NotBuilt, "sysdeps/riscv/trampoline.S"),
		},
		// This case is last, because a later case would remove the new header, and that would cause a slow clean build.
		{
			name: "harmless, with a header, assembly and a new file",
			edits: []edit{
				{newFile, "", "static inline int *\nerrno_address (void)\n{\n  return &errno;\n}\n"},
				{errnoFile, "#include <tls.h>\n", "#include <tls.h>\n#include \"errno-address.h\"\n"},
				{errnoFile, "return &errno;", "return errno_address ();"},
				{header, "return roundup (", "return roundup (0 + "},
				{cloneFile, "mov\tx10, x0", "add\tx10, x0, #0"},
			},
			wantStates: stateInEachFile(report.Ran, errnoFile, header, cloneFile, newFile),
		},
	})
}
