// Package kbuild reads a Linux tree's Kconfig files and Makefiles, to find the config options that make kbuild compile
// a file.
//
// It runs nothing from the tree. A fragment is a list of config lines that is applied on top of allnoconfig.
package kbuild

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/abilab-dev/abilab/harness/target"
)

const (
	optionPrefix = "CONFIG_"
	// maxFileBytes limits a Kconfig file or a Makefile. The largest in Linux has about 100 KB.
	maxFileBytes = 4 << 20
	// maxNesting limits parentheses, macro calls and files that include each other.
	maxNesting = 64
)

// Tree holds the Kconfig options and the Makefile rules of a kernel source tree, for one architecture. It is not safe
// for concurrent use.
type Tree struct {
	files   fs.FS
	arch    target.Arch
	symbols symbolTable
	// objects maps the path of each object, without ".o", to the condition under which the object is built.
	objects  map[string]*expr
	includes map[string][]word // the #include lines of the files that were read
}

// Open reads the Kconfig files and Makefiles of a source tree.
func Open(source string, arch target.Arch) (*Tree, error) {
	t, err := open(os.DirFS(source), arch)
	if err != nil {
		return nil, fmt.Errorf("reading the Kconfig files and Makefiles in %s: %w", source, err)
	}
	return t, nil
}

func open(files fs.FS, arch target.Arch) (t *Tree, err error) {
	t = &Tree{files: files, arch: arch, includes: map[string][]word{}}
	if t.symbols, err = readKconfig(files, arch.Info().Kbuild); err != nil {
		return nil, err
	}

	t.objects, err = readObjects(files, arch.Info().Kbuild, t.symbols)
	return t, err
}

// buildCondition returns the condition under which the compiler reads a file, or nil if nothing is known to use the
// file. If many sources include a header, it prefers the condition of a source that c already builds.
func (t *Tree) buildCondition(c *config, file string) *expr {
	switch extension := path.Ext(file); extension {
	case ".c", ".S", ".rs":
		if condition := t.objects[file[:len(file)-len(extension)]]; condition != nil {
			return condition
		}
		return t.includersCondition(c, file)
	case ".h":
		return t.includersCondition(c, file)
	}
	return nil
}

// readStart returns at most limit bytes of a file.
func readStart(files fs.FS, name string, limit int64) ([]byte, error) {
	file, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()

	info, err := file.Stat()
	if err != nil {
		return nil, err
	}

	content := make([]byte, min(info.Size(), limit))
	_, err = io.ReadFull(file, content)
	return content, err
}

// readText returns the text of a Kconfig file or a Makefile. It does not join lines that end with a backslash.
func readText(files fs.FS, name string) (string, error) {
	content, err := readStart(files, name, maxFileBytes+1)
	if len(content) > maxFileBytes {
		return "", fmt.Errorf("%s is larger than %d MiB", name, maxFileBytes>>20)
	}
	return strings.ReplaceAll(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n", "\n"), err
}
