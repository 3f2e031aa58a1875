package external

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
)

// The limits on what is copied into a guest for a test. A guest keeps its files in its memory.
const (
	maxFiles = 5000
	maxBytes = 64 << 20
	// maxSubfolderBytes is less than the free space of a guest that other tests have used.
	maxSubfolderBytes = 16 << 20
)

// Folder is a host folder whose files are copied into the guest for a test.
type Folder struct {
	Host, Guest string
	// OnlyNamed limits the copy to the files whose names occur in the test's content or command line.
	OnlyNamed bool `json:",omitempty"`
}

func (f Folder) guestPath(hostPath string) string {
	return path.Join(f.Guest, strings.TrimPrefix(hostPath, f.Host))
}

// guestPath returns where a file of the test's folders is in the guest.
func (t Test) guestPath(hostPath string) string {
	i := slices.IndexFunc(t.Folders, func(f Folder) bool { return hostpath.Within(hostPath, f.Host) })
	return t.Folders[i].guestPath(hostPath)
}

// listing has the files of a Folder, with their paths in the guest.
type listing struct {
	files    []qemu.TreeFile
	byName   map[string][]qemu.TreeFile // the regular files and symlinks
	bytes    int64
	tooLarge bool // over maxFiles or maxBytes
}

func (r *Runner) list(folder Folder) *listing {
	if l := r.listings[folder]; l != nil {
		return l
	}

	found, _ := walk(folder.Host, maxFiles) // if a test needs an unreadable file, that test fails
	l := &listing{byName: map[string][]qemu.TreeFile{}}
	for _, file := range found {
		if unix.Access(file.path, unix.R_OK) != nil {
			continue
		}

		entry := qemu.TreeFile{Path: folder.guestPath(file.path), HostPath: file.path, Mode: file.info.Mode()}
		if file.linkTo != "" {
			entry.Mode, entry.Content = fs.ModeSymlink, []byte(folder.guestPath(file.linkTo))
		} else if !file.info.IsDir() {
			l.bytes += file.info.Size()
		}

		if l.files = append(l.files, entry); !file.info.IsDir() {
			l.byName[file.info.Name()] = append(l.byName[file.info.Name()], entry)
		}
	}

	if l.tooLarge = len(found) > maxFiles || l.bytes > maxBytes; !l.tooLarge && !folder.OnlyNamed {
		prepareExecutables(l.files)
	}
	if r.listings == nil {
		r.listings = map[Folder]*listing{}
	}
	r.listings[folder] = l
	return l
}

// prepareExecutables makes every program and script executable, and removes BOMs and CRLFs from the scripts, because
// each may be a test.
func prepareExecutables(files []qemu.TreeFile) {
	for i, file := range files {
		if !file.Mode.IsRegular() {
			continue
		}

		firstBytes, _ := textfile.FirstBytes(file.HostPath, magicBytes) // CopyTree reports an error
		if bytes.HasPrefix(firstBytes, elfMagic) {
			files[i].Mode |= 0o111
		} else if isScript(file.HostPath, file.Mode, firstBytes) {
			if content, err := os.ReadFile(file.HostPath); err == nil {
				files[i].Mode, files[i].Content = file.Mode|0o111, cleanScript(content)
			}
		}
	}
}

// filesFor returns the files to copy for a test. If some are left out because their folder is too large, note
// explains that to the user.
func (r *Runner) filesFor(test Test, exe executable) (files []qemu.TreeFile, note string, err error) {
	files = []qemu.TreeFile{exe.TreeFile}
	if test.Dir != "" {
		files = append(files, qemu.TreeFile{Path: test.Dir, Mode: fs.ModeDir | 0o755})
	}

	var searchByName []*listing
	for _, folder := range test.Folders {
		switch l := r.list(folder); {
		case folder.OnlyNamed:
			searchByName = append(searchByName, l)
		case l.tooLarge && r.smallSubfolder(folder, test) != nil:
			files = append(files, r.smallSubfolder(folder, test).files...)
			note = fmt.Sprintf("\n(%s has over %d MiB or %d files, so only the test's own folder was copied)",
				folder.Host, maxBytes>>20, maxFiles)
		case l.tooLarge:
			dir := filepath.Dir(test.File)
			if !hostpath.Within(dir, folder.Host) {
				dir = folder.Host
			}

			testFolder := Folder{Host: dir, Guest: folder.guestPath(dir), OnlyNamed: true}
			searchByName = append(searchByName, r.list(testFolder))
			note = fmt.Sprintf("\n(%s has over %d MiB or %d files, so only the files that the test names were copied)",
				folder.Host, maxBytes>>20, maxFiles)
		default:
			files = append(files, l.files...)
		}
	}

	if len(searchByName) == 0 {
		return files, note, nil
	}

	named, err := namedFiles(test, exe, searchByName)
	return append(files, named...), note, err
}

// smallSubfolder lists the subfolder that contains a test. It returns nil if that is too large to copy.
func (r *Runner) smallSubfolder(folder Folder, test Test) *listing {
	dir := filepath.Dir(test.File)
	if !hostpath.Within(dir, folder.Host) {
		return nil
	}

	if l := r.list(Folder{Host: dir, Guest: folder.guestPath(dir)}); !l.tooLarge && l.bytes <= maxSubfolderBytes {
		return l
	}
	return nil
}
