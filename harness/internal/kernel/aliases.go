package kernel

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
)

// moduleAliases is the MODULE_ALIAS patterns of one module.
type moduleAliases struct {
	Name     string
	Patterns []string
}

// modulesWithAlias returns the modules that have the given alias, in the order of modules.order.
//
// There is no modules.alias, because depmod has not been run, so the aliases are read from the modules. Decompressing
// all the modules of a Debian kernel is slow. They are therefore read in groups, and the search stops at the first
// group that has a match.
func (k *Kernel) modulesWithAlias(ctx context.Context, alias string) ([]string, error) {
	for _, entry := range k.builtInModinfo() {
		name, pattern, ok := strings.Cut(entry, ".alias=")
		if ok && matchesAlias([]string{pattern}, alias) {
			return []string{withUnderscores(name)}, nil
		}
	}

	for _, files := range k.moduleGroups(alias) {
		modules, err := k.cachedAliases(ctx, files)
		if err != nil {
			return nil, err
		}

		var names []string
		for _, module := range modules {
			if matchesAlias(module.Patterns, alias) {
				names = append(names, module.Name)
			}
		}
		if names != nil {
			return names, nil
		}
	}
	return nil, nil
}

func (k *Kernel) builtInModinfo() modinfo {
	entries, _ := os.ReadFile(filepath.Join(k.Modules, "modules.builtin.modinfo")) // since Linux 5.2
	return strutil.Split(string(entries), "\x00")
}

// driverAlias matches the aliases by which the kernel and udev request drivers. Most of Debian's modules
// (five sixths) are drivers. They are searched only for such an alias, so that a misspelt name fails quickly.
var driverAlias = regexp.MustCompile(
	`:|^(?:block|char|dm|fs|md|net|netdev|nvmet|ppp|rdma|rtnl|snd|sound|team|tty|w1)_|^raid\d`)

// moduleGroups returns the files of the modules that may have the alias, grouped by top-level folder, with the most
// likely group first.
func (k *Kernel) moduleGroups(alias string) [][]string {
	const algorithms, filesystems, network, others = 0, 1, 2, 3
	groups := make([][]string, others+1)
	for entry := range strings.FieldsSeq(textfile.ReadOrEmpty(filepath.Join(k.Modules, "modules.order"))) {
		group := others
		switch folder, _, _ := strings.Cut(strings.TrimPrefix(entry, "kernel/"), "/"); folder {
		case "arch", "block", "crypto", "lib":
			group = algorithms
		case "fs":
			group = filesystems
		case "net":
			group = network
		}
		groups[group] = append(groups[group], withCompressionSuffix(k.pathOfOrderEntry(entry)))
	}

	if strings.HasPrefix(alias, "net_") {
		groups[filesystems], groups[network] = groups[network], groups[filesystems]
	}
	if !driverAlias.MatchString(alias) {
		return groups[:others]
	}
	return groups
}

func (k *Kernel) cachedAliases(ctx context.Context, files []string) ([]moduleAliases, error) {
	var existingFiles, fileStamps []string
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			existingFiles = append(existingFiles, file)
			fileStamps = append(fileStamps, fmt.Sprint(filepath.Base(file), info.Size(), info.ModTime().UnixNano()))
		}
	}
	if k.Cache == nil {
		return readAliases(ctx, existingFiles)
	}

	const name = "aliases.json"
	key := cache.Key(name, k.Key, cache.Key(fileStamps...))
	dir, err := k.Cache.Dir(ctx, cache.Builds, key, func(dir string) error {
		modules, err := readAliases(ctx, existingFiles)
		if err != nil {
			return err
		}
		return cache.WriteJSON(filepath.Join(dir, name), modules)
	})
	if err != nil {
		return nil, err
	}
	return cache.ReadJSON[[]moduleAliases](filepath.Join(dir, name))
}

func readAliases(ctx context.Context, files []string) ([]moduleAliases, error) {
	modules := make([]moduleAliases, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, file := range files {
		group.Go(func() error {
			if err := context.Cause(ctx); err != nil {
				return err
			}

			module, err := ReadModule(file)
			modules[i] = moduleAliases{module.Name, module.modinfo().all("alias")}
			return err
		})
	}
	return modules, group.Wait()
}

// matchesAlias reports whether one of the shell patterns matches an alias that is written with underscores.
func matchesAlias(patterns []string, alias string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		// Replace dashes with underscores, except between brackets, where a dash is a range.
		parts := strings.Split(pattern, "[")
		for i, part := range parts {
			end := 0
			if i > 0 {
				end = strings.Index(part, "]") + 1
			}
			parts[i] = part[:end] + withUnderscores(part[end:])
		}

		matched, _ := path.Match(strings.Join(parts, "["), alias)
		return matched
	})
}
