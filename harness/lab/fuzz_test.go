package lab

import (
	"strings"
	"testing"

	"github.com/abilab-dev/abilab/harness/target"
)

func FuzzKconfig(f *testing.F) {
	f.Add("kasan\r\n# CONFIG_A is not set\nCONFIG_B=\"x y\"\n")
	f.Fuzz(func(t *testing.T, text string) {
		lines, _ := kconfigLines("\n" + text) // which names no file
		for _, line := range lines {
			if !strings.HasPrefix(line, "CONFIG_") || !strings.Contains(line, "=") || strings.Contains(line, "\n") {
				t.Errorf("%q gave the line %q", text, line)
			}
		}
	})
}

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
