package elffile_test

import (
	"bytes"
	"debug/elf"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/elfwriter"
	"github.com/abilab-dev/abilab/harness/target"
)

func sample(abi target.ABI) []byte {
	return elfwriter.File{
		ABI: abi, Soname: "a.so", Needed: []string{"b.so"}, RPath: "/overridden", RunPath: "$ORIGIN", Version: "V1",
		Block: elffile.Block{Size: 100, Align: 16, AlignOffset: 4},
		Variables: []elfwriter.Variable{
			{Name: "defined", Binding: elf.STB_GLOBAL},
			{Name: "imported", Binding: elf.STB_WEAK, Undefined: true, Version: "V2", From: "b.so"},
		},
		Accesses: []elfwriter.Access{
			{Model: elffile.Descriptor, Variable: "defined"}, {Model: elffile.InitialExec, Variable: "imported"},
		},
	}.Bytes()
}

func read(content []byte) (*elffile.File, error) {
	return elffile.Read(bytes.NewReader(content), int64(len(content)))
}

func TestReadsEveryABIAndRejectsTruncatedFiles(t *testing.T) {
	g := NewWithT(t)
	for _, abi := range target.ABIs {
		content := sample(abi)
		g.Expect(read(content)).To(And(
			HaveField("ABI", abi), HaveField("RPath", ""), HaveField("RunPath", "$ORIGIN"),
			HaveField("Block", elffile.Block{Size: 100, Align: 16, AlignOffset: 4}),
			HaveField("Definitions", And(HaveLen(1),
				HaveKeyWithValue("defined", ConsistOf(HaveField("Version", "V1"))))),
			HaveField("Accesses", HaveExactElements(
				HaveField("Symbol.Version", "V2"), HaveField("Model", elffile.Descriptor)))))
		for length := len(elf.ELFMAG); length < len(content); length++ {
			g.Expect(read(content[:length])).Error().To(MatchError(HavePrefix("is truncated")))
		}
	}
}

func TestRejectsOverlappingNamesOfQuadraticSize(t *testing.T) {
	// Without its terminating NUL, each name extends over all the later names.
	content := elfwriter.File{ABI: target.AMD64, Needed: strings.Fields(strings.Repeat("name ", 2000))}.Bytes()
	NewWithT(t).Expect(read(bytes.ReplaceAll(content, []byte("name\x00"), []byte("name_")))).
		Error().To(MatchError(ContainSubstring("names add up")))
}

func FuzzRead(f *testing.F) {
	for _, abi := range target.ABIs {
		f.Add(sample(abi))
	}

	// Unlike the samples, a real linker's output has sections and a GNU hash table.
	if realProgram, err := os.ReadFile("/usr/bin/true"); err == nil && len(realProgram) < 1<<17 {
		f.Add(realProgram)
	}

	f.Fuzz(func(t *testing.T, content []byte) {
		file, err := read(content)
		if err != nil {
			return
		}
		if b := file.Block; b.Size < 0 || b.Size > elffile.MaxBlockBytes || b.Size > 0 && b.AlignOffset >= b.Align {
			t.Errorf("accepted the block %+v", b)
		}

		symbolizer, err := elffile.NewSymbolizer(bytes.NewReader(content), int64(len(content)))
		if err != nil {
			t.Fatal(err)
		}

		reader, size := bytes.NewReader(content), int64(len(content))
		_, _ = elffile.ReadDynamicSymbols(reader, size)
		_, _ = elffile.ReadLanguage(reader, size)
		_, _ = elffile.FindLocalExec(reader, size)
		if constructors, err := elffile.ReadConstructors(reader, size); err == nil && len(constructors.Addresses) > 0 {
			constructors.BytesAt(constructors.Addresses[0], 15)
		}

		symbolizer.DebugFile()
		for _, access := range file.Accesses[:min(len(file.Accesses), 4)] {
			symbolizer.Variable(access)
			symbolizer.Sites(access, 2)
		}

		edited, err := elffile.Edit{Model: elffile.Traditional, Size: 1}.Apply(content)
		if err == nil && len(edited) != len(content) {
			t.Error("an edit changed the file's length")
		}
	})
}
