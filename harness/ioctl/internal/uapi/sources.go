package uapi

import (
	"fmt"
	"path/filepath"

	"github.com/abilab-dev/abilab/harness/internal/build"
)

// A user's files are copied to the cache, each to its absolute path below this folder, unless Sources.inPlace is set.
const copiesFolder = "abilab-host"

const maxFiles = 4000

// File is a C file: the absolute path of a user's file, or the #include name of a system header.
type File string

// isUserFile reports whether the file is on the host, and not one of the release's headers.
func (f File) isUserFile() bool { return filepath.IsAbs(string(f)) }

// Include returns the #include line for the file itself.
func (f File) Include() string {
	if f.isUserFile() {
		return "#include \"" + string(f) + "\"\n"
	}
	return fmt.Sprintf("#include <%s>\n", f)
}

// Sources are the files that are needed to compile a header.
type Sources struct {
	Header, SetupFile File
	// SetupIncludesHeader is set if the --setup file includes the header, which may have no include guard.
	SetupIncludesHeader bool
	// Headers are the include folders in which the compiler finds the user's files.
	Headers []build.CachedDir

	defines  []string
	includes []File
	// headerParts are the user's files whose ioctls are reported as part of the header.
	headerParts map[File]bool

	// inPlace is nil if the compiler reads copies of the user's files. Otherwise it lists the host files and folders
	// that the compiler reads directly. That is needed if abilab cannot tell from the #include lines which files to
	// copy, as with #include MACRO.
	inPlace              []string
	userDirs, systemDirs []string
}

// Toolchain returns a toolchain that can read the files when it is given Headers.
func (s Sources) Toolchain(t build.Toolchain) build.Toolchain {
	if s.inPlace != nil {
		t.Compiler = t.Compiler.WithHostFiles(s.inPlace...)
	}
	return t
}

// Include returns the #include line for a file, for the toolchain that Toolchain returns.
func (s Sources) Include(f File) string {
	if f.isUserFile() && s.inPlace == nil {
		return fmt.Sprintf("#include <%s%s>\n", copiesFolder, f)
	}
	return f.Include()
}
