package external

import (
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/target"
)

const (
	glibcTimeout = 2 * time.Minute
	// timeoutFactorSetting makes the timeout of glibc's test driver so long that abilab's time limit applies first.
	// Unlike glibc's, that limit is extended when the host is busy.
	timeoutFactorSetting = "TIMEOUTFACTOR=50"
)

// glibcTests builds glibc's tests for one target.
type glibcTests struct {
	source build.TestSource
	lists  map[string]build.GlibcTestList // by folder
}

func (s *Set) addGlibcTests(ctx context.Context, p *provision.Provisioner, t target.Target, patterns Patterns) error {
	if !patterns.selectsAnyUnder(GlibcSuite) {
		return nil
	}

	source, err := p.GlibcSource(ctx, t)
	if err != nil {
		return err
	}

	folders := glibcFolders(source, patterns)
	if len(folders) == 0 {
		return nil
	}

	tests := &glibcTests{source: source}
	err = p.WithGlibcTests(ctx, t, source, func(g build.GlibcTests) (err error) {
		tests.lists, err = g.List(ctx, folders)
		return err
	})

	for folder, list := range tests.lists {
		for _, name := range list.Tests {
			if id := path.Join(GlibcSuite, folder, name); patterns.selectsAnyUnder(id) {
				s.add(id, Glibc, "glibc, "+folder+"/Makefile").builders[t] = tests
			}
		}
	}
	return err
}

// glibcFolders returns the selected folders that are part of a build for Linux.
func glibcFolders(source build.TestSource, patterns Patterns) (folders []string) {
	for _, makefile := range hostpath.Glob(source.Dir, "*/Makefile") {
		folder := path.Dir(makefile)
		if patterns.selectsAnyUnder(GlibcSuite, folder) &&
			!slices.Contains([]string{"benchtests", "htl", "hurd", "mach"}, folder) &&
			strings.Contains(textfile.ReadOrEmpty(filepath.Join(source.Dir, makefile)), "include ../Rules") {
			folders = append(folders, folder)
		}
	}
	return folders
}

func (g *glibcTests) build(
	ctx context.Context, p *provision.Provisioner, t target.Target, ids []string,
) (tests []Test, err error) {
	libc, err := p.Libc(ctx, t)
	if err != nil {
		return nil, err
	}

	var names []string
	for _, id := range ids {
		name := strings.TrimPrefix(id, GlibcSuite+"/")
		if reason := g.whyNotBuilt(name); reason != "" {
			tests = append(tests, Test{ID: id, Convention: Glibc, SkipReason: reason})
		} else {
			names = append(names, name)
		}
	}

	var built build.BuiltGlibcTests
	err = p.WithGlibcTests(ctx, t, g.source, func(builder build.GlibcTests) (err error) {
		built, err = builder.Build(ctx, libc, names)
		return err
	})

	for _, name := range names {
		tests = append(tests, g.testFor(name, built))
	}
	return tests, err
}

func (g *glibcTests) whyNotBuilt(test string) string {
	folder, name, _ := strings.Cut(test, "/")
	switch list := g.lists[folder]; {
	case slices.Contains(list.Unsupported, name):
		return "its makefile lists it as unsupported here, for example because there is no C++ compiler"
	case slices.Contains(list.InContainer, name):
		return "it needs glibc's test container, which abilab does not build"
	default:
		return ""
	}
}

// testFor returns the Test for a name such as elf/tst-tls1.
func (g *glibcTests) testFor(name string, built build.BuiltGlibcTests) Test {
	test := Test{ID: path.Join(GlibcSuite, name), Convention: Glibc}
	command, hasCommand := built.Commands[name]
	switch {
	case built.Failures[name] != nil:
		test.BuildError = built.Failures[name].Error()
		return test
	case !hasCommand:
		test.SkipReason = "it has its own make rule, which runs on the build machine"
		return test
	case command.NeedsLocales:
		test.SkipReason = "it needs locales, which abilab does not build"
		return test
	}

	// The guest gets the build folder and the sources at the paths that they have in make's commands.
	folder, base, _ := strings.Cut(name, "/")
	test.File, test.Dir = filepath.Join(built.Dir, name), path.Join(built.SourceDirAtBuildTime, folder)
	test.Folders = []Folder{
		{Host: built.Dir, Guest: built.BuildDirAtBuildTime, OnlyNamed: true},
		{Host: filepath.Join(g.source.Dir, folder), Guest: test.Dir, OnlyNamed: true},
	}

	for _, prerequisite := range command.Prerequisites {
		if inBuildDir, ok := strings.CutPrefix(prerequisite, built.BuildDirAtBuildTime); ok &&
			hostpath.IsRegular(built.Dir+inBuildDir) {
			test.Needs = append(test.Needs, filepath.Join(built.Dir, inBuildDir))
		}
	}

	test.Command = append([]string{"/usr/bin/env"}, command.Args[1:]...)
	if input := command.Prerequisites[0]; strings.HasSuffix(input, ".input") {
		test.Command = append([]string{"/bin/sh", "-c", `exec "$@" <"$0"`, input}, test.Command...)
	}

	test.Env, test.Timeout, test.ExpectsFailure = []string{timeoutFactorSetting}, glibcTimeout, command.ExpectsFailure
	test.Internal = slices.Contains(g.lists[folder].Internal, base)
	return test
}
