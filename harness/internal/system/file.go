package system

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/internal/tomlfile"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/images"
)

const (
	fileFormat = 1
	extension  = ".toml"
)

// BuiltIn returns the names of the systems that come with abilab.
func BuiltIn() (names []string) {
	files, _ := fs.Glob(images.Systems, "systems/*"+extension) // the pattern is well formed
	for _, file := range files {
		names = append(names, strings.TrimSuffix(path.Base(file), extension))
	}
	return names
}

// IsFile reports whether a --system value is a path, which has a slash or ends in .toml, and not a built-in name.
func IsFile(nameOrPath string) bool {
	return strings.Contains(nameOrPath, "/") || strings.EqualFold(filepath.Ext(nameOrPath), extension)
}

// Load reads a built-in system by its name, or the user's own by its path.
func Load(nameOrPath string) (*Description, error) {
	if !IsFile(nameOrPath) {
		file := "systems/" + normalize(nameOrPath) + extension
		text, err := fs.ReadFile(images.Systems, file)
		if err != nil {
			return nil, fmt.Errorf("unknown system %q: choose from %s, or give the path of a %s file", nameOrPath,
				strings.Join(BuiltIn(), ", "), extension)
		}
		return Parse(string(text), "images/"+file, "")
	}

	text, err := textfile.ReadFile(nameOrPath)
	if err != nil {
		return nil, err
	}

	file, err := hostpath.Abs(nameOrPath)
	if err != nil {
		return nil, err
	}
	return Parse(text, nameOrPath, filepath.Dir(file))
}

// Parse parses the text of a system file. Relative paths in it are relative to dir.
func Parse(text, file, dir string) (*Description, error) {
	s := &Description{File: file, Dir: dir}
	var err error
	if s.Source, err = tomlfile.Decode(file, text, fileFormat, s); err != nil {
		return nil, err
	}

	s.applyDefaults()
	if err := s.validate(); err != nil {
		return nil, err
	}
	return s, nil
}

// Errorf returns an error that begins with the file and line of a key, such as "compile.command".
func (s *Description) Errorf(key, format string, args ...any) error {
	return s.Source.Errorf(key, format, args...)
}

func normalize(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

// applyDefaults sets the default values, and converts case-insensitive values to lower case.
func (s *Description) applyDefaults() {
	s.Name = normalize(cmp.Or(s.Name, strings.TrimSuffix(filepath.Base(s.File), filepath.Ext(s.File))))
	if s.Arch != "" {
		s.ABI = cmp.Or(s.ABI, s.Arch.Native())
	}

	for i, libc := range s.Libcs {
		s.Libcs[i] = target.Libc(normalize(string(libc)))
	}

	for i, feature := range s.Offers {
		s.Offers[i] = normalize(feature)
	}

	for i, option := range s.Run.KernelNeeds {
		s.Run.KernelNeeds[i] = strings.TrimSuffix(strings.ToUpper(normalize(option)), "=Y")
	}

	if s.DebianLibc() {
		// The zero Target has the features of Debian's libcs.
		notInDebian := func(name string) bool { return !(target.Target{}).Offers(features[name]) }
		s.Offers = slices.DeleteFunc(slices.Sorted(maps.Keys(features)), notInDebian)
	} else if slices.Contains(s.Libcs, target.Glibc) {
		s.Compile.Macro = cmp.Or(s.Compile.Macro, glibcMacro)
	}

	s.Debian.Release = cmp.Or(s.Debian.Release, target.Trixie)
	s.Compile.Threads = normalize(cmp.Or(s.Compile.Threads, pthreads))
	s.Expect.ErrnoLocation = normalize(s.Expect.ErrnoLocation)
	s.Run.Folder = cmp.Or(s.Run.Folder, "/tmp")
}

// HostPath makes a path from the system file absolute. The placeholder {here} stands for that file's folder. A path
// that starts with another placeholder, such as {sysroot}, is returned unchanged, and is expanded later.
func (s *Description) HostPath(filePath string) string {
	if rest, underHome := strings.CutPrefix(filePath, "~/"); underHome {
		return joinAndResolve(os.Getenv("HOME"), rest)
	} else if rest, underHere := strings.CutPrefix(filePath, "{here}/"); underHere {
		return joinAndResolve(s.Dir, rest)
	}
	if filePath == "" || filepath.IsAbs(filePath) || strings.HasPrefix(filePath, "{") {
		return filePath
	}
	return joinAndResolve(s.Dir, filePath)
}

// joinAndResolve returns the absolute path of dir/relative. It returns an unresolvable path as it is, so that the error
// is reported when the path is opened.
func joinAndResolve(dir, relative string) string {
	path := dir + "/" + relative
	if resolved, err := hostpath.Abs(path); err == nil {
		return resolved
	}
	return path
}

// HostCommand applies HostPath to the first word of a command, unless that is a name to look up on PATH.
func (s *Description) HostCommand(command []string) []string {
	if !strings.Contains(command[0], "/") {
		return command
	}
	return append([]string{s.HostPath(command[0])}, command[1:]...)
}
