package sysroot

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/target"
)

// Form is the state that a user's libc is in.
type Form string

// The forms.
const (
	SourceTree  Form = "source tree"
	BuildFolder Form = "build folder"
	DestDir     Form = "DESTDIR"
)

// Input is a user's own libc.
type Input struct {
	Path   string
	Form   Form
	Name   target.Libc
	ABI    target.ABI `json:",omitempty"` // empty for a source tree, which can be built for any
	Source string     // of a source tree or a build folder
}

// landmarks tell the two libcs' trees apart.
var landmarks = []struct {
	name                      target.Libc
	source, settings, library string
}{
	{target.Glibc, "elf/rtld.c", "config.make", "libc.so"},
	{target.Musl, "ldso/dynlink.c", "config.mak", "lib/libc.so"},
}

// Locate recognises a source tree, a build folder or a DESTDIR of glibc or musl. It builds nothing.
func Locate(given string) (*Input, error) {
	dir, err := filepath.Abs(given)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("--libc %s: %w", given, err)
	}
	for _, mark := range landmarks {
		if exists(dir, mark.source) {
			return &Input{Path: dir, Form: SourceTree, Name: mark.name, Source: dir}, nil
		}
		if !exists(dir, mark.settings) {
			continue
		}
		input := &Input{Path: dir, Form: BuildFolder, Name: mark.name, Source: sourceOf(dir)}
		if !exists(input.Source, mark.source) {
			return nil, fmt.Errorf("%s was configured from %s, which is no longer there: move the source back, or configure again", dir, input.Source)
		}
		if input.ABI, err = target.ABIOfFile(filepath.Join(dir, mark.library)); errors.Is(err, os.ErrNotExist) {
			err = fmt.Errorf("%s has no %s: run make there first", dir, mark.library)
		}
		return input, err
	}
	installed, err := survey(dir)
	if err != nil {
		return nil, err
	}
	return &Input{Path: dir, Form: DestDir, Name: installed.name, ABI: installed.abi}, nil
}

var srcdirSetting = regexp.MustCompile(`(?m)^srcdir = (.+)$`)

// sourceOf reads where configure was run from: musl notes that in config.mak, and glibc in the Makefile.
func sourceOf(build string) string {
	for _, name := range []string{"config.mak", "Makefile"} {
		text, _ := os.ReadFile(filepath.Join(build, name))
		if match := srcdirSetting.FindSubmatch(text); match != nil {
			if source := strings.TrimSpace(string(match[1])); filepath.IsAbs(source) {
				return source
			}
			return filepath.Join(build, string(match[1]))
		}
	}
	return "an unknown folder"
}

func exists(parts ...string) bool {
	_, err := os.Stat(filepath.Join(parts...))
	return err == nil
}
