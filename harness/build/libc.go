package build

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/abilab-dev/abilab/harness/target"
)

// Libc is a C library for one ABI: what to link against, and what to put in a guest.
type Libc struct {
	Name    target.Libc
	Version string
	Key     string // a hash of the sysroot

	Sysroot     string
	IncludeDirs []string // on the host, in search order
	LinkDirs    []string // on the host; the first holds the shared libraries

	// Interpreter is the loader's path as programs name it.
	Interpreter string
	// GuestDir is where the guest's loader finds libraries.
	GuestDir string
	// LoaderFile and LibraryFile are on the host. For musl they are one file.
	LoaderFile, LibraryFile string
}

// DebianLibc describes the libc in a tree of Debian's packages.
func DebianLibc(sysroot string, name target.Libc, abi target.ABI, version, key string) (Libc, error) {
	info := abi.Info()
	in := func(parts ...string) string { return filepath.Join(sysroot, filepath.Join(parts...)) }
	found, _ := fs.Glob(os.DirFS(sysroot), "usr/lib/gcc/*/*/include")
	if len(found) != 1 {
		return Libc{}, fmt.Errorf("the sysroot %s should hold one gcc support folder, and holds %d", sysroot, len(found))
	}
	gccHeaders, gccLibraries := in(found[0]), in(path.Dir(found[0]), info.Multilib)
	systemHeaders := []string{in("usr/include", info.Multiarch), in("usr/include")}

	libc := Libc{Name: name, Version: version, Key: key, Sysroot: sysroot}
	if name == target.Musl {
		libc.IncludeDirs = append([]string{in("usr/include", info.MuslTriple), gccHeaders}, systemHeaders...)
		libc.Interpreter, libc.GuestDir = info.MuslLoader, "/usr/lib"
		libc.LinkDirs = []string{in("usr/lib", info.MuslTriple), gccLibraries}
		libc.LibraryFile = in("usr/lib", info.MuslTriple, "libc.so")
		libc.LoaderFile = libc.LibraryFile
		return libc, nil
	}
	libc.IncludeDirs = append([]string{gccHeaders}, systemHeaders...)
	libc.Interpreter, libc.GuestDir = info.GlibcLoader, info.GlibcDir
	libc.LinkDirs = []string{in(info.GlibcDir), gccLibraries}
	libc.LoaderFile, libc.LibraryFile = in(info.GlibcLoader), in(info.GlibcDir, "libc.so.6")
	return libc, nil
}

// GuestLoader is the path of the loader's file in a guest.
func (l Libc) GuestLoader() string { return path.Join(l.GuestDir, path.Base(l.Interpreter)) }

// GuestLibrary is the path of the C library's file in a guest.
func (l Libc) GuestLibrary() string {
	if l.LibraryFile == l.LoaderFile {
		return l.GuestLoader()
	}
	return path.Join(l.GuestDir, filepath.Base(l.LibraryFile))
}
