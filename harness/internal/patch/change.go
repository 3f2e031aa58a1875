// Package patch finds the lines that differ between a base revision and a user's tree, and decides which of them ran.
// The "state" of a line is ran, not-run, not-built or unknown. A "check" is one test of abilab's suites, and coverage
// is recorded separately for each check.
//
// A row of the DWARF line table with the is_stmt flag gives the address at which a statement begins. A check "hit" the
// statement if it executed the instruction at that address. The hit is "confirmed" if the check certainly reached the
// statement too (see coverage.Line). An "arm" is one of the two paths that an if or a loop chooses between. A file can
// have several compilations: glibc, for example, compiles some files once for libc.so and once for ld.so, with
// different macros.
package patch

import (
	"github.com/abilab-dev/abilab/harness/internal/coverage"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// Change is one changed file.
type Change struct {
	report.ChangedFile

	// Old and New are the file's content at the base and now. They are nil for a new and for a deleted file.
	Old, New []byte
}

// Build describes the patched tree for one target: how it was built, and which of its lines the checks executed.
type Build struct {
	Target target.Target
	// Source is a folder with the patched source.
	Source string
	// Config is the kernel's config. It is empty if the patch is for a libc.
	Config kernel.Config
	// Inputs contains each file of the tree that the compiler, assembler or linker read for the kernel or libc, headers
	// included. Paths are relative to Source.
	Inputs   map[string]bool
	Coverage coverage.Files
}
