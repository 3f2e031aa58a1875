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

// Foreign is the compiler command line from a system file. It replaces the command line that abilab derives for glibc
// and musl.
type Foreign struct {
	Command, Flags, Link []string
	// OtherCRT replaces Flags if Spec.OtherCRT is set, to select a second C runtime.
	OtherCRT     []string
	Placeholders Placeholders
	Windows      bool
	// Strict turns warnings into errors. It is off for a user's compiler, which may warn where the tested compilers do
	// not.
	Strict bool
}

// Placeholders maps each placeholder of a system file, such as {sysroot}, to a host folder.
type Placeholders map[string]string

// Expand replaces the placeholders in words. boxPath translates each folder to its path in the toolbox.
func (p Placeholders) Expand(boxPath pathMapper, words ...string) []string {
	var pairs []string
	for word, dir := range p {
		pairs = append(pairs, word, boxPath(dir))
	}
	expandedWords, replacer := make([]string, len(words)), strings.NewReplacer(pairs...)
	for i, word := range words {
		expandedWords[i] = replacer.Replace(word)
	}
	return expandedWords
}

func (f *Foreign) args(spec Spec, linkInputs []Artifact, boxPath pathMapper) []string {
	flags := f.Flags
	if spec.OtherCRT {
		flags = f.OtherCRT
	}

	args := slices.Concat(f.Placeholders.Expand(boxPath, f.Command...), []string{"-O2"}, spec.quoteFlags())
	if !spec.Plain {
		args = append(args, "-std=gnu11", "-D_GNU_SOURCE")
	}
	if !spec.Plain && f.Strict {
		args = append(args, warnings...)
	}

	args = slices.Concat(args, f.Placeholders.Expand(boxPath, flags...), spec.Flags, []string{spec.Source})
	switch {
	case spec.Kind == Object:
		return append(args, "-c")
	case spec.Kind == StaticProgram:
		args = append(args, "-static")
	case spec.Kind == Library && f.Windows:
		args = append(args, "-shared")
	case spec.Kind == Library:
		args = append(args, "-shared", "-Wl,-soname,"+spec.Name)
	}

	if len(spec.Libraries) > 0 && !f.Windows {
		args = append(args, "-Wl,-rpath,$ORIGIN", "-Wl,--allow-shlib-undefined", "-Wl,--no-as-needed")
	}

	for _, artifact := range linkInputs {
		args = append(args, boxPath(artifact.Path))
	}
	return append(args, f.Placeholders.Expand(boxPath, f.Link...)...)
}

// Script is the debian.setup script of a system file. It reads the unpacked packages in $SYSROOT, and writes what it
// builds to $BUILT.
type Script struct {
	Label, Text string
	Sysroot     Headers
}

// Setup runs a script unless its result is cached, and returns the folder $BUILT.
func (c Compiler) Setup(ctx context.Context, script Script, display progress.Display) (Headers, error) {
	key := cache.Key(c.Key, script.Text, script.Sysroot.Key)
	dir, err := c.Cache.Dir(ctx, cache.Builds, key, func(dir string) error {
		defer display.Begin("building "+script.Label, 1).End()
		work, err := c.Cache.TempDir()
		if err != nil {
			return err
		}
		defer os.RemoveAll(work)

		w := Workspace{Dir: work, Label: script.Label, Compiler: c}
		if err := os.Mkdir(w.objects(), 0o755); err != nil {
			return err
		}

		return w.commands(ctx, func(boxPath pathMapper) [][]string {
			return [][]string{{
				"env", "SYSROOT=" + boxPath(script.Sysroot.Dir), "BUILT=" + boxPath(dir),
				fmt.Sprint("JOBS=", runtime.NumCPU()),
				"GCC=" + c.Command, "HOST_GCC=" + c.HostCommand, "BINUTILS=" + c.Prefix, "sh", "-ec", script.Text,
			}}
		})
	})
	return Headers{dir, key}, err
}
