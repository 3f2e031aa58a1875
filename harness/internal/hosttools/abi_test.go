package hosttools

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/target"
)

func TestABIOfReadsTheCompilersMacros(t *testing.T) {
	g := NewWithT(t)
	compiler := filepath.Join(t.TempDir(), "cc")
	g.Expect(os.WriteFile(compiler, []byte(`printf '#define %s 1\n' "$@"`), 0o644)).To(Succeed())

	for macros, want := range map[string]target.ABI{
		"__x86_64__ __LP64__":             target.AMD64,
		"__x86_64__ __ILP32__":            target.X32,
		"__i386__ __ILP32__":              target.I386,
		"__aarch64__ __LP64__":            target.ARM64,
		"__arm__ __ARM_PCS_VFP __ILP32__": target.ARMv7,
		"__arm__ __ARM_PCS":               target.ARMv5,
		"__riscv __ILP32__":               "",
	} {
		g.Expect(ABIOf("sh "+compiler+" "+macros)).To(Equal(want), macros)
	}
}
