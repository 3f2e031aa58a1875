package build

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// flagWithoutFile matches the compiler flags that are known to make it read no file of the user's.
var flagWithoutFile = regexp.MustCompile(
	`^-([ODUgm].*|W[^,]*|f[\w-]+(=[\w-]+)?|std=.*|l[\w+.-]+|pthread|static.*|(no-)?pie|pedantic.*|rdynamic|w)$`)

// readsOtherFiles reports whether a build may read files of the user's other than s.Source and the files that it
// includes.
func (s Spec) readsOtherFiles() bool {
	return len(s.MoreSources) > 0 ||
		slices.ContainsFunc(s.UserFlags, func(flag string) bool { return !flagWithoutFile.MatchString(flag) })
}

// otherHostPaths returns the files and folders that MoreSources and UserFlags name.
func (s Spec) otherHostPaths() []string {
	paths := slices.Clone(s.MoreSources)
	for _, flag := range s.UserFlags {
		for _, part := range strutil.Split(flag, ",=") {
			if i := strings.IndexAny(part, "./"); strings.HasPrefix(part, "-") && i > 0 {
				part = part[i:] // the folder of -I, -L and the like
			}
			if part != "/" && hostpath.Exists(part) {
				paths = append(paths, part)
			}
		}
	}
	return paths
}

// applyUserFlags keeps UserFlags from selecting another libc, and sets Kind if they ask for a static program.
func (t Toolchain) applyUserFlags(spec *Spec) (err error) {
	if spec.Kind == Program && slices.Contains(spec.UserFlags, "-static-pie") {
		spec.Kind = StaticPIE
	} else if spec.Kind == Program && slices.Contains(spec.UserFlags, "-static") {
		spec.Kind = StaticProgram
	}

	if t.CustomCompiler == nil {
		spec.UserFlags, err = t.WithoutOtherLibcs(spec.UserFlags)
	}
	return err
}

// PackageFlags returns flags that let the compiler and the linker find the files of the additional Debian packages in
// t.Packages, after those of the libc.
func (t Toolchain) PackageFlags(toolboxPath pathMapper) (flags []string) {
	if t.Packages.Dir == "" {
		return nil
	}

	info, root := t.ABI.Info(), toolboxPath(t.Packages.Dir)
	return []string{
		"-idirafter", filepath.Join(root, "usr/include", info.Multiarch),
		"-idirafter", filepath.Join(root, "usr/include"),
		"-L", filepath.Join(root, info.GlibcDir),
	}
}

// withHostCachePaths replaces the cache's path in a toolbox with its path on the host, which the user can open.
func (c Compiler) withHostCachePaths(messages string, toolboxPath pathMapper) string {
	inToolbox := regexp.MustCompile(`(^|[\s'"(])` + regexp.QuoteMeta(toolboxPath(c.Cache.Root())) + `/`)
	return inToolbox.ReplaceAllString(messages, "${1}"+strings.ReplaceAll(c.Cache.Root(), "$", "$$")+"/")
}
