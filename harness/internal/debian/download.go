package debian

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/cache"
)

var errWrongHash = errors.New("its content is not what the signed index says")

// RemoteFile is a file of the archive, as a signed index describes it.
type RemoteFile struct {
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// paths returns where a mirror may have the file. For an index, the by-hash path comes first: it still works for some
// days after the mirror updates the index, and a caching proxy cannot serve another version under that name.
func (f RemoteFile) paths() []string {
	if !strings.HasPrefix(f.Path, "dists/") {
		return []string{f.Path}
	}
	return []string{path.Join(path.Dir(f.Path), "by-hash/SHA256", f.SHA256), f.Path}
}

// Download returns the path of a verified copy of file.
func (a *Archive) Download(ctx context.Context, file RemoteFile) (string, error) {
	const name = "file"
	dir, err := a.cache.Dir(ctx, cache.Downloads, cache.Key(file.SHA256), func(dir string) error {
		return a.getAtPaths(ctx, file.paths(), func(body io.Reader) error {
			return saveVerified(filepath.Join(dir, name), body, file)
		})
	})
	return filepath.Join(dir, name), err
}

func saveVerified(path string, body io.Reader, file RemoteFile) (err error) {
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, out.Close()) }()

	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(out, hash), io.LimitReader(body, file.Size+1))
	if err != nil {
		return err
	}

	if got := hex.EncodeToString(hash.Sum(nil)); got != file.SHA256 {
		return fmt.Errorf("%w: %d bytes with SHA-256 %.12s, not %d with %.12s", errWrongHash, size, got, file.Size,
			file.SHA256)
	}
	return nil
}

// get calls read with the content of a file of the archive. It tries the mirrors in turn, until read accepts what one
// of them sends.
func (a *Archive) get(ctx context.Context, path string, read func(io.Reader) error) error {
	return a.getAtPaths(ctx, []string{path}, read)
}

// getAtPaths is like get, but tries several paths of the same file on each mirror.
func (a *Archive) getAtPaths(ctx context.Context, paths []string, read func(io.Reader) error) error {
	mirrors, err := a.mirrors()
	if err != nil {
		return err
	}
	if err := a.transferSlots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer a.transferSlots.Release(1)

	var failures fetchError
	for _, m := range mirrors.mirrorsFor(paths[0]) {
		err := a.getFrom(ctx, m, paths, read)
		if err == nil {
			mirrors.rememberOnce.Do(func() { a.rememberMirrors(mirrors.fromUser) })
			return nil
		}

		// Another mirror cannot help after an interrupt, or if the disk is full.
		if _, isDiskError := errors.AsType[*fs.PathError](err); isDiskError || ctx.Err() != nil {
			return err
		}
		failures = append(failures, err)
	}
	return failures
}

// getFrom tries each of a file's paths on one mirror.
func (a *Archive) getFrom(ctx context.Context, m *mirror, paths []string, read func(io.Reader) error) (err error) {
	var address *url.URL
	for _, path := range paths {
		address = m.address.JoinPath(path)
		if err = a.transfer(ctx, m, address, read); err == nil || isNetworkError(err) {
			break
		}
	}

	m.failing.Store(isNetworkError(err))
	if err != nil {
		// Hide the user name and the query as well as the password, because either may be an access token.
		address.User, address.RawQuery = nil, ""
		return fmt.Errorf("fetching %s: %w", address, err)
	}
	return nil
}

// fetchError has the error of each mirror that was tried.
type fetchError []error

func (e fetchError) Unwrap() []error { return e }

func (e fetchError) Error() string {
	if len(e) == 0 {
		return "no mirror of that archive is known"
	}

	text := strings.ReplaceAll(errors.Join(e...).Error(), "\n", "; ")
	if IsAbsent(e) {
		text += " (add a mirror that has it with --mirror URL,URL)"
	}
	return text
}

// IsAbsent reports whether a download failed because every mirror answered that it does not have the file, or because
// no mirror of the file's archive is known. It is false if any mirror failed in another way, as that one may have it.
func IsAbsent(err error) bool {
	failures, ok := errors.AsType[fetchError](err)
	return ok && !slices.ContainsFunc(failures, func(err error) bool { return !errors.Is(err, errNotFound) })
}
