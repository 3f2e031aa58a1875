package lab

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

// kernelLacks reports whether the user's kernel is known, before any build, to be unable to run a target's programs.
// A source tree that loses an ABI for any other reason still has it planned, because a patch may be the cause.
func (o Overrides) kernelLacks(t target.Target) bool {
	// CONFIG_X86_X32_ABI depends on GNU objcopy.
	willBuild := o.Kernel.Prebuilt == nil && o.Kernel.Packages == nil
	if t.ABI == target.X32 && willBuild && o.LLVM != "" {
		return true
	}
	return len(o.Kernel.Config.Lacks(t.KernelOptions()...)) > 0
}

// omitMissingABIs leaves out the 32-bit ABIs that the user's kernel cannot run, unless the user named the ABIs or would
// be left with no target. In those cases the checks are skipped, and the skip names the missing option.
func (s Selection) omitMissingABIs(targets []target.Target, user *Overrides) []target.Target {
	if user.Kernel == nil || !target.IsAll(s.ABI) || user.Systems != nil {
		return targets
	}

	remaining := slices.DeleteFunc(slices.Clone(targets), user.kernelLacks)
	if len(remaining) == 0 {
		return targets
	}

	for _, t := range targets {
		if user.kernelLacks(t) && !slices.Contains(user.OmittedABIs, t.ABI) {
			user.OmittedABIs = append(user.OmittedABIs, t.ABI)
		}
	}
	return remaining
}
