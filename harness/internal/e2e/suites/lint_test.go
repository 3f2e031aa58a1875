//go:build lint

package suites_test

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"strings"
	"testing"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// Every build of abilab's C code uses -Wall -Wextra -Werror, so a full run also finds warnings. This test finds
// them sooner, and also in files that no check uses.
func TestCIsFreeOfWarnings(t *testing.T) {
	provisioner := labtest.Open(t, toolbox.Auto)
	for _, arch := range target.Arches {
		if _, err := provisioner.Machine(t.Context(), labtest.Target(arch), provision.Boot{}); err != nil {
			t.Fatalf("building the agent: %v", err)
		}
	}
	for folder, files := range map[string]fs.FS{"probe": fixtures.Harness, ".": fixtures.Suites} {
		err := fs.WalkDir(files, folder, func(source string, _ fs.DirEntry, err error) error {
			if path.Ext(source) == ".c" {
				t.Run(source, func(t *testing.T) {
					t.Parallel()
					lint(t, provisioner, files, source)
				})
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

// lint compiles a file for the first ABI that the file does not reject with #error.
func lint(t *testing.T, provisioner *provision.Provisioner, files fs.FS, source string) {
	t.Helper()
	text, err := fs.ReadFile(files, source)
	if err != nil {
		t.Fatal(err)
	}
	if bytes.Contains(text, []byte("#include <ngx_")) {
		t.Skip("it needs nginx's headers, which only its check provides")
	}

	if bytes.Contains(text, []byte(`#error "this file builds only for`)) {
		t.Skip(`it is for another libc or OS; "make systems" compiles it with the same warning flags`)
	}

	if path.Dir(source) == "compat/sweep" {
		t.Skip("it sets up a device for the ioctl sweep, and compiles only together with the UAPI header under test")
	}

	targets, err := target.Selection{}.Targets()
	for _, buildTarget := range targets {
		err = compile(t, provisioner, buildTarget, files, source)
		compileErr, ok := errors.AsType[*build.CompileError](err)
		if !ok || !strings.Contains(compileErr.Output, "#error") {
			break
		}
	}

	if err != nil {
		t.Error(err)
	}
}

func compile(
	t *testing.T, provisioner *provision.Provisioner, buildTarget target.Target, files fs.FS, source string,
) error {
	t.Helper()
	if path.Base(path.Dir(source)) == "drivers" {
		kbuild, err := provisioner.Kbuild(t.Context(), buildTarget, provision.Boot{})
		if err == nil {
			_, err = kbuild.Driver(t.Context(), files, source)
		}
		return err
	}

	toolchain, err := provisioner.Toolchain(t.Context(), buildTarget)
	if err == nil {
		_, err = toolchain.Build(t.Context(), build.Spec{
			Fixtures: files, Source: source, Name: "lint.o", Kind: build.Object, Flags: []string{"-fPIC"},
		})
	}
	return err
}
