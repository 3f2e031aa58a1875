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

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/clock"
)

var (
	errNotFound    = errors.New("not on the mirror")
	errWrongHash   = errors.New("its content is not what the signed index says")
	errTransfer    = errors.New("the transfer failed")
	errStalled     = errors.New("the mirror sent nothing")
	errUnreachable = errors.New("cannot reach the mirror")
)

// maxFailures limits the failed attempts at one download. maxAttempts limits all attempts, including those that were
// interrupted because the process was suspended.
const maxFailures, maxAttempts = 3, 10

// RemoteFile is a file of the archive, as a signed index describes it.
type RemoteFile struct {
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// Download returns the path of a verified copy of file.
func (a *Archive) Download(ctx context.Context, file RemoteFile) (string, error) {
	const name = "file"
	dir, err := a.cache.Dir(ctx, cache.Downloads, cache.Key(file.SHA256), func(dir string) error {
		return a.get(ctx, file.Path, func(body io.Reader) error {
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

// get downloads a file from the mirror, and calls read with its content. It retries if the transfer fails.
func (a *Archive) get(ctx context.Context, path string, read func(io.Reader) error) error {
	mirror, err := a.Mirror()
	if err != nil {
		return err
	}
	if err := a.transferSlots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer a.transferSlots.Release(1)

	address := mirror.JoinPath(path)

	// Host load does not stop data from arriving, so this clock pauses only while the process is suspended.
	timer := clock.Start(func() float64 { return 1 })
	defer timer.Stop()
	for attempts, failures := 0, 0; failures < maxFailures && attempts < maxAttempts; attempts++ {
		before := timer.Now()
		err = a.getOnce(ctx, timer, address, read)

		// A connection seldom survives when this process is suspended, so do not count this error as a failure of the
		// mirror.
		if timer.Now().Sub(before).Paused > time.Second && ctx.Err() == nil && isNetworkError(err) {
			continue
		}

		retry := errors.Is(err, errTransfer) ||
			errors.Is(err, errStalled) && !a.stallDetector.recordStall(a.ReadTimeout)
		if !retry {
			break
		}

		failures++
	}

	if err != nil {
		// Hide the user name as well as the password, because the user name is often an access token.
		address.User = nil
		return fmt.Errorf("fetching %s: %w", address, err)
	}
	return nil
}

func isNetworkError(err error) bool {
	return errors.Is(err, errTransfer) || errors.Is(err, errStalled) || errors.Is(err, errUnreachable)
}

func (a *Archive) getOnce(ctx context.Context, timer *clock.Clock, address *url.URL, read func(io.Reader) error) error {
	stallErr := fmt.Errorf("%w for %s (choose another with --mirror)", errStalled, a.ReadTimeout)
	if a.stallDetector.mirrorStalled(a.ReadTimeout) {
		return stallErr
	}

	ctx, onData, stop := withIdleTimeout(ctx, timer, a.ReadTimeout, stallErr)
	defer stop()

	err := fetch(ctx, address, read, func() {
		onData()
		a.stallDetector.received()
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// httpClient sets no timeouts, because net/http measures them on the wall clock, which keeps running while the host is
// busy.
var httpClient = &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true}}

func fetch(ctx context.Context, address *url.URL, read func(io.Reader) error, onData func()) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}

	response, err := httpClient.Do(request)
	if err != nil {
		return fmt.Errorf("%w (choose another with --mirror): %w", errUnreachable, errors.Unwrap(err))
	}
	defer response.Body.Close()

	switch status := response.StatusCode; {
	case status == http.StatusNotFound || status == http.StatusGone:
		return errNotFound
	case status >= http.StatusInternalServerError:
		return fmt.Errorf("%w: the mirror answered %s", errTransfer, response.Status)
	case status != http.StatusOK:
		return fmt.Errorf("the mirror answered %s", response.Status)
	}
	return read(monitoredBody{response.Body, onData})
}

// monitoredBody calls onData whenever data arrives. It wraps read errors in errTransfer, to tell them from disk errors.
type monitoredBody struct {
	body   io.Reader
	onData func()
}

func (w monitoredBody) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	if n > 0 {
		w.onData()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", errTransfer, err)
	}
	return n, err
}
