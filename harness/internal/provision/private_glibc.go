package provision

import (
	"bytes"
	"debug/elf"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
)

// privateLoader is no longer than the path of any ABI's loader, so it can overwrite one in PT_INTERP.
const privateLoader = "/lib/ld-debian.so"

// privateGlibc moves Debian's glibc to other paths in the guest, for when the libc under test uses the same file names.
// The programs of --package need Debian's glibc, so they are edited to use the new paths. The libc under test keeps the
// usual paths, and its loader cannot find any part of Debian's glibc.
type privateGlibc struct {
	debianLoader, debianDir string
	// privateDir replaces debianDir in the search path of Debian's loader, so both have the same length.
	privateDir string
	// userGlibcDir is the folder in which the user's own glibc finds libraries. It is empty for any other libc.
	userGlibcDir string
}

func newPrivateGlibc(t target.Target, libcUnderTest sysroot.Libc) privateGlibc {
	info := t.ABI.Info()
	if info.Multilib != "" {
		info = t.Arch.Native().Info()
	}

	layout := privateGlibc{
		debianLoader: info.GlibcLoader, debianDir: info.GlibcDir,
		privateDir: strings.Replace(info.GlibcDir, "linux", "stock", 1),
	}
	if t.OwnLibc && t.ABI.Info().Multilib == "" {
		layout.userGlibcDir = libcUnderTest.GuestDir
	}
	return layout
}

// packageFiles makes the programs use the private loader, and lets the user's glibc find the libraries.
func (g privateGlibc) packageFiles(files []qemu.PackageFile) (guestFiles []qemu.PackageFile) {
	for _, file := range files {
		file.Edit = g.setInterpreter
		guestFiles = append(guestFiles, file)

		dir, name := path.Dir(file.Path), path.Base(file.Path)
		if dir == g.debianDir && g.userGlibcDir != "" && g.userGlibcDir != dir && strings.Contains(name, ".so.") {
			link := qemu.TreeFile{
				Path: path.Join(g.userGlibcDir, name), Mode: fs.ModeSymlink, Content: []byte(file.Path),
			}
			guestFiles = append(guestFiles, qemu.PackageFile{TreeFile: link})
		}
	}
	return guestFiles
}

// glibcFiles moves the libraries of Debian's libc6, which is unpacked in root, and replaces its loader.
func (g privateGlibc) glibcFiles(root string, files []qemu.PackageFile) []qemu.PackageFile {
	loader := qemu.TreeFile{Path: privateLoader, HostPath: filepath.Join(root, g.debianLoader), Mode: 0o755}
	guestFiles := []qemu.PackageFile{{TreeFile: loader, Edit: g.setSearchPath}}

	for _, file := range files {
		switch dir, name := path.Dir(file.Path), path.Base(file.Path); {
		case name == path.Base(g.debianLoader): // replaced by privateLoader
		case dir == g.debianDir && !file.Mode.IsDir():
			file.Path = path.Join(g.privateDir, name)
			guestFiles = append(guestFiles, file)
		case g.userGlibcDir != g.debianDir:
			// If both glibcs used one folder, the libc under test would load Debian's gconv modules.
			guestFiles = append(guestFiles, file)
		}
	}
	return guestFiles
}

func (g privateGlibc) setInterpreter(content []byte) error {
	file, err := elf.NewFile(bytes.NewReader(content))
	if err != nil {
		return nil //nolint:nilerr // only ELF files have an interpreter
	}

	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP && segment.Off < uint64(len(content)) &&
			bytes.HasPrefix(content[segment.Off:], []byte(g.debianLoader+"\x00")) {
			copy(content[segment.Off:], privateLoader+"\x00")
		}
	}
	return nil
}

// setSearchPath replaces the first of the loader's system_dirs (see glibc's elf/dl-load.c). With a merged /usr, the
// second is the same folder, so the packages' other libraries are still found.
func (g privateGlibc) setSearchPath(loader []byte) error {
	withoutUsr := func(dir string) string { return strings.TrimPrefix(dir, "/usr") }

	offset := bytes.Index(loader, []byte(withoutUsr(g.debianDir)+"/\x00"+g.debianDir+"/\x00"))
	if offset < 0 {
		return errors.New("cannot separate Debian's glibc from the libc under test: unknown search path in its loader")
	}

	copy(loader[offset:], withoutUsr(g.privateDir))
	return nil
}
