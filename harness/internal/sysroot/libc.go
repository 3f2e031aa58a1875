// Package sysroot describes a C library for one ABI, and recognises whether a user's libc is a source tree, a build
// folder or a DESTDIR.
//
// A system file is a TOML file, given with --system, that describes another libc or operating system.
package sysroot

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/target"
)

// Libc is a C library for one ABI: what to link against, and what to put in a guest.
type Libc struct {
	Name    target.Libc
	ABI     target.ABI
	Version string
	Key     string // a hash of all its files
	// Flags are the variables, such as CFLAGS=-O3, that a user's libc was built with.
	Flags []string
	// SourceTree is the user's source tree, if the libc came with one.
	SourceTree string

	// Root is the compiler's --sysroot. The linker resolves absolute paths in the libc's linker scripts below this
	// folder.
	Root        string
	IncludeDirs []string // on the host, in search order
	LinkDirs    []string // on the host
	// DynamicLinkRoot and DynamicLinkKey are the Root and Key for dynamic links. They are set for a user's libc: see
	// ForDynamicLink.
	DynamicLinkRoot, DynamicLinkKey string

	// Interpreter is the loader's path in the PT_INTERP of programs.
	Interpreter string
	// GuestDir is where the guest's loader finds libraries.
	GuestDir string
	// LoaderFile and LibraryFile are on the host. For musl they are one file.
	LoaderFile, LibraryFile string

	// FromSystemFile is set for a libc that a system file describes. That system's compiler finds the libc without
	// flags from abilab, and only Files are installed in the guest.
	FromSystemFile bool
	Files          map[string]string // the file on the host, for each path in the guest
	totalFileBytes int64
}

// Support lists the files that a build needs besides the libc: gcc's headers and libraries, and the kernel's headers.
type Support struct {
	Key           string
	GCCHeaders    string
	GCCLibraries  []string // libgcc.a's folder, then libgcc_s's
	SystemHeaders []string // the ABI's own folder, then the folder that all ABIs share
}

var gccHeaderDirPattern = regexp.MustCompile(`/usr/lib/gcc/[^/]+/[^/]+/include$`)

// IsGCCHeaders reports whether one of a libc's IncludeDirs is Support.GCCHeaders.
func IsGCCHeaders(dir string) bool { return gccHeaderDirPattern.MatchString(dir) }

// DebianSupport finds the Support files in a tree of Debian packages.
func DebianSupport(root, key string, abi target.ABI) (Support, error) {
	info := abi.Info()
	includeDirs := hostpath.Glob(root, "usr/lib/gcc/*/*/include")
	if len(includeDirs) != 1 {
		return Support{}, fmt.Errorf("%s should have one gcc include folder, but has %d", root, len(includeDirs))
	}

	return Support{
		Key: key, GCCHeaders: filepath.Join(root, includeDirs[0]),
		GCCLibraries: []string{
			filepath.Join(root, path.Dir(includeDirs[0]), info.Multilib), filepath.Join(root, info.GlibcDir),
		},
		SystemHeaders: []string{filepath.Join(root, "usr/include", info.Multiarch), filepath.Join(root, "usr/include")},
	}, nil
}

// Debian describes the libc in a tree of Debian's packages.
func Debian(root, key string, name target.Libc, abi target.ABI, version string) (Libc, error) {
	support, err := DebianSupport(root, key, abi)
	if err != nil {
		return Libc{}, err
	}

	info := abi.Info()
	libc := Libc{Name: name, ABI: abi, Version: version, Key: key, Root: root}
	if name == target.Musl {
		libc.setMuslPaths(filepath.Join(root, "usr/include", info.MuslTriple),
			filepath.Join(root, "usr/lib", info.MuslTriple), support)
		return libc, nil
	}

	libc.IncludeDirs = append([]string{support.GCCHeaders}, support.SystemHeaders...)
	libc.Interpreter, libc.GuestDir, libc.LinkDirs = info.GlibcLoader, info.GlibcDir, support.GCCLibraries
	libc.LoaderFile = filepath.Join(root, info.GlibcLoader)
	libc.LibraryFile = filepath.Join(root, info.GlibcDir, glibcFile)
	return libc, nil
}

const (
	glibcFile = "libc.so.6"
	muslFile  = "libc.so"
)

func (l *Libc) setMuslPaths(headers, libraries string, support Support) {
	l.IncludeDirs = append([]string{headers, support.GCCHeaders}, support.SystemHeaders...)
	l.Interpreter, l.GuestDir = l.ABI.Info().MuslLoader, "/usr/lib"
	l.LinkDirs = []string{libraries, support.GCCLibraries[0]}
	l.LibraryFile = filepath.Join(libraries, muslFile)
	l.LoaderFile = l.LibraryFile
}

// GuestLoader is the path of the loader's file in a guest.
func (l Libc) GuestLoader() string { return path.Join(l.GuestDir, path.Base(l.Interpreter)) }

// GuestLibrary is the path of the C library's file in a guest.
func (l Libc) GuestLibrary() string {
	if l.Name == target.Musl {
		return l.GuestLoader()
	}
	return path.Join(l.GuestDir, glibcFile)
}
