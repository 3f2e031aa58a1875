package guestexec

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/usrmerge"
	"github.com/abilab-dev/abilab/harness/target"
)

// dependencies searches the host for the libraries that an ELF file needs. If file is "", it finds only the libraries
// in LD_PRELOAD and LD_AUDIT.
func (in *installer) dependencies(file string) ([]elffile.Dependency, error) {
	search := elffile.Search{
		Program: file, LibraryPath: in.getenv("LD_LIBRARY_PATH"),
		Preload: strings.Fields(strings.ReplaceAll(in.getenv("LD_PRELOAD"), ":", " ")),
		Audit:   strutil.Split(in.getenv("LD_AUDIT"), ":"),
	}
	if file == "" && len(search.Preload)+len(search.Audit) == 0 {
		return nil, nil
	}

	// BeforeCache and AfterCache are the folders to search before and after ld.so.cache.
	guestLibc := elffile.ReplacementLibc{Name: target.Glibc, ABI: in.libc.ABI, Has: in.partOfLibc}
	guestLibc.BeforeCache = slices.Clone(in.libc.LinkDirs)
	if program := in.Program.File; program != "" {
		guestLibc.BeforeCache = append(guestLibc.BeforeCache, filepath.Dir(realPath(program)), filepath.Dir(program))
	}

	info := in.libc.ABI.Info()
	if dir := in.vm.PackageDir(); dir != "" && in.Target.Libc == target.Glibc {
		guestLibc.BeforeCache = append(guestLibc.BeforeCache, dir+info.GlibcDir)
	}

	switch in.Target.Libc {
	case target.Musl:
		guestLibc.Name = target.Musl
	case target.Glibc:
		// The first folder of this list is also the value of the loader's $LIB.
		guestLibc.AfterCache = []string{
			strings.TrimPrefix(info.GlibcDir, "/usr"), info.GlibcDir, path.Join("/usr", info.Configure, "lib"),
			"/usr/lib64", "/usr/lib", "/usr/lib32",
		}
	}

	guestLibc.AfterCache = append(guestLibc.AfterCache, in.Program.runpath...)

	search.Libc = guestLibc
	return in.FindLibraries(search)
}

func (c Command) getenv(name string) string {
	return strutil.Lookup(environment(c.Env), name)
}

// partOfLibc reports whether a library must come from the target's libc. libgcc_s is an exception: the libc's sysroot
// has it, but a program may use its own copy.
func (in *installer) partOfLibc(name string) bool {
	return name == path.Base(in.libc.Interpreter) || !strings.HasPrefix(name, "libgcc_s.") && in.inSysroot(name)
}

func (in *installer) inSysroot(name string) bool {
	return slices.ContainsFunc(in.libc.GuestFiles(), func(file string) bool { return path.Base(file) == name }) ||
		slices.ContainsFunc(in.libc.LinkDirs, func(dir string) bool {
			_, err := target.ABIOfFile(filepath.Join(dir, name))
			return err == nil
		})
}

// installLibrary installs a library so that the guest's loader finds the same file as the host's loader would.
func (in *installer) installLibrary(ctx context.Context, lib elffile.Dependency) error {
	name := path.Base(lib.Name)
	standardPath := path.Join(in.libc.GuestDir, name)
	isStandardPath := func(file string) bool { return usrmerge.Path(file) == usrmerge.Path(standardPath) }

	if dir := in.vm.PackageDir(); dir != "" && hostpath.Within(lib.Path, dir) {
		return nil // it is from a --package, and so is already in the guest
	}

	if lib.Path == "" || slices.Contains(in.libc.LinkDirs, path.Dir(lib.Path)) ||
		isStandardPath(realPath(lib.Path)) && in.inSysroot(name) {
		if err := in.libc.InstallLibrary(ctx, in.vm, name); err != nil || name == lib.Name {
			return err
		}
		return in.linkToTargetLibrary(ctx, lib.Name, standardPath)
	}

	file, err := in.recreateInGuest(ctx, lib.Path)
	if err != nil || name != lib.Name || isStandardPath(file) {
		return err
	}

	// Link the library into the standard folder. The guest has no ld.so.cache, and its loader searches neither the
	// program's folder nor the host's library folders.
	return in.link(ctx, standardPath, file)
}

// linkToTargetLibrary handles a program that names a libc library by path. It links that path to the target's library.
func (in *installer) linkToTargetLibrary(ctx context.Context, name, libraryPath string) error {
	if _, err := os.Stat(path.Dir(name)); err != nil {
		return nil //nolint:nilerr // the path exists only in the guest
	}

	dir, err := in.recreateInGuest(ctx, name[:strings.LastIndex(name, "/")+1])
	if name = path.Join(dir, path.Base(name)); err != nil || usrmerge.Path(name) == usrmerge.Path(libraryPath) {
		return err
	}
	return in.link(ctx, name, libraryPath)
}
