package cache

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A cache entry consists of a content folder, and a file with the checksums of that content.
const (
	contentFolder = "content"
	checksumFile  = "seal.json"
)

// checksums holds two CRCs of an entry's files: one of their sizes and ctimes, and one of their bytes. Every write
// changes a file's ctime, so the bytes are read only if the metadata differs. The metadata also differs on the first
// use after a cache is copied, as in CI.
type checksums struct {
	Metadata uint32 `json:"metadata"`
	Bytes    uint32 `json:"bytes"`
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// saveChecksums saves the checksums of an entry's content in its checksumFile.
func saveChecksums(entry string) error {
	metadataSum, err := checksum(entry, hashMetadata)
	if err != nil {
		return err
	}
	contentSum, err := checksum(entry, hashContent)
	if err != nil {
		return err
	}
	return checksums{metadataSum, contentSum}.write(entry)
}

func (c checksums) write(entry string) error {
	tempPath := filepath.Join(entry, fmt.Sprintf("%s.%d", checksumFile, unix.Gettid()))
	if err := WriteJSON(tempPath, c); err != nil {
		return err
	}
	return os.Rename(tempPath, filepath.Join(entry, checksumFile))
}

// isIntact reports whether an entry's content matches the checksums in its checksumFile.
func isIntact(entry string) bool {
	savedSums, err := ReadJSON[checksums](filepath.Join(entry, checksumFile))
	if err != nil {
		return false
	}

	metadataSum, err := checksum(entry, hashMetadata)
	if err != nil {
		return false
	}
	if metadataSum == savedSums.Metadata {
		return true
	}
	if contentSum, err := checksum(entry, hashContent); err != nil || contentSum != savedSums.Bytes {
		return false
	}

	// If this write fails, the next run is slower but still correct.
	_ = checksums{metadataSum, savedSums.Bytes}.write(entry)
	return true
}

// hashFileFunc adds a file that is not a folder to a checksum.
type hashFileFunc func(hash io.Writer, path string, stat *unix.Stat_t) error

func checksum(entry string, hashFile hashFileFunc) (uint32, error) {
	hash := crc32.New(castagnoli)
	content := filepath.Join(entry, contentFolder)
	err := walkAt(unix.AT_FDCWD, content, content, func(path string, stat *unix.Stat_t) error {
		if hash.Write([]byte(path[len(content):])); stat == nil {
			return nil
		}
		return hashFile(hash, path, stat)
	})
	return hash.Sum32(), err
}

// walkAt visits a folder and everything below it, in lexical order. stat is nil for a folder. Every command walks
// thousands of files, so each name is looked up in its open parent folder, and not by its whole path.
func walkAt(parentFD int, name, path string, visit func(path string, stat *unix.Stat_t) error) error {
	fd, err := unix.Openat(parentFD, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}

	folder := os.NewFile(uintptr(fd), path)
	defer folder.Close()

	files, err := folder.ReadDir(-1)
	if err = cmp.Or(err, visit(path, nil)); err != nil {
		return err
	}
	slices.SortFunc(files, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })

	var stat unix.Stat_t
	for _, file := range files {
		filePath := path + "/" + file.Name()
		if file.IsDir() {
			err = walkAt(fd, file.Name(), filePath, visit)
		} else if err = unix.Fstatat(fd, file.Name(), &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			err = &fs.PathError{Op: "stat", Path: filePath, Err: err}
		} else {
			err = visit(filePath, &stat)
		}

		if err != nil {
			return err
		}
	}
	return nil
}

func hashMetadata(hash io.Writer, _ string, stat *unix.Stat_t) error {
	_, err := fmt.Fprint(hash, stat.Size, stat.Ctim.Nano())
	return err
}

func hashContent(hash io.Writer, path string, stat *unix.Stat_t) error {
	if stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		link, err := os.Readlink(path)
		if err != nil {
			return err
		}
		_, err = io.WriteString(hash, link)
		return err
	}

	if _, err := fmt.Fprint(hash, fs.FileMode(stat.Mode&unix.S_IXUSR)); err != nil {
		return err
	}

	return CopyTo(hash, path)
}
