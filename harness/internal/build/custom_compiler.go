package build

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/progress"
)

// CustomCompiler is the compiler command line from a system file (the TOML file given with --system). It replaces the
// command line that abilab derives for glibc and musl.
type CustomCompiler struct {
	Command, Flags, Link []string // Link has the flags that go last, and only when linking
	// OtherCRT replaces Flags if Spec.OtherCRT is set, to select a second C runtime.
	OtherCRT     []string
	Placeholders Placeholders
	Windows      bool
	// WarningsAreErrors turns warnings into errors. It is off for a user's compiler, which may print warnings that
	// abilab's own compilers do not.
	WarningsAreErrors bool
}

// Placeholders maps each placeholder of a system file, such as {sysroot}, to a host folder.
type Placeholders map[string]string

// Expand replaces the placeholders in words. toolboxPath translates each folder to its path in the toolbox.
func (p Placeholders) Expand(toolboxPath pathMapper, words ...string) []string {
	var pairs []string
	for word, dir := range p {
		pairs = append(pairs, word, toolboxPath(dir))
	}
	expandedWords, replacer := make([]string, len(words)), strings.NewReplacer(pairs...)
	for i, word := range words {
		expandedWords[i] = replacer.Replace(word)
	}
	return expandedWords
}

func (c *CustomCompiler) args(spec Spec, linkInputs []Artifact, toolboxPath pathMapper) []string {
	flags := c.Flags
	if spec.OtherCRT {
		flags = c.OtherCRT
	}

	args := slices.Concat(c.Placeholders.Expand(toolboxPath, c.Command...), []string{"-O2"}, spec.quotedIncludeFlags())
	if !spec.CompilerDefaults {
		args = append(args, "-std=gnu11", "-D_GNU_SOURCE")
	}
	if !spec.CompilerDefaults && c.WarningsAreErrors {
		args = append(args, warningFlags...)
	}

	args = slices.Concat(args, c.Placeholders.Expand(toolboxPath, flags...), spec.Flags, []string{spec.Source},
		spec.MoreSources, spec.UserFlags)
	switch {
	case spec.Kind == Object:
		return append(args, "-c")
	case spec.Kind == StaticProgram:
		args = append(args, "-static")
	case spec.Kind == Library && c.Windows:
		args = append(args, "-shared")
	case spec.Kind == Library:
		args = append(args, "-shared", "-Wl,-soname,"+spec.Name)
	}

	if len(spec.Libraries) > 0 && !c.Windows {
		args = append(args, "-Wl,-rpath,$ORIGIN", "-Wl,--allow-shlib-undefined", "-Wl,--no-as-needed")
	}

	for _, artifact := range linkInputs {
		args = append(args, toolboxPath(artifact.Path))
	}
	return append(args, c.Placeholders.Expand(toolboxPath, c.Link...)...)
}

// Script is the debian.setup script of a system file. It reads the unpacked packages in $SYSROOT and the tarball
// $SOURCE, and writes what it builds to $BUILT.
type Script struct {
	Label, Text string
	Sysroot     CachedDir
	Source      Tarball
}

// Setup runs a script unless its result is cached, and returns the folder $BUILT.
func (c Compiler) Setup(ctx context.Context, script Script, display progress.Display) (CachedDir, error) {
	key := cache.Key(c.Key, script.Text, script.Sysroot.Key+script.Source.Key)
	dir, err := c.Cache.Dir(ctx, cache.Builds, key, func(dir string) error {
		defer display.Begin("building "+script.Label, 1).End()
		workDir, err := c.Cache.TempDir()
		if err != nil {
			return err
		}
		defer os.RemoveAll(workDir)

		w := Workspace{Dir: workDir, Label: script.Label, Compiler: c}
		if err := os.Mkdir(w.objPath(), 0o755); err != nil {
			return err
		}

		return w.runCommands(ctx, func(toolboxPath pathMapper) [][]string {
			return [][]string{{
				"env", "SYSROOT=" + toolboxPath(script.Sysroot.Dir), "BUILT=" + toolboxPath(dir),
				"SOURCE=" + toolboxPath(script.Source.Path), fmt.Sprint("JOBS=", runtime.NumCPU()),
				"GCC=" + c.Command, "HOST_GCC=" + c.HostCommand, "BINUTILS=" + c.Prefix, "sh", "-ec", script.Text,
			}}
		})
	})
	return CachedDir{dir, key}, err
}
