package watch

import (
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxCopiedBytes is the size up to which a file is copied, so that even overwriting it does not change the trace. A
// larger file is kept open.
const maxCopiedBytes = 1 << 20

// File is the content that a library had when it was loaded. It stays readable after the library is deleted.
type File struct {
	// Path is where the file was, without symbolic links.
	Path string
	// Info describes the file at HostPath.
	Info fs.FileInfo

	content *os.File
	version fileVersion
}

// HostPath returns a path by which this process can open the content.
func (f *File) HostPath() string { return descriptorPath(f.content) }

// IsUnchangedAt reports whether a path now leads to the same, unchanged file.
func (f *File) IsUnchangedAt(name string) bool {
	info, err := os.Stat(name)
	return err == nil && versionOf(info) == f.version
}

func (f *File) hasSameContent(other *File) bool {
	return f.Info.Size() == other.Info.Size() && f.checksum() == other.checksum()
}

func (f *File) checksum() uint32 {
	sum := crc32.NewIEEE()
	_, _ = io.Copy(sum, io.NewSectionReader(f.content, 0, f.Info.Size()))
	return sum.Sum32()
}

func descriptorPath(f *os.File) string { return fmt.Sprint("/proc/self/fd/", f.Fd()) }

// fileVersion identifies a file and its content.
type fileVersion struct {
	device, inode uint64
	size          int64
	modified      syscall.Timespec
}

func versionOf(info fs.FileInfo) fileVersion {
	stat, _ := info.Sys().(*syscall.Stat_t)
	return fileVersion{stat.Dev, stat.Ino, stat.Size, stat.Mtim}
}

// fileStore has one File for each file, however many processes load it.
type fileStore map[fileVersion]*File

// add takes the results of an open call, and puts the file in the store, which later closes it. It returns nil after
// any error.
func (s fileStore) add(file *os.File, err error) *File {
	if err != nil {
		return nil
	}

	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil
	} else if known := s[versionOf(info)]; known != nil {
		_ = file.Close()
		return known
	}

	name, _ := os.Readlink(descriptorPath(file))
	f := &File{Path: strings.TrimSuffix(name, " (deleted)"), Info: info, content: file, version: versionOf(info)}
	if info.Size() <= maxCopiedBytes {
		f.copyToMemory()
	}

	s[f.version] = f
	return f
}

// copyToMemory leaves the original open if the copy fails.
func (f *File) copyToMemory() {
	descriptor, err := unix.MemfdCreate("library", unix.MFD_CLOEXEC)
	if err != nil {
		return
	}

	memfd := os.NewFile(uintptr(descriptor), f.Path)
	toClose := memfd
	if _, err := io.Copy(memfd, f.content); err == nil {
		if info, err := memfd.Stat(); err == nil {
			f.content, f.Info, toClose = memfd, info, f.content
		}
	}
	_ = toClose.Close()
}

func (s fileStore) close() {
	for _, f := range s {
		_ = f.content.Close()
	}
	clear(s)
}

// captureLibrary opens the file that a thread's loader has just mapped.
func (im *image) captureLibrary(tid int, name string) *Library {
	lib := &Library{Name: name, File: im.trace.files.add(openAs(tid, name))}
	if !path.IsAbs(name) {
		lib.Dir, _ = os.Readlink(procPath(tid, "cwd"))
	}
	return lib
}

// openAs opens a path as a thread of another process would, with its working folder, root and file descriptors.
func openAs(tid int, name string) (*os.File, error) {
	const flags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_CLOEXEC
	for prefix, folder := range map[string]string{"/proc/self/": "", "/proc/thread-self/": "", "/dev/fd/": "fd/"} {
		if rest, found := strings.CutPrefix(name, prefix); found {
			return os.OpenFile(procPath(tid, folder+rest), flags, 0)
		}
	}

	if !path.IsAbs(name) {
		return os.OpenFile(procPath(tid, "cwd/"+name), flags, 0)
	}

	root, err := unix.Open(procPath(tid, "root"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(root) }()

	descriptor, err := unix.Openat2(root, name, &unix.OpenHow{Flags: flags, Resolve: unix.RESOLVE_IN_ROOT})
	if err != nil { // openat2 needs Linux 5.6
		return os.OpenFile(procPath(tid, "root"+name), flags, 0)
	}
	return os.NewFile(uintptr(descriptor), name), nil
}
