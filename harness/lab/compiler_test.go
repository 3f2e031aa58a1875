package lab_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/target"
)

func TestClangKeepsTargetIDsAndOffersBothTLSDialectsOnlyOnNewX86(t *testing.T) {
	g := NewWithT(t)
	targets, overrides, err := lab.Selection{
		Selection: target.Selection{Release: "bookworm,trixie", ABI: "amd64,arm64", Libc: "musl"}, CC: " Clang",
	}.Resolve()
	g.Expect(err).NotTo(HaveOccurred())

	hasBothDialects := map[string]bool{}
	for _, tgt := range targets {
		hasBothDialects[tgt.String()] = tgt.Offers(target.TLSDESC)
		g.Expect(overrides.Flags(tgt)).To(ContainElements("--cc", "clang"))
	}
	g.Expect(hasBothDialects).To(Equal(map[string]bool{
		"bookworm/amd64/amd64/musl": false, "bookworm/arm64/arm64/musl": false,
		"trixie/amd64/amd64/musl": true, "trixie/arm64/arm64/musl": false,
	}))
}

func TestCompilerThatCannotBeUsedIsRefused(t *testing.T) {
	for want, selection := range map[string]lab.Selection{
		`unknown compiler "tcc"`:               {CC: "tcc"},
		"--cc cannot be used with this system": {CC: "clang", Systems: []string{"klibc"}},
		"does not support x32":                 {CC: "clang", Selection: target.Selection{ABI: "amd64,x32"}},
	} {
		_, _, err := selection.Resolve()
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)))
	}
}

func TestClangLeavesOutX32(t *testing.T) {
	targets, _, err := lab.Selection{Selection: target.Selection{Arch: "amd64", Libc: "glibc"}, CC: "clang"}.Resolve()
	NewWithT(t).Expect(targets, err).To(
		HaveExactElements(HaveField("ABI", target.AMD64), HaveField("ABI", target.I386)))
}
