package target_test

import (
	"testing"

	"github.com/abilab-dev/abilab/harness/target"
)

func FuzzSelection(f *testing.F) {
	f.Add("all", "AArch64, x86_64", "i686,armhf", "musl")
	f.Fuzz(func(t *testing.T, release, arch, abi, libc string) {
		targets, err := target.Selection{Release: release, Arch: arch, ABI: abi, Libc: libc}.Targets()
		if (err == nil) == (len(targets) == 0) {
			t.Errorf("got %v and %v", targets, err)
		}
		for _, selected := range targets {
			if err := selected.Validate(); err != nil {
				t.Error(err)
			}
		}
	})
}
