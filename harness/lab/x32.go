package lab

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

// omitX32 leaves out the x32 targets if the user's kernel cannot run x32 programs, which is true of most kernels. It
// keeps them if the user listed the ABIs with --abi. No other ABI is ever left out in this way, because a run could
// then pass without testing the compat layer.
func (s Selection) omitX32(targets []target.Target, overrides *Overrides) []target.Target {
	if overrides.Kernel == nil || !target.IsAll(s.ABI) || !overrides.kernelLacksX32() {
		return targets
	}

	withoutX32 := slices.DeleteFunc(slices.Clone(targets), func(t target.Target) bool { return t.ABI == target.X32 })
	if len(withoutX32) == 0 {
		return targets
	}

	overrides.OmitsX32 = len(withoutX32) < len(targets)
	return withoutX32
}

// kernelLacksX32 reports whether the user's kernel cannot run x32 programs, judging only by what is known before the
// build. If the build unexpectedly lacks x32, a patch may be the cause, so x32 is kept and the run cannot pass.
func (o Overrides) kernelLacksX32() bool {
	willBuild := o.Kernel.Prebuilt == nil && o.Kernel.Packages == nil
	if willBuild && o.LLVM != "" {
		return true // CONFIG_X86_X32_ABI depends on GNU objcopy
	}
	return len(o.Kernel.Config.Lacks(target.X32.Info().CompatOption)) > 0
}
