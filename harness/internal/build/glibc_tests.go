package build

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/target"
)

// GlibcTests builds glibc's tests with glibc's makefiles, but does not build glibc. The files of the libc under test
// are copied to where a build would have put them, and make is told never to remake them. The tests are therefore
// linked with, and run on, exactly that libc.
type GlibcTests struct {
	Workspace
	Source  TestSource
	ABI     target.ABI
	Support sysroot.Support // gcc's headers and libraries, and the kernel's headers
}

// GlibcTestList has the tests of one folder of glibc.
type GlibcTestList struct {
	Tests []string
	// These are subsets of Tests. An internal test uses the libc's private headers and symbols.
	Internal, InContainer, Unsupported []string
}

// BuiltGlibcTests is the result of GlibcTests.Build.
type BuiltGlibcTests struct {
	// Dir is a temporary folder with what was built.
	Dir string
	// BuildDirAtBuildTime and SourceDirAtBuildTime are the paths of the build folder and the source tree at build time.
	// The commands and the built programs contain these paths.
	BuildDirAtBuildTime, SourceDirAtBuildTime string
	// Commands and Failures are keyed by test name, such as elf/tst-tls1. A test that has its own make rule is in
	// neither map.
	Commands map[string]GlibcCommand
	Failures map[string]error
}

// listFile stores a folder's GlibcTestList, and modulesFile stores its make variable modules-names. libcKeyFile stores
// the cache key of the libc that was copied into the build folder.
const listFile, modulesFile, libcKeyFile = "abilab-list", "abilab-modules", "abilab-libc"

// makeCommandIn returns the command with which glibc's top Makefile runs make in a folder.
func (g GlibcTests) makeCommandIn(folder string, extraArgs ...func(pathMapper) []string) func(pathMapper) []string {
	return func(toolboxPath pathMapper) []string {
		args := parallelMake("-r", "-C", toolboxPath(filepath.Join(g.Source.Dir, folder)),
			"objdir="+toolboxPath(g.objPath()), "subdir="+folder, "..=../")
		for _, extra := range extraArgs {
			args = append(args, extra(toolboxPath)...)
		}
		return args
	}
}

// withConfiguredWorkspace calls action after it has configured the workspace, and removed the files that source changes
// made stale.
func (g GlibcTests) withConfiguredWorkspace(ctx context.Context, action func() error) error {
	r := recipe{settings: uniqueSettings()}
	if isUserTree := g.Source.Key == ""; isUserTree {
		r.watchedDirs = []string{g.Source.Dir}
		r.makeWouldMiss = func(c changes) bool { return g.libcMakeWouldMiss(target.Glibc, g.Source.Dir, c) }
	}

	r.run = func(c changes) (err error) {
		if !exists(g.objPath("Makefile")) {
			err = g.configure(ctx)
		} else if len(c.all()) > 0 {
			err = errors.Join(g.dropSubdirObjects(g.Source.Dir, c),
				g.removeMatches("*/"+listFile, "*/"+modulesFile, libcKeyFile, libsupportMarker))
		}
		if err != nil {
			return err
		}
		return action()
	}
	return g.update(ctx, r)
}

func (g GlibcTests) configure(ctx context.Context) error {
	if err := errors.Join(g.clearObjects(), g.linkKernelHeaders(g.Support), g.writeTestWrapper()); err != nil {
		return err
	}

	input := sysroot.Input{Name: target.Glibc, Source: g.Source.Dir}
	return g.runCommands(ctx, func(toolboxPath pathMapper) [][]string {
		return [][]string{g.configureArgs(input, g.ABI, g.Support, nil, toolboxPath)}
	})
}

func (g GlibcTests) removeMatches(patterns ...string) (err error) {
	for _, pattern := range patterns {
		for _, name := range hostpath.Glob(g.objPath(), pattern) {
			err = errors.Join(err, os.Remove(g.objPath(name)))
		}
	}
	return err
}

// List returns the tests of some folders. It leaves out tests-special, which are scripts that run on the build machine,
// and xtests.
func (g GlibcTests) List(ctx context.Context, folders []string) (map[string]GlibcTestList, error) {
	lists := map[string]GlibcTestList{}
	return lists, g.withConfiguredWorkspace(ctx, func() error {
		for _, folder := range folders {
			if err := os.MkdirAll(g.objPath(folder), 0o755); err != nil {
				return err
			}

			values, err := g.makeVariables(ctx, g.objPath(folder, listFile), g.makeCommandIn(folder),
				"$(sort $(tests) $(tests-internal) $(tests-container))",
				"$(tests-internal)", "$(tests-container)", "$(tests-unsupported)")
			if err != nil {
				return err
			}
			lists[folder] = GlibcTestList{values[0], values[1], values[2], values[3]}
		}
		return nil
	})
}

// Build builds tests, such as elf/tst-tls1, for a libc, and asks make how to run them.
func (g GlibcTests) Build(ctx context.Context, libc sysroot.Libc, tests []string) (result BuiltGlibcTests, err error) {
	byFolder := map[string][]string{}
	for _, test := range tests {
		folder, _, _ := strings.Cut(test, "/")
		byFolder[folder] = append(byFolder[folder], test)
	}

	result.Commands, result.Failures = map[string]GlibcCommand{}, map[string]error{}
	err = g.withConfiguredWorkspace(ctx, func() error {
		oldFileArgs, err := g.copyLibcToBuildFolder(libc)
		if err == nil {
			err = g.buildLibsupport(ctx, oldFileArgs)
		}

		for folder, tests := range byFolder {
			if err == nil {
				makeArgs := g.makeCommandIn(folder, oldFileArgs, g.testWrapperArgs)
				err = g.buildFolder(ctx, folder, tests, makeArgs, result.Failures)
			}
		}
		return err
	})
	if err != nil {
		return result, err
	}

	for _, test := range tests {
		if command, ok := g.recordedCommand(test); ok {
			result.Commands[test] = command
		}
	}

	shell, err := g.Compiler.StartShell(ctx)
	if err != nil {
		return result, err
	}

	result.BuildDirAtBuildTime, result.SourceDirAtBuildTime = shell.Path(g.objPath()), shell.Path(g.Source.Dir)
	result.Dir, err = g.hardLinkOutputs()
	return result, err
}

// buildFolder builds tests of one folder, and adds an error to failures for each that does not build.
func (g GlibcTests) buildFolder(
	ctx context.Context, folder string, tests []string, makeArgs func(pathMapper) []string, failures map[string]error,
) error {
	goals := make([]string, len(tests))
	for i, test := range tests {
		goals[i] = g.objPath(test + ".out")
	}

	failed, err := g.makeEach(ctx, goals, makeArgs)
	if err != nil {
		return err
	}

	for i, goal := range goals {
		if failed[goal] != nil {
			failures[tests[i]] = failed[goal]
		}
	}
	return g.buildNamedModules(ctx, folder, tests, makeArgs, failures)
}

// libsupportMarker names a file that exists while the output of buildLibsupport is up to date.
const libsupportMarker = "abilab-support"

// buildLibsupport builds csu/abi-note.o and libsupport_nonshared.a. The tests of every folder need these files, but the
// makefiles of those folders have no rule for them.
func (g GlibcTests) buildLibsupport(ctx context.Context, oldFileArgs func(pathMapper) []string) error {
	if textfile.ReadOrEmpty(g.objPath(libsupportMarker)) != "" {
		return nil
	}

	err := g.runCommands(ctx, func(toolboxPath pathMapper) [][]string {
		command := func(folder string, goals ...string) []string {
			return slices.Concat(g.makeCommandIn(folder, oldFileArgs)(toolboxPath), goals)
		}
		return [][]string{
			command("csu", "before-compile", toolboxPath(g.objPath("csu/abi-note.o"))),
			command("support", toolboxPath(g.objPath("support/libsupport_nonshared.a"))),
		}
	})
	if err != nil {
		return err
	}
	return g.write(libsupportMarker, "built")
}
