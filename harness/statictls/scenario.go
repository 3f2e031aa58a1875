// Package statictls predicts what the dynamic loaders of glibc and musl do with static TLS.
// It reads ELF files, and runs nothing.
package statictls

import (
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
)

// Scenario is a program, its environment, and what it loads.
type Scenario struct {
	// Program may be a library, which a minimal program then loads first.
	Program string
	Loads   []Dlopen
	// Minimal is set in place of Program once that has been done.
	Minimal *Libc

	Preload, Audit        []string
	LibraryPath, Tunables string
	// RseqBytes is the kernel's AT_RSEQ_ALIGN. Zero stands for SmallRseqBytes.
	RseqBytes int64

	// Rebuilt says how libraries are to differ from their files, by their paths in the root.
	Rebuilt map[string]elffile.Edit
}

// MinimalProgram is the name of the program that loads a library which is given alone.
const MinimalProgram = "a minimal program"

// Dlopen is a call with RTLD_NOW.
type Dlopen struct {
	Name   string
	Global bool
}

// split leaves out empty parts.
func split(list, separators string) []string {
	return strings.FieldsFunc(list, func(c rune) bool { return strings.ContainsRune(separators, c) })
}
