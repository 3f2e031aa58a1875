package sysroot

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/version"
	"github.com/abilab-dev/abilab/harness/target"
)

func folderWith(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		NewWithT(t).Expect(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755),
			os.WriteFile(path, []byte(text), 0o644))).To(Succeed())
	}
	return dir
}

func TestVersionOfMusl(t *testing.T) {
	for text, want := range map[string]string{
		"\x001.2.5\x00": "1.2.5", "127.0.0.1\x00\xff\x3f1.2.3\x00": "1.2.3", "ABCDEF91.2.3\x00": "1.2.3",
		"LINUX_2.6.39\x00\x011.2.3\x00": "1.2.3",
		"\x001.2.4-git-20-g1234abc\x00": "1.2.4", "\x001.2.4_git20230717\x00": "1.2.4",
		"\x00127.0.0.1\x00": version.Unknown,
	} {
		NewWithT(t).Expect(versionOfMusl(folderWith(t, map[string]string{"libc.so": text})+"/libc.so", "")).
			To(Equal(want), "%q", text)
	}

	shallowClone := folderWith(t, map[string]string{"VERSION": "1.2.3\r\n", "libc.so": ""})
	NewWithT(t).Expect(versionOfMusl(shallowClone+"/libc.so", shallowClone)).To(Equal("1.2.3"))
}

func TestConfiguredMuslIsItsOwnBuildFolder(t *testing.T) {
	g := NewWithT(t)
	input, err := Locate(folderWith(t,
		map[string]string{"ldso/dynlink.c": "", "config.mak": "ARCH = arm\nSUBARCH = hf\n" +
			"CC = $(CROSS_COMPILE)gcc\nCROSS_COMPILE = arm-\nCFLAGS = -O1 # why\nCFLAGS += \\\n -g\r\nCFLAGS_AUTO = " +
			"-Os\nLDFLAGS = \n"}))

	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(input).To(And(HaveField("InTree()", true), HaveField("ABI", target.ARMv7)))
	g.Expect(input.Settings.Value("CC")).To(Equal("arm-gcc"))
	g.Expect(input.Settings.Flags()).To(ConsistOf("CFLAGS=-O1 -g"))

	_, err = Locate(folderWith(t, map[string]string{"ldso/dynlink.c": "", "config.mak": "ARCH = riscv64\n"}))
	g.Expect(err).To(MatchError(ContainSubstring("is configured for riscv64")))
}

func FuzzSettings(f *testing.F) {
	f.Add("A = $(A) ${B}\nB += \\\n x # y\nA ?= z\n")
	f.Fuzz(func(t *testing.T, text string) {
		if value := Settings(text).Value("A"); strings.ContainsAny(value, "#\n") {
			t.Errorf("%q gave %q", text, value)
		}
	})
}
