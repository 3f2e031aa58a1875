//go:build mutants

package mutants_test

import (
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/labtest"
)

func TestPartialBuildOfGlibcEqualsAFullBuild(t *testing.T) {
	tree := glibcARM64.unpack(t)

	// abilab stores a libc in a folder whose name is a hash of all its headers and libraries.
	buildAndHash := func() string {
		args := append(append([]string{"cc"}, tree.args...), "--", "-print-file-name=libc.a")
		output := labtest.MustRun(t, *abilab, args...)
		return filepath.Clean(output[strings.LastIndex(output, "\n")+1:])
	}

	const newFunction = "\nint __attribute__ ((used)) __edit_%s (void) { return 1; }\n"
	for name, edits := range map[string]map[string]string{
		"the loader and the libc": {"elf/dl-tls.c": newFunction, "string/strerror_l.c": newFunction},
		"another library":         {"resolv/ns_date.c": newFunction},
		"an object that every library links": {
			"elf/sofini.c": "\nstatic const int edit[4] __attribute__ ((used)) = { 1 };\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, uneditedHash := NewWithT(t), buildAndHash()

			files := []string{"NEWS"}
			for file := range edits {
				files = append(files, file)
			}
			restoreAtEnd(t, tree.Tree, files...)

			for file, text := range edits {
				text = strings.ReplaceAll(text, "%s", filepath.Dir(file))
				writeSource(t, tree.Tree, file, readSource(t, tree.Tree, file)+text)
			}
			partialBuildHash := buildAndHash()
			g.Expect(partialBuildHash).NotTo(Equal(uneditedHash))

			// An edit to any file but a C or assembly file causes a full make.
			writeSource(t, tree.Tree, "NEWS", "")
			g.Expect(buildAndHash()).To(Equal(partialBuildHash))
		})
	}
}
