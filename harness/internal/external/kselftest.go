package external

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/target"
)

// stressTests take many minutes under emulation, so they run only if the user gives their id.
var stressTests = Patterns{"kselftest/rseq/basic_percpu_ops*", "kselftest/rseq/run_param_test.sh"}

// archSpecificFolders maps each folder whose makefile assumes one architecture to the ABIs that it can be built for.
var archSpecificFolders = map[string][]target.ABI{
	"x86": {target.AMD64, target.I386}, "arm64": {target.ARM64}, "powerpc": {}, "riscv": {}, "sparc64": {},
}

// kselftestFolder builds the tests of one folder of the kernel's selftests.
type kselftestFolder struct {
	source build.TestSource
	name   string // such as x86 or arm64/abi
}

func (f *kselftestFolder) dir() string {
	return filepath.Join(f.source.Dir, build.SelftestsDir, f.name)
}

func (s *Set) addKselftests(ctx context.Context, p *provision.Provisioner, t target.Target, patterns Patterns) error {
	if !patterns.selectsAnyUnder(KselftestSuite) || !build.HasKselftests(t.ABI) {
		return nil
	}

	source, err := p.SelftestSource(ctx, t)
	if err != nil {
		return err
	}

	for _, name := range kselftestFolders(source, t.ABI, patterns) {
		var list build.KselftestList
		err := p.WithKselftests(ctx, t, source, name, func(k build.Kselftests) (err error) {
			list, err = k.List(ctx)
			return err
		})
		if err != nil {
			return err
		}

		folder := &kselftestFolder{source, name}
		for _, test := range slices.Concat(list.Programs, list.Scripts) {
			id := path.Join(KselftestSuite, name, test)
			if patterns.selectsAnyUnder(id) && (!stressTests.selectsAnyUnder(id) || patterns.hasExactID(id)) {
				s.add(id, Kselftest, "Linux, "+path.Join(build.SelftestsDir, name)).builders[t] = folder
			}
		}
	}
	return nil
}

var includesLibMk = regexp.MustCompile(`(?m)^include .*lib\.mk`)

// kselftestFolders returns the selected folders that have a Makefile for tests.
func kselftestFolders(source build.TestSource, abi target.ABI, patterns Patterns) (folders []string) {
	top := filepath.Join(source.Dir, build.SelftestsDir)
	_ = fs.WalkDir(os.DirFS(top), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || name == "." {
			return nil //nolint:nilerr // a name that selects no test is reported when the run is planned
		}

		abis, isForOneArch := archSpecificFolders[name]
		if isForOneArch && !slices.Contains(abis, abi) || !patterns.selectsAnyUnder(KselftestSuite, name) {
			return fs.SkipDir
		}
		if includesLibMk.MatchString(textfile.ReadOrEmpty(filepath.Join(top, name, "Makefile"))) {
			folders = append(folders, name)
		}
		return nil
	})
	return folders
}

func (f *kselftestFolder) build(
	ctx context.Context, p *provision.Provisioner, t target.Target, ids []string,
) (tests []Test, err error) {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = strings.TrimPrefix(id, path.Join(KselftestSuite, f.name)+"/")
	}

	var buildDir, libraryDir string
	var failures map[string]error
	err = p.WithKselftests(ctx, t, f.source, f.name, func(k build.Kselftests) (err error) {
		libraryDir = k.Libraries + t.ABI.Info().GlibcDir
		buildDir, failures, err = k.Build(ctx, names)
		return err
	})
	if err != nil {
		return nil, err
	}

	// As after make install, the programs are beside the scripts, and the scripts' helpers are in ../kselftest.
	guestDir := path.Join("/kselftest", f.name)
	folders := []Folder{
		{Host: buildDir, Guest: guestDir}, {Host: f.dir(), Guest: guestDir},
		{Host: filepath.Join(f.source.Dir, build.SelftestsDir, "kselftest"), Guest: "/kselftest/kselftest"},
	}

	for i, name := range names {
		test := Test{
			ID: ids[i], Convention: Kselftest, File: filepath.Join(buildDir, name), Folders: folders,
			LibraryDirs: []string{buildDir, libraryDir}, Timeout: f.timeout(), KernelOptions: f.kernelOptions(),
		}
		if failure := failures[name]; failure != nil {
			test.BuildError = failure.Error()
		} else if !hostpath.Exists(test.File) {
			test.File = filepath.Join(f.dir(), name)
		}
		tests = append(tests, test)
	}
	return tests, nil
}

var (
	timeoutSetting = regexp.MustCompile(`(?m)^timeout=(\d+)`)
	optionLine     = regexp.MustCompile(`(?m)^(CONFIG_\w+)=[ym]`)
)

// timeout returns the limit in the folder's settings file, made longer for an emulated CPU.
func (f *kselftestFolder) timeout() time.Duration {
	const kselftestDefault, slowdown, maxTimeout = 45 * time.Second, 2, time.Hour

	limit := kselftestDefault
	if match := timeoutSetting.FindStringSubmatch(textfile.ReadOrEmpty(f.dir() + "/settings")); match != nil {
		seconds, _ := strconv.ParseInt(match[1], 10, 32) // on overflow, ParseInt returns the largest int32
		limit = time.Duration(seconds) * time.Second
	}
	if limit == 0 {
		return maxTimeout
	}
	return min(slowdown*limit, maxTimeout)
}

// kernelOptions returns the options in the folder's config file.
func (f *kselftestFolder) kernelOptions() (options []string) {
	for _, match := range optionLine.FindAllStringSubmatch(textfile.ReadOrEmpty(f.dir()+"/config"), -1) {
		options = append(options, match[1])
	}
	return options
}
