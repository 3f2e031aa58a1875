package kernel

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// moduleWith returns an ELF file that has only a .modinfo section.
func moduleWith(entries ...string) []byte {
	const headerSize, sectionSize, names = 64, 64, "\x00.modinfo\x00"
	info, start := strings.Join(entries, "\x00"), uint64(headerSize+3*sectionSize)
	file, _ := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		Sections [3]elf.Section64
	}{
		elf.Header64{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Version: 1,
			Shoff: headerSize, Shentsize: sectionSize, Shnum: 3, Shstrndx: 1,
		},
		[3]elf.Section64{
			{},
			{Type: uint32(elf.SHT_STRTAB), Off: start, Size: uint64(len(names))},
			{Name: 1, Type: uint32(elf.SHT_PROGBITS), Off: start + uint64(len(names)), Size: uint64(len(info))},
		},
	})
	return append(file, names+info...)
}

func testKernel(t *testing.T) *Kernel {
	t.Helper()
	dir := t.TempDir()
	files := map[string][]byte{
		"image":                   []byte("Linux version 6.1.0 (a@b) (gcc) #1\n\x00inside.size\x00"),
		"modules.builtin":         []byte("kernel/lib/inside.ko\n"),
		"modules.builtin.modinfo": []byte("inside.alias=inner-name\x00"),
	}
	for _, module := range [][]string{
		{"arch/sum-fast", "alias=crypto-sum", "depends=simd"},
		{"arch/simd"},
		{"crypto/sum_generic", "alias=crypto-sum"},
		{"fs/myfs", "depends=library", "softdep=pre: crypto-sum absent inner-name", "softdep=post: after"},
		{"lib/library", "depends="},
		{"drivers/after", "depends=myfs", "alias=char-major-10-[1-3]*"},
	} {
		files["kernel/"+module[0]+".ko"] = moduleWith(module[1:]...)
		files["modules.order"] = fmt.Appendf(files["modules.order"], "kernel/%s.ko\n", module[0])
	}

	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return &Kernel{Name: "6.1.0", Modules: dir, Image: filepath.Join(dir, "image")}
}

// describe lists the modules and their parameters, with a question mark after each optional module.
func describe(modules []Module, err error) string {
	if err != nil {
		return err.Error()
	}

	var words []string
	for _, m := range modules {
		words = append(words, strings.TrimSpace(m.Name+map[bool]string{true: "?"}[m.Optional]+" "+m.Parameters))
	}
	return strings.Join(words, ", ")
}

func TestLoadOrderFollowsDependenciesAndAliases(t *testing.T) {
	k := testKernel(t)
	for requests, want := range map[string]string{
		"myfs":                     "library, simd?, sum_fast?, sum_generic?, myfs, after?",
		"myfs;sum-fast":            "library, simd, sum_fast, sum_generic?, myfs, after?",
		`myfs;library a=1 b="x y"`: `library a=1 b="x y", simd?, sum_fast?, sum_generic?, myfs, after?`,
		"crypto_sum":               "simd?, sum_fast?, sum_generic",
		"char-major-10-200":        "library, simd?, sum_fast?, sum_generic?, myfs, after",
		"char-major-10-400":        "kernel 6.1.0 has no module char-major-10-400",
		"inside size=1;inner-name": "",
	} {
		if got := describe(k.LoadOrder(t.Context(), strings.Split(requests, ";"))); got != want {
			t.Errorf("%s gave %q, and should give %q", requests, got, want)
		}
	}
}

func TestParametersOfABuiltInModule(t *testing.T) {
	k := testKernel(t)
	args, err := k.BuiltInArgs(t.Context(), []string{"library a=1", "inner-name size=2"})
	if err != nil || !slices.Equal(args, []string{"inside.size=2"}) {
		t.Errorf("got %q, %v", args, err)
	}
	if args, err := k.BuiltInArgs(t.Context(), []string{"inside siz=2"}); err == nil {
		t.Errorf("a misspelt parameter gave %q", args)
	}
}

func TestParametersOfAFolderWithSeveralModules(t *testing.T) {
	for parameters, want := range map[string]string{
		"size=1 debug": "a size=1 debug, b debug",
		"b.debug=2":    "a, b debug=2",
		"siz=1":        "none of its modules has the parameter siz",
	} {
		modules := []Module{
			{Name: "a", Data: moduleWith("parmtype=size:int", "parm=debug:print more")},
			{Name: "b", Data: moduleWith("parmtype=debug:int")},
		}
		if got := describe(modules, AssignParameters(modules, strings.Fields(parameters))); got != want {
			t.Errorf("%s gave %q, and should give %q", parameters, got, want)
		}
	}
}

func FuzzModuleText(f *testing.F) {
	f.Add(`pre: a-[0-9]* post: b="x y" c`)
	f.Fuzz(func(t *testing.T, text string) {
		matchesAlias([]string{text}, "a_1")
		if pre, post := softDependencies([]string{text}); len(pre)+len(post) > len(strings.Fields(text)) {
			t.Errorf("%q gave %q and %q", text, pre, post)
		}

		parameters, valid := SplitParameters(text)
		if resplit, _ := SplitParameters(strings.Join(parameters, " ")); valid && !slices.Equal(resplit, parameters) {
			t.Errorf("%q gave %q, and then %q", text, parameters, resplit)
		}
	})
}
