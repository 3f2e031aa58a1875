package target

import (
	"maps"
	"reflect"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
)

// emptyFields lists the fields of a row that have their zero value. The tests allow only those listed as optional.
func emptyFields(row any) (names []string) {
	value := reflect.ValueOf(row)
	for i := range value.NumField() {
		if value.Field(i).IsZero() {
			names = append(names, value.Type().Field(i).Name)
		}
	}
	return names
}

func TestEveryReleaseHasACompleteRow(t *testing.T) {
	g := NewWithT(t)
	for _, row := range releaseTable {
		g.Expect([]bool{row.GCC != "", row.Linux != ""}).To(HaveEach(row.Stable), "%s's GCC and Linux", row.Name)
		g.Expect(row.Packages != nil).To(Equal(row.Base != ""), "%s's Packages and Base", row.Name)
		g.Expect(AllReleases).To(ContainElement(row.Name.Base()))
	}
}

func TestEveryArchHasACompleteRow(t *testing.T) {
	g := NewWithT(t)
	g.Expect(slices.Collect(maps.Keys(archTable))).To(ConsistOf(AllArches))

	for arch, row := range archTable {
		optional := []string{"Parallel", "OneCPU", "DeviceTree", "QEMUArgs"}
		if !slices.Contains(Arches, arch) {
			optional = append(optional, "Flavour") // Debian has no kernel for it
		}

		g.Expect(optional).To(ContainElements(emptyFields(row)), "%s lacks a field", arch)
		g.Expect(AllABIs).To(ContainElements(row.ABIs))
		g.Expect(slices.Contains(CompatArches, arch)).To(Equal(len(row.ABIs) > 1), "%s in CompatArches", arch)
	}
}

func TestEveryABIHasACompleteRow(t *testing.T) {
	g := NewWithT(t)
	g.Expect(slices.Collect(maps.Keys(abiTable))).To(ConsistOf(AllABIs))

	for abi, row := range abiTable {
		isCompat := slices.ContainsFunc(AllArches, func(a Arch) bool { return slices.Index(a.Info().ABIs, abi) > 0 })
		optional := []string{"Flags", "Multilib", "MuslFlags"}
		if !isCompat {
			optional = append(optional, "CompatOption")
		}
		if row.MuslTriple == "" {
			optional = append(optional, "MuslTriple", "MuslLoader")
		}

		g.Expect(optional).To(ContainElements(emptyFields(row)), "%s lacks a field", abi)
		g.Expect(row.TLSVariant).To(BeElementOf(1, 2))
		g.Expect(row.Compiler.Info().ABIs).To(ContainElement(abi))
		g.Expect(slices.Contains(CompatABIs, abi)).To(Equal(isCompat), "%s in CompatABIs", abi)
	}
}

func TestPerABIRowPanicsForAMissingABI(t *testing.T) {
	g, table := NewWithT(t), PerABI[int]{AMD64: 0}

	g.Expect(table.Row(AMD64)).To(BeZero())
	g.Expect(func() { table.Row(ARM64) }).To(PanicWith(ContainSubstring("no row for arm64")))
}
