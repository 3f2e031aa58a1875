package lab

import (
	"fmt"

	"github.com/abilab-dev/abilab/harness/target"
)

// applyCompiler applies --cc, and returns the targets that the compiler can build for.
func (s Selection) applyCompiler(targets []target.Target, overrides *Overrides) ([]target.Target, error) {
	compiler, err := target.ParseCompiler(s.CC)
	if err != nil {
		return nil, err
	} else if compiler == target.GCC {
		return targets, nil
	}

	for i, t := range targets {
		if !t.Offers(target.DebianLibc) {
			return nil, overrides.SystemDescription(t).Errorf("compile",
				"--cc cannot be used with this system, whose file says how to compile")
		}
		targets[i].CC = compiler
	}

	// Ignore the environment's CC and CROSS_COMPILE, which may be exported for other work and would silently select
	// gcc. If --kernel is a kbuild output folder, keep CROSS_COMPILE: it helps to find the compiler that the folder was
	// configured with.
	overrides.CC = ""
	if overrides.Kernel != nil && overrides.Kernel.SourceTree != "" {
		overrides.Launcher, overrides.CrossCompile = "", ""
	}

	// On x32, lld rejects the dynamic relocations of every PIE and library, and cannot relax libc.a's TLS accesses.
	if targets, err = s.keepUsable(targets, func(t target.Target) bool { return t.ABI != target.X32 }); err != nil {
		return nil, fmt.Errorf("lld, the linker of --cc clang, does not support x32, %w", err)
	}
	return targets, nil
}
