package build

import (
	"bytes"
	"debug/elf"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
)

// glibcLibraryFolders has the folder in which glibc builds each library.
var glibcLibraryFolders = map[string]string{
	"libc": ".", "libm": "math", "libmvec": "mathvec", "libdl": "dlfcn", "libpthread": "nptl", "librt": "rt",
	"libresolv": "resolv", "libanl": "resolv", "libutil": "login", "libnsl": "nis", "libthread_db": "nptl_db",
	"libBrokenLocale": "locale", "libc_malloc_debug": "malloc", "libnss_files": "nss", "libnss_compat": "nss",
	"libnss_dns": "resolv",
}

// installedFileByBuildPath maps paths in a build folder of glibc to the installed files that have their content.
func installedFileByBuildPath(libc sysroot.Libc) map[string]string {
	files := map[string]string{
		"elf/ld.so": libc.LoaderFile, "elf/" + path.Base(libc.Interpreter): libc.LoaderFile,
		"linkobj/libc.so": libc.LibraryFile,
	}

	dir := filepath.Dir(libc.LibraryFile)
	add := func(name, pattern string) {
		for _, installed := range hostpath.Glob(dir, pattern) {
			files[strings.ReplaceAll(name, "*", installed)] = filepath.Join(dir, installed)
		}
	}

	add("csu/*", "*crt?.o")
	add("csu/start.o", "crt1.o") // every program depends on it, and is linked with crt1.o
	for library, folder := range glibcLibraryFolders {
		add(folder+"/*", library+".so.[0-9]")
		add(folder+"/"+library+".so", library+".so.[0-9]")
		add(folder+"/*", library+"_nonshared.a")
		add(folder+"/*", library+".a")
		add(folder+"/"+library+".a", library+"-[0-9]*.a") // if this exists, the installed libm.a is a linker script
	}
	return files
}

// copyLibcToBuildFolder copies the libc under test into the build folder. It returns the arguments that keep make from
// rebuilding those files.
func (g GlibcTests) copyLibcToBuildFolder(libc sysroot.Libc) (makeArgs func(pathMapper) []string, err error) {
	files := installedFileByBuildPath(libc)
	makeArgs = func(toolboxPath pathMapper) (args []string) {
		for name := range files {
			args = append(args, "--old-file="+toolboxPath(g.objPath(name)))
		}
		return args
	}
	if textfile.ReadOrEmpty(g.objPath(libcKeyFile)) == libc.Key {
		return makeArgs, nil
	}

	// make does not relink a program when a file given with --old-file changes. So remove every file that was linked
	// before the libc or the source changed.
	err = errors.Join(g.removeMatches(libcKeyFile, "*/*.out"), g.removeLinkedFiles())
	for name, installed := range files {
		content, readErr := os.ReadFile(installed)
		err = errors.Join(err, readErr, os.MkdirAll(filepath.Dir(g.objPath(name)), 0o755),
			os.RemoveAll(g.objPath(name)), os.WriteFile(g.objPath(name), content, 0o755))
	}
	if err != nil {
		return nil, err
	}
	return makeArgs, g.write(libcKeyFile, libc.Key)
}

func (g GlibcTests) removeLinkedFiles() error {
	const typeOffset = 16 // of e_type in an ELF header

	return filepath.WalkDir(g.objPath(), func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}

		header, err := textfile.FirstBytes(name, typeOffset+1)
		if bytes.HasPrefix(header, []byte(elf.ELFMAG)) && elf.Type(header[len(header)-1]) != elf.ET_REL {
			return os.Remove(name)
		}
		return err
	})
}
