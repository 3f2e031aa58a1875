package build

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/target"
)

// Kbuild builds modules for one kernel, with the compiler that built it.
type Kbuild struct {
	Arch     target.Arch
	Compiler Compiler
	Key      string // a hash of the headers
	Objects  string // the folder with the kernel's .config and Module.symvers
	Makefile string // the kernel's top Makefile
}

// The kernel's own headers set these off, so its W=1 leaves them out too.
var kernelNoise = []string{"-Wno-unused-parameter", "-Wno-sign-compare", "-Wno-missing-field-initializers", "-Wno-type-limits"}

// Driver builds one source file into a module that is named after it.
func (k Kbuild) Driver(ctx context.Context, fixtures fs.FS, source string) (Artifact, error) {
	text, err := readSources(fixtures, source)
	if err != nil {
		return Artifact{}, err
	}
	folder, stem := path.Dir(source), strings.TrimSuffix(path.Base(source), ".c")
	text[path.Join(folder, "Kbuild")] = fmt.Appendf(nil, "obj-m := %s.o\nccflags-y := %s\n",
		stem, strings.Join(slices.Concat(warnings, kernelNoise), " "))
	return k.Compiler.run(ctx, step{sources: text, output: path.Join(folder, stem+".ko"), inputs: []string{k.Key},
		command: func(inside func(string) string, work string) []string {
			return []string{
				"make", "-s", "-C", inside(k.Objects), "-f", inside(k.Makefile), "M=" + inside(filepath.Join(work, folder)),
				"ARCH=" + k.Arch.Info().Kbuild, "CROSS_COMPILE=" + k.Compiler.Prefix, "CC=" + k.Compiler.Command, "modules",
			}
		}})
}
