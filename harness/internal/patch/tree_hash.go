package patch

import (
	"context"
	"crypto/sha1" //nolint:gosec // git names its objects with it
	"crypto/sha256"
	"encoding/gob"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// fileStamp is the metadata that changes with every write to a file. It includes the ctime (Changed), because a user
// can restore the mtime but not the ctime.
type fileStamp struct {
	Size, Modified, Changed int64
	Inode                   uint64
}

func fileStampOf(info fs.FileInfo) fileStamp {
	stat := info.Sys().(*syscall.Stat_t)
	return fileStamp{info.Size(), info.ModTime().UnixNano(), stat.Ctim.Nano(), stat.Ino}
}

// hashRecord records the hash of a file. The hash is valid while the file's stamp is unchanged.
type hashRecord struct {
	Blob  blob
	Stamp fileStamp
}

// hashRecords is saved between runs, so that a run need not read the whole tree again.
type hashRecords map[string]hashRecord

// readHashRecords reads the hashes that an earlier run saved. It returns an empty map if the file is missing or
// damaged.
func readHashRecords(path string) (files hashRecords) {
	file, err := os.Open(path)
	if err != nil {
		return hashRecords{}
	}
	defer file.Close()

	if gob.NewDecoder(file).Decode(&files) != nil {
		return hashRecords{}
	}
	return files
}

func (s hashRecords) write(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(gob.NewEncoder(file).Encode(s), file.Close())
}

// coarsestTimestamp is the longest time within which a second write may leave a file's fileStamp unchanged.
const coarsestTimestamp = 2 * time.Second

// hashFiles returns git's id of each file in the user's tree. It reuses and updates the ids in recordFile.
func (b Base) hashFiles(ctx context.Context, infos map[string]fs.FileInfo, recordFile string) (fileList, error) {
	savedHashes, stableBefore := readHashRecords(recordFile), time.Now().Add(-coarsestTimestamp).UnixNano()
	files, records := make(fileList, len(infos)), make(hashRecords, len(infos))

	var needHashing []string
	for name, info := range infos {
		if saved := savedHashes[name]; saved.Stamp == fileStampOf(info) && len(saved.Blob.ID) == len(b.Commit) {
			files[name], records[name] = saved.Blob, saved
		} else {
			needHashing = append(needHashing, name)
		}
	}

	var mu sync.Mutex
	err := forEachFile(ctx, needHashing, func(name string) error {
		mode, stamp := gitModeOf(infos[name]), fileStampOf(infos[name])
		if stamp.Size > maxPatchBytes {
			return fmt.Errorf("%s is larger than %d MiB: move it out of the source tree", name, maxPatchBytes>>20)
		}

		content, err := readFileOrLink(filepath.Join(b.Dir, name), mode)
		file := blob{b.blobID(content), mode}

		mu.Lock()
		defer mu.Unlock()
		if files[name] = file; stamp.Changed < stableBefore {
			records[name] = hashRecord{file, stamp}
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading your tree: %w", err)
	}
	return files, records.write(recordFile)
}

// forEachFile calls process for each name, on all cores in parallel, and stops at the first error.
func forEachFile(ctx context.Context, names []string, process func(name string) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, name := range names {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error { return process(name) })
	}
	return errors.Join(group.Wait(), context.Cause(ctx))
}

func gitModeOf(info fs.FileInfo) gitMode {
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		return modeSymlink
	case info.Mode()&0o100 != 0:
		return modeExecutable
	}
	return modeRegular
}

// readFileOrLink returns what git stores for a file. For a symlink that is its target.
func readFileOrLink(path string, mode gitMode) ([]byte, error) {
	if mode != modeSymlink {
		return os.ReadFile(path)
	}
	target, err := os.Readlink(path)
	return []byte(target), err
}

// blobID returns git's object id for content, with the repository's hash algorithm.
func (b Base) blobID(content []byte) string {
	hash := sha1.New() //nolint:gosec // see the import
	if len(b.Commit) == hex.EncodedLen(sha256.Size) {
		hash = sha256.New()
	}

	hash.Write(fmt.Appendf(nil, "blob %d\x00", len(content)))
	hash.Write(content)
	return hex.EncodeToString(hash.Sum(nil))
}
