package debian

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/abilab-dev/abilab/harness/cache"
)

var (
	errGone      = errors.New("not on the mirror")
	errWrongHash = errors.New("its content is not what the signed index says")
	errCutOff    = errors.New("the transfer failed")
)

const downloadAttempts = 3

// remoteFile is a file of the archive, as a signed index describes it.
type remoteFile struct {
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// download returns the path of a verified copy of file.
func (a *Archive) download(ctx context.Context, file remoteFile) (string, error) {
	const name = "file"
	dir, err := a.cache.Dir(ctx, cache.Downloads, cache.Key(file.SHA256), func(dir string) error {
		return a.get(ctx, file.Path, func(body io.Reader) error {
			return saveVerified(filepath.Join(dir, name), body, file)
		})
	})
	return filepath.Join(dir, name), err
}

func saveVerified(path string, body io.Reader, file remoteFile) (err error) {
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
		return fmt.Errorf("%w: %d bytes with SHA-256 %.12s, not %d with %.12s", errWrongHash, size, got, file.Size, file.SHA256)
	}
	return nil
}

// get hands the body of a file on the mirror to read, again if the transfer breaks.
func (a *Archive) get(ctx context.Context, path string, read func(io.Reader) error) error {
	mirror, err := a.Mirror()
	if err != nil {
		return err
	}
	if err := a.transfers.Acquire(ctx, 1); err != nil {
		return err
	}
	defer a.transfers.Release(1)
	address := mirror.JoinPath(path)
	for range downloadAttempts {
		if err = a.getOnce(ctx, address, read); !errors.Is(err, errCutOff) {
			break
		}
	}
	if err != nil {
		// A user name is often a token, so it goes with the password.
		address.User = nil
		return fmt.Errorf("fetching %s: %w", address, err)
	}
	return nil
}

func (a *Archive) getOnce(ctx context.Context, address *url.URL, read func(io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stalled := time.AfterFunc(a.Patience, func() { cancel(fmt.Errorf("the mirror sent nothing for %s", a.Patience)) })
	defer stalled.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("cannot reach the mirror (choose another with --mirror): %w", errors.Unwrap(err))
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status == http.StatusNotFound || status == http.StatusGone:
		return errGone
	case status >= http.StatusInternalServerError:
		return fmt.Errorf("%w: the mirror answered %s", errCutOff, response.Status)
	case status != http.StatusOK:
		return fmt.Errorf("the mirror answered %s", response.Status)
	}
	return read(watchedBody{response.Body, func() { stalled.Reset(a.Patience) }})
}

// watchedBody reports each sign of life, and marks errors as the network's and not the disk's.
type watchedBody struct {
	body  io.Reader
	alive func()
}

func (w watchedBody) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	w.alive()
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", errCutOff, err)
	}
	return n, err
}
