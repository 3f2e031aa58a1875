package build

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/target"
)

// SelftestsDir is where a kernel tree has its selftests.
const SelftestsDir = "tools/testing/selftests"

// Kselftests builds the tests of one folder below SelftestsDir, for one ABI.
type Kselftests struct {
	Workspace
	Source TestSource
	Folder string // such as x86 or arm64/abi
	// Toolchain has the ABI and the libc.
	Toolchain Toolchain
	// Headers is a folder with the result of make headers. It is empty if the libc has the headers of this kernel.
	Headers string
	// Libraries is a tree of Debian packages with the libraries that the tests link.
	Libraries string
}

// KselftestList has the file names that a folder's Makefile gives to lib.mk.
type KselftestList struct {
	Programs, Scripts []string
	// Helpers are built, but are not tests.
	Helpers []string
}

// kselftestArch has the value of ARCH that selects each ABI's tests.
var kselftestArch = map[target.ABI]string{
	target.AMD64: "x86_64", target.I386: "i386", target.ARMv7: "arm", target.ARM64: "arm64",
}

// HasKselftests reports whether the kernel's selftests support an ABI.
func HasKselftests(abi target.ABI) bool { return kselftestArch[abi] != "" }

const compilerScript, parentFlagsFile = "abilab-cc", "abilab-cflags"

// kernelHeaderDir returns k.Headers. If that is empty, it returns the build folder as a placeholder, so that the kernel
// headers that come with the libc are used.
func (k Kselftests) kernelHeaderDir() string { return cmp.Or(k.Headers, k.objPath()) }

func (k Kselftests) makeArgs(toolboxPath pathMapper) []string {
	parentFlags := strings.TrimSpace(textfile.ReadOrEmpty(k.objPath(parentFlagsFile)))
	return append([]string{"env", "CFLAGS=" + parentFlags}, k.makeCommandIn(k.Folder, toolboxPath)...)
}

func (k Kselftests) makeCommandIn(folder string, toolboxPath pathMapper) []string {
	return parallelMake("-C", toolboxPath(filepath.Join(k.Source.Dir, SelftestsDir, folder)),
		"OUTPUT="+toolboxPath(k.objPath()), "ARCH="+kselftestArch[k.Toolchain.ABI], "CROSS_COMPILE="+k.Compiler.Prefix,
		"CC="+toolboxPath(k.objPath(compilerScript)), "KHDR_INCLUDES=-isystem "+toolboxPath(k.kernelHeaderDir()),
		// The x86 Makefile leaves out some 64-bit tests unless one compiler builds for both ABIs. abilab has a separate
		// compiler command for each ABI, so it sets both variables itself.
		"CAN_BUILD_I386=1", "CAN_BUILD_X86_64=1")
}

func (k Kselftests) isForOtherABI(program string) bool {
	otherSuffix := map[target.ABI]string{target.AMD64: "_32", target.I386: "_64"}[k.Toolchain.ABI]
	return k.Folder == "x86" && strings.HasSuffix(program, otherSuffix)
}

// writeCompilerScript puts the compiler and its search paths into one command, because some makefiles quote $(CC).
func (k Kselftests) writeCompilerScript(ctx context.Context) error {
	if exists(k.objPath(compilerScript)) {
		return nil
	}

	shell, err := k.Compiler.StartShell(ctx)
	if err != nil {
		return err
	}

	// The makefile's flags come first, so that its folders are searched first.
	withLibraries := Toolchain{ABI: k.Toolchain.ABI, Packages: CachedDir{Dir: k.Libraries}}
	flags := slices.Concat([]string{"-isystem", shell.Path(k.kernelHeaderDir())},
		k.Toolchain.LibcFlags(shell.Path), k.Toolchain.IncludeFlags(shell.Path),
		k.Toolchain.PackageFlags(shell.Path), withLibraries.PackageFlags(shell.Path))
	script := "#!/bin/sh\nexec " + shellword.Quote(k.Compiler.Command) + ` "$@" ` + shellword.Quote(flags...) + "\n"
	return os.WriteFile(k.objPath(compilerScript), []byte(script), 0o755)
}

// saveParentFlags saves the CFLAGS that a parent folder, such as arm64, exports to the makefiles below it.
func (k Kselftests) saveParentFlags(ctx context.Context) error {
	parent := filepath.Dir(k.Folder)
	makefile := textfile.ReadOrEmpty(filepath.Join(k.Source.Dir, SelftestsDir, parent, "Makefile"))
	if parent == "." || !strings.Contains(makefile, "\nexport CFLAGS") {
		return nil
	}

	_, err := k.makeVariables(ctx, k.objPath(parentFlagsFile),
		func(toolboxPath pathMapper) []string { return k.makeCommandIn(parent, toolboxPath) }, "$(CFLAGS)")
	return err
}

// withTestList calls action with the folder's list of tests. For a user's tree, it first deletes everything that was
// built before, because the makefiles of the selftests do not know which headers a test includes.
func (k Kselftests) withTestList(ctx context.Context, action func(KselftestList) error) error {
	return k.update(ctx, recipe{
		settings: uniqueSettings(), makeWouldMiss: func(changes) bool { return k.Source.Key == "" },
		run: func(changes) error {
			if err := errors.Join(k.writeCompilerScript(ctx), k.saveParentFlags(ctx)); err != nil {
				return err
			}

			values, err := k.makeVariables(ctx, k.objPath("abilab-list"), k.makeArgs,
				"$(notdir $(TEST_GEN_PROGS) $(TEST_CUSTOM_PROGS) $(filter $(OUTPUT)/%,$(TEST_PROGS)))",
				"$(filter-out $(OUTPUT)/%,$(TEST_PROGS))",
				"$(patsubst $(OUTPUT)/%,%,$(TEST_GEN_PROGS_EXTENDED) $(TEST_GEN_FILES))")
			if err != nil {
				return err
			}
			return action(KselftestList{slices.DeleteFunc(values[0], k.isForOtherABI), values[1], values[2]})
		},
	})
}

// List returns the folder's tests.
func (k Kselftests) List(ctx context.Context) (list KselftestList, err error) {
	err = k.withTestList(ctx, func(l KselftestList) error { list = l; return nil })
	return list, err
}

// Build builds tests, and the helper programs whose names occur in the built tests. It returns a temporary folder with
// what was built, and an error for each test that could not be built.
func (k Kselftests) Build(ctx context.Context, tests []string) (dir string, failures map[string]error, err error) {
	failures = map[string]error{}
	err = k.withTestList(ctx, func(list KselftestList) error {
		var programs []string
		for _, test := range tests {
			if slices.Contains(list.Programs, test) {
				programs = append(programs, k.objPath(test))
			}
		}

		failed, err := k.makeEach(ctx, programs, k.makeArgs)
		if err != nil {
			return err
		}
		for goal, failure := range failed {
			failures[filepath.Base(goal)] = failure
		}

		neededBy := k.testsByHelper(list, tests)
		failed, err = k.makeEach(ctx, slices.Sorted(maps.Keys(neededBy)), k.makeArgs)
		for helper, failure := range failed {
			for _, test := range neededBy[helper] {
				failures[test] = errors.Join(failures[test], failure)
			}
		}
		return err
	})
	if err != nil {
		return "", nil, err
	}

	dir, err = k.hardLinkOutputs()
	return dir, failures, err
}

// testsByHelper maps the path of each helper file to the tests that need it. A test that is a script is assumed to need
// every helper and program of its folder.
func (k Kselftests) testsByHelper(list KselftestList, tests []string) map[string][]string {
	neededBy := map[string][]string{}
	for _, test := range tests {
		isScript, candidates := slices.Contains(list.Scripts, test), list.Helpers
		if isScript {
			candidates = slices.Concat(list.Helpers, list.Programs)
		}

		content, _ := os.ReadFile(k.objPath(test)) // a program that was not built needs nothing
		for _, name := range candidates {
			if isScript || bytes.Contains(content, []byte(filepath.Base(name))) {
				neededBy[k.objPath(name)] = append(neededBy[k.objPath(name)], test)
			}
		}
	}
	return neededBy
}
