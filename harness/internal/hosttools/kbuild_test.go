package hosttools

import (
	"os"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/target"
)

func TestKbuildToolsComeFromTheConfigOrTheUsersToolchain(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	NewWithT(t).Expect(os.WriteFile(bin+"/my-ld", nil, 0o755)).To(Succeed())

	const cross, builtBy = "aarch64-linux-gnu-", kernel.CompilerOption + "="
	for _, c := range []struct {
		user   UserToolchain
		config kernel.Config
		want   [3]string // CC, CROSS_COMPILE and LLVM
	}{
		{UserToolchain{}, "", [3]string{cross + "gcc", cross, ""}},
		{UserToolchain{CrossCompile: "x-"}, "", [3]string{"x-gcc", "x-", ""}},
		{UserToolchain{Launcher: "ccache ", CrossCompile: "x-"}, "", [3]string{"ccache x-gcc", "x-", ""}},
		{UserToolchain{Launcher: "ccache ", CrossCompile: "x-"}, builtBy + "x-gcc (Debian) 12",
			[3]string{"ccache x-gcc", "x-", ""}},
		{UserToolchain{LLVM: "-19"}, "", [3]string{"clang-19", "", "-19"}},
		{UserToolchain{CC: "clang"}, "", [3]string{"clang", cross, ""}},
		{UserToolchain{CC: "ccache my-gcc-15"}, "", [3]string{"ccache my-gcc-15", "my-", ""}},
		{UserToolchain{CC: "/bin/wrapper"}, "", [3]string{"/bin/wrapper", cross, ""}},
		{UserToolchain{CC: "other"}, builtBy + "gcc-12 (Debian) 12", [3]string{cross + "gcc-12", cross, ""}},
		{UserToolchain{}, builtBy + "my-gcc (Debian) 12", [3]string{"my-gcc", "my-", ""}},
		{UserToolchain{}, builtBy + "Debian clang version 14", [3]string{"clang", cross, ""}},
		{UserToolchain{}, builtBy + "Debian clang version 14\nCONFIG_LD_IS_LLD=y", [3]string{"clang", "", "1"}},
	} {
		tools := Tools{Arch: target.ArchAMD64, UserToolchain: c.user}
		cc, prefix, llvm := tools.kbuildTools(target.ArchARM64, c.config, "")
		NewWithT(t).Expect([3]string{cc, prefix, llvm}).To(Equal(c.want))
	}
}
