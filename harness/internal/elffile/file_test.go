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
			{Name: "mine", Binding: elf.STB_GLOBAL},
			{Name: "theirs", Binding: elf.STB_WEAK, Undefined: true, Version: "V2", From: "b.so"},
		},
		Accesses: []elfwriter.Access{
			{Model: elffile.Descriptor, Variable: "mine"}, {Model: elffile.InitialExec, Variable: "theirs"},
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
			HaveField("Definitions", And(HaveLen(1), HaveKeyWithValue("mine", ConsistOf(HaveField("Version", "V1"))))),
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

		source, err := elffile.ReadSource(bytes.NewReader(content), int64(len(content)))
		if err != nil {
			t.Fatal(err)
		}

		from, size := bytes.NewReader(content), int64(len(content))
		_, _ = elffile.ReadLinkage(from, size)
		_, _ = elffile.ReadLanguage(from, size)
		_, _ = elffile.FindLocalExec(from, size)
		if constructors, err := elffile.ReadConstructors(from, size); err == nil && len(constructors.Addresses) > 0 {
			constructors.BytesAt(constructors.Addresses[0], 15)
		}

		source.DebugFile()
		for _, access := range file.Accesses[:min(len(file.Accesses), 4)] {
			source.Variable(access)
			source.Sites(access, 2)
		}

		edited, err := elffile.Edit{Model: elffile.Traditional, Size: 1}.Apply(content)
		if err == nil && len(edited) != len(content) {
			t.Error("an edit changed the file's length")
		}
	})
}
