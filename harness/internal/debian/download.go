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
	errGone        = errors.New("not on the mirror")
	errWrongHash   = errors.New("its content is not what the signed index says")
	errCutOff      = errors.New("the transfer failed")
	errStalled     = errors.New("the mirror sent nothing")
	errUnreachable = errors.New("cannot reach the mirror")
)

// maxAttempts also counts those that a suspension broke.
const downloadAttempts, maxAttempts = 3, 10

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

	// Load does not stop bytes from arriving, so this clock stands still only while we do not run at all.
	timer := clock.Start(func() float64 { return 1 })
	defer timer.Stop()
	for attempts, failures := 0, 0; failures < downloadAttempts && attempts < maxAttempts; attempts++ {
		before := timer.Now()
		err = a.getOnce(ctx, timer, address, read)

		// A connection seldom survives a suspension, and that is not the mirror's fault.
		if timer.Now().Sub(before).Paused > time.Second && ctx.Err() == nil && isNetworkError(err) {
			continue
		}
		if retry := errors.Is(err, errCutOff) || errors.Is(err, errStalled) && !a.activity.giveUp(a.ReadTimeout); !retry {
			break
		}
		failures++
	}

	if err != nil {
		// A user name is often a token, so it goes with the password.
		address.User = nil
		return fmt.Errorf("fetching %s: %w", address, err)
	}
	return nil
}

func isNetworkError(err error) bool {
	return errors.Is(err, errCutOff) || errors.Is(err, errStalled) || errors.Is(err, errUnreachable)
}

func (a *Archive) getOnce(ctx context.Context, timer *clock.Clock, address *url.URL, read func(io.Reader) error) error {
	stalled := fmt.Errorf("%w for %s (choose another with --mirror)", errStalled, a.ReadTimeout)
	if a.activity.gaveUp(a.ReadTimeout) {
		return stalled
	}
	ctx, alive, stop := withIdleLimit(ctx, timer, a.ReadTimeout, stalled)
	defer stop()

	err := fetch(ctx, address, read, func() {
		alive()
		a.activity.received()
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// httpClient has no time limits of its own, which would run on while the host is busy.
var httpClient = &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true}}

func fetch(ctx context.Context, address *url.URL, read func(io.Reader) error, alive func()) error {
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
		return errGone
	case status >= http.StatusInternalServerError:
		return fmt.Errorf("%w: the mirror answered %s", errCutOff, response.Status)
	case status != http.StatusOK:
		return fmt.Errorf("the mirror answered %s", response.Status)
	}
	return read(watchedBody{response.Body, alive})
}

// watchedBody reports each sign of life, and marks errors as the network's and not the disk's.
type watchedBody struct {
	body  io.Reader
	alive func()
}

func (w watchedBody) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	if n > 0 {
		w.alive()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", errCutOff, err)
	}
	return n, err
}
