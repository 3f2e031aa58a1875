package cache

import (
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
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
	metadata, err := checksum(entry, addMetadata)
	if err != nil {
		return err
	}
	bytes, err := checksum(entry, addBytes)
	if err != nil {
		return err
	}
	return checksums{metadata, bytes}.write(entry)
}

func (c checksums) write(entry string) error {
	tempPath := filepath.Join(entry, fmt.Sprintf("%s.%d", checksumFile, syscall.Gettid()))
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

	metadata, err := checksum(entry, addMetadata)
	if err != nil {
		return false
	}
	if metadata == savedSums.Metadata {
		return true
	}
	if bytes, err := checksum(entry, addBytes); err != nil || bytes != savedSums.Bytes {
		return false
	}

	// If this write fails, the next run is slower but still correct.
	_ = checksums{metadata, savedSums.Bytes}.write(entry)
	return true
}

func checksum(entry string, add func(io.Writer, string, fs.FileInfo) error) (uint32, error) {
	hash := crc32.New(castagnoli)
	content := filepath.Join(entry, contentFolder)
	err := filepath.WalkDir(content, func(path string, file fs.DirEntry, err error) error {
		if err != nil {
			return err
		}

		hash.Write([]byte(path[len(content):]))
		if file.IsDir() {
			return nil
		}

		info, err := file.Info()
		if err != nil {
			return err
		}
		return add(hash, path, info)
	})
	return hash.Sum32(), err
}

func addMetadata(hash io.Writer, _ string, info fs.FileInfo) error {
	_, err := fmt.Fprint(hash, info.Size(), info.Sys().(*syscall.Stat_t).Ctim.Nano())
	return err
}

func addBytes(hash io.Writer, path string, info fs.FileInfo) error {
	if info.Mode()&fs.ModeSymlink != 0 {
		link, err := os.Readlink(path)
		if err != nil {
			return err
		}
		_, err = io.WriteString(hash, link)
		return err
	}

	if _, err := fmt.Fprint(hash, info.Mode()&0o100); err != nil {
		return err
	}

	return CopyTo(hash, path)
}
