package lab

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

// omitX32 leaves out x32 if the user's kernel cannot run it, as most kernels cannot. It keeps x32 if the user named the
// ABIs. Any other missing ABI stays planned too, because without it a run would pass with no test of the compat layer.
func (s Selection) omitX32(targets []target.Target, user *Overrides) []target.Target {
	if user.Kernel == nil || !target.IsAll(s.ABI) || !user.kernelLacksX32() {
		return targets
	}

	others := slices.DeleteFunc(slices.Clone(targets), func(t target.Target) bool { return t.ABI == target.X32 })
	if len(others) == 0 {
		return targets
	}

	user.OmitsX32 = len(others) < len(targets)
	return others
}

// kernelLacksX32 uses only what is known before a build. If a kernel that abilab builds loses x32 for another
// reason, a patch may be the cause, and the run must not pass.
func (o Overrides) kernelLacksX32() bool {
	willBuild := o.Kernel.Prebuilt == nil && o.Kernel.Packages == nil
	if willBuild && o.LLVM != "" {
		return true // CONFIG_X86_X32_ABI depends on GNU objcopy
	}
	return len(o.Kernel.Config.Lacks(target.X32.Info().CompatOption)) > 0
}
