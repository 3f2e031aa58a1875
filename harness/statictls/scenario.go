// Package statictls implements abilab tls. It predicts, from ELF files alone, what the dynamic loaders of glibc and
// musl do with static TLS. Verify compares a prediction with the real loader in a QEMU guest.
//
// Terms:
//   - The surplus is the static TLS that is still free after start-up, for libraries that are loaded later.
//   - A block is one library's PT_TLS segment, and its definer is that library.
//   - A Model is a TLS access model, such as initial-exec.
//   - "The model", in the watched*.go files and the docs, is this package's simulation of the loader.
package statictls

import (
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
)

// Scenario is a program, its environment, and what it loads.
type Scenario struct {
	// Program may name a library instead. A minimal program then dlopens that library before Loads.
	Program string
	// Loads are the program's steps after start-up, in order.
	Loads []Step
	// StartupFiles are the files that a real loader mapped before main, if they are known. See Step.Files.
	StartupFiles []string
	// minimalProgramLibc is the libc of the minimal program, if one is used. Program is then empty.
	minimalProgramLibc *Libc

	Preload, Audit        []string
	LibraryPath, Tunables string
	// RseqBytes is the kernel's AT_RSEQ_ALIGN. Zero means SmallRseqBytes.
	RseqBytes int64
	// X86Level is the CPU's x86-64 level, from 1 to 4. It selects the glibc-hwcaps folders. Zero means 1.
	X86Level int
	// BindNow is LD_BIND_NOW.
	BindNow bool
	// Inherited lists the variables whose values come from a real environment: LD_PRELOAD, LD_AUDIT or GLIBC_TUNABLES.
	// An entry that the loader would ignore is skipped in these variables, and is an error in the others.
	Inherited []string
	// HasEveryStep is set if Loads has every step of a real run, so that nothing has to be assumed.
	HasEveryStep bool

	// edits are the changes that a fix makes to libraries. The key is the library's path in the root filesystem.
	edits map[string]elffile.Edit
}

// The environment variables that Scenario.Inherited can list.
const (
	PreloadVariable  = "LD_PRELOAD"
	AuditVariable    = "LD_AUDIT"
	TunablesVariable = "GLIBC_TUNABLES"
)

func (s Scenario) inherits(variable string) bool { return slices.Contains(s.Inherited, variable) }

func (s Scenario) inheritedSettings() (settings []string) {
	values := map[string]string{
		PreloadVariable: strings.Join(s.Preload, ":"), AuditVariable: strings.Join(s.Audit, ":"),
		TunablesVariable: s.Tunables,
	}

	for _, variable := range s.Inherited {
		if values[variable] != "" {
			settings = append(settings, variable+"="+values[variable])
		}
	}
	return settings
}

// minimalProgram is the name of the program that loads a library if the user names no program.
const minimalProgram = "a minimal program"

// Action is what a Step does.
type Action string

// The actions.
const (
	// Open is a call of dlopen or dlmopen.
	Open Action = ""
	// Close is a call of dlclose with a handle that an earlier Open returned.
	Close Action = "dlclose"
	// UseTLS is a thread's access to the TLS of a loaded library. A block that is not yet in static TLS then stays
	// dynamic until the library is unloaded.
	UseTLS Action = "use"
)

// Step is one thing that a program does after start-up. A dlopen in a constructor is the step after the dlopen that
// ran the constructor.
type Step struct {
	Action Action `json:"action,omitempty"`
	// Name is the argument of dlopen. For Close and UseTLS it is any name or path of a loaded library.
	Name string `json:"name"`
	// Namespace is 0 for the program's link-map namespace. Any other number identifies another namespace. An Open
	// in a namespace that has no loaded library is dlmopen(LM_ID_NEWLM).
	Namespace int `json:"namespace,omitempty"`

	// These are RTLD_GLOBAL, RTLD_LAZY, RTLD_DEEPBIND, RTLD_NODELETE and RTLD_NOLOAD.
	Global   bool `json:"global,omitempty"`
	Lazy     bool `json:"lazy,omitempty"`
	DeepBind bool `json:"deepbind,omitempty"`
	NoDelete bool `json:"nodelete,omitempty"`
	NoLoad   bool `json:"noload,omitempty"`

	// Caller is a name or path of the loaded library that calls dlopen, whose RPATH and $ORIGIN then apply. It is empty
	// for the program.
	Caller string `json:"caller,omitempty"`
	// Files are the paths of the files that a real loader mapped in this step, if they are known. If a needed name is
	// the base name or the soname of one of these files, that file is used without a search.
	Files []string `json:"files,omitempty"`
}

// Dlopen is a Step whose Action is Open. With only a Name, it is dlopen(Name, RTLD_NOW).
type Dlopen = Step
