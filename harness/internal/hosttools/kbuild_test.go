package hosttools

import (
	"os"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/target"
)

func TestKbuildTools(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	NewWithT(t).Expect(os.WriteFile(bin+"/my-ld", nil, 0o755)).To(Succeed())

	const cross, text = "aarch64-linux-gnu-", kernel.CompilerOption + "="
	for _, c := range []struct {
		own    Named
		config kernel.Config
		want   [3]string // CC, CROSS_COMPILE and LLVM
	}{
		{Named{}, "", [3]string{cross + "gcc", cross, ""}},
		{Named{CrossCompile: "x-"}, "", [3]string{"x-gcc", "x-", ""}},
		{Named{LLVM: "-19"}, "", [3]string{"clang-19", "", "-19"}},
		{Named{CC: "clang"}, "", [3]string{"clang", cross, ""}},
		{Named{CC: "ccache my-gcc-15"}, "", [3]string{"ccache my-gcc-15", "my-", ""}},
		{Named{CC: "/bin/wrapper"}, "", [3]string{"/bin/wrapper", cross, ""}},
		{Named{CC: "other"}, text + "gcc-12 (Debian) 12", [3]string{cross + "gcc-12", cross, ""}},
		{Named{}, text + "my-gcc (Debian) 12", [3]string{"my-gcc", "my-", ""}},
		{Named{}, text + "Debian clang version 14", [3]string{"clang", cross, ""}},
		{Named{}, text + "Debian clang version 14\nCONFIG_LD_IS_LLD=y", [3]string{"clang", "", "1"}},
	} {
		h := Tools{Arch: target.ArchAMD64, Named: c.own}
		cc, prefix, llvm := h.kbuildTools(target.ArchARM64, c.config, "")
		NewWithT(t).Expect([3]string{cc, prefix, llvm}).To(Equal(c.want))
	}
}
