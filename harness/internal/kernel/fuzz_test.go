package kernel

import (
	"bytes"
	"strings"
	"testing"

	"github.com/abilab-dev/abilab/harness/target"
)

func FuzzImage(f *testing.F) {
	f.Add([]byte("MZ\x00\x00zimg Linux version 6.1.0-9-arm64 (a@b) (gcc) #1 SMP Debian 6.1.27-1 (2023-05-08)\n"))
	f.Add([]byte("\x1f\x8b\x08 cut short \xfd7zXZ\x00 \x28\xb5\x2f\xfd"))
	f.Fuzz(func(t *testing.T, image []byte) {
		arch, known := imageArch(image)
		uncompressed, name, version := extractKernel(image)
		if known == (arch == "") || (name == "") != (version == "") ||
			name != "" && !bytes.Contains(uncompressed, []byte("Linux version "+name)) {
			t.Errorf("%q gave %q, %q and %q", image, arch, name, version)
		}
	})
}

func FuzzConfig(f *testing.F) {
	f.Add("CONFIG_A=m\r\n# CONFIG_B is not set\nCONFIG_AB=y\n")
	f.Fuzz(func(t *testing.T, text string) {
		config := Config(text)
		if config.Has("CONFIG_A") && !strings.Contains("\n"+text, "\nCONFIG_A=") {
			t.Errorf("%q does not set CONFIG_A", text)
		}
		if rest := config.builtInOnly(); strings.Contains("\n"+string(rest), "\nCONFIG_A=m\n") {
			t.Errorf("%q keeps a module", rest)
		}
	})
}

func FuzzModule(f *testing.F) {
	f.Add([]byte("\x7fELF\x02\x01\x01 vermagic=6.1 SMP\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		k := Kernel{Arch: target.ArchARM64, Name: "6.1"}
		if k.CheckModule(Module{Name: "m", Data: data}) == nil && !bytes.HasPrefix(data, []byte("\x7fELF")) {
			t.Errorf("%q was accepted as a module", data)
		}
	})
}

func FuzzKconfig(f *testing.F) {
	f.Add("kasan\r\n# CONFIG_A is not set\nCONFIG_B=\"x y\"\n")
	f.Fuzz(func(t *testing.T, text string) {
		lines, _ := ParseFragment("\n" + text) // with a newline, the text is not taken for a file name
		for _, line := range lines {
			if !strings.HasPrefix(line, "CONFIG_") || !strings.Contains(line, "=") || strings.Contains(line, "\n") {
				t.Errorf("%q gave the line %q", text, line)
			}
		}
	})
}
