package tls

import (
	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/suites/internal/oldkernel"
)

func init() {
	// On x32, the known TLSDESC crash of glibc 2.31 would abort the checks that on-old-kernels repeats.
	scope := oldkernel.Scope(Either(Except(ABI(target.X32)), Since(target.Bookworm)))

	suite.Check("on-old-kernels", "each thread has its own TLS when clone3, rseq and membarrier are refused",
		ImplementationDefined, scope, Cites("the sources of the repeated checks; syscalls(2)"),
		oldkernel.Repeat(suite,
			"threads-before-dlopen-dynamic", "threads-before-dlopen-static", "static-program"))
}
