package debian

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/clock"
)

var (
	errNotFound    = errors.New("not on the mirror")
	errTransfer    = errors.New("the transfer failed")
	errStalled     = errors.New("the mirror sent nothing")
	errUnreachable = errors.New("cannot reach the mirror")
)

// maxFailures limits the failed attempts at one download from one mirror. maxAttempts limits all attempts, including
// those that were interrupted because the process was suspended.
const maxFailures, maxAttempts = 4, 10

// maxRetryAfter is the longest pause that a mirror may ask for.
const maxRetryAfter = 2 * time.Minute

// busyError is an HTTP status that tells the client to try again later.
type busyError struct {
	status     string
	retryAfter time.Duration
}

func (e busyError) Unwrap() error { return errTransfer }

func (e busyError) Error() string {
	text := "the mirror answered " + e.status
	if e.retryAfter > 0 {
		text += fmt.Sprint(", and asked for a pause of ", e.retryAfter.Round(time.Second))
	}
	return text
}

// transfer downloads a URL from a mirror, and calls read with its content. It retries if the transfer fails.
func (a *Archive) transfer(ctx context.Context, m *mirror, address *url.URL, read func(io.Reader) error) (err error) {
	// Host load does not stop data from arriving, so this clock pauses only while the process is suspended.
	fullCPUShare := func() float64 { return 1 }
	timer := clock.Start(fullCPUShare)
	defer timer.Stop()

	for attempts, failures := 0, 0; attempts < maxAttempts; attempts++ {
		startTime := timer.Now()
		err = a.transferOnce(ctx, timer, m, address, read)

		// A connection seldom survives when this process is suspended, so do not count this error as a failure of the
		// mirror.
		if timer.Now().Sub(startTime).Paused > time.Second && ctx.Err() == nil && isNetworkError(err) {
			continue
		}

		retry := errors.Is(err, errTransfer) ||
			errors.Is(err, errStalled) && !m.stallDetector.recordStall(a.ReadTimeout)
		busyErr, _ := errors.AsType[busyError](err)
		pause := max(a.RetryPause<<failures, busyErr.retryAfter)
		if failures++; !retry || failures == maxFailures || busyErr.retryAfter > maxRetryAfter {
			break
		}

		if busyErr.retryAfter > 0 {
			a.progress.Say(fmt.Sprintf("%s: %v", address.Host, busyErr))
		}
		if !clock.Sleep(ctx, pause) {
			return context.Cause(ctx)
		}
	}
	return err
}

func isNetworkError(err error) bool {
	return errors.Is(err, errTransfer) || errors.Is(err, errStalled) || errors.Is(err, errUnreachable)
}

func (a *Archive) transferOnce(
	ctx context.Context, timer *clock.Clock, m *mirror, address *url.URL, read func(io.Reader) error,
) error {
	stallErr := fmt.Errorf("%w for %s (choose another with --mirror)", errStalled, a.ReadTimeout)
	if m.stallDetector.mirrorStalled(a.ReadTimeout) {
		return stallErr
	}

	ctx, onData, stop := withIdleTimeout(ctx, timer, a.ReadTimeout, stallErr)
	defer stop()

	err := fetch(ctx, m.client, address, read, func() {
		onData()
		m.stallDetector.received()
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// newHTTPClient sets no timeouts, because net/http measures them on the wall clock, which keeps running while the host
// is busy.
func newHTTPClient() *http.Client {
	return &http.Client{Transport: &http.Transport{Proxy: new(proxyFinder).find, ForceAttemptHTTP2: true}}
}

func fetch(
	ctx context.Context, client *http.Client, address *url.URL, read func(io.Reader) error, onData func(),
) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}

	response, err := client.Do(request)
	if err != nil {
		return requestError(errors.Unwrap(err)) // the outer error repeats the address, with its user name
	}
	defer response.Body.Close()

	switch status := response.StatusCode; {
	case status == http.StatusNotFound || status == http.StatusGone:
		return errNotFound
	case status == http.StatusTooManyRequests || status == http.StatusRequestTimeout ||
		status >= http.StatusInternalServerError:
		return busyError{response.Status, parseRetryAfter(response.Header.Get("Retry-After"))}
	case status != http.StatusOK:
		return fmt.Errorf("the mirror answered %s", response.Status)
	}
	return read(monitoredBody{response.Body, onData})
}

// requestError wraps cause in errTransfer if the connection broke, which is retried, and otherwise in errUnreachable.
func requestError(cause error) error {
	netErr, isNetErr := errors.AsType[*net.OpError](cause)
	connectionBroke := isNetErr && (netErr.Op == "read" || netErr.Op == "write") ||
		errors.Is(cause, syscall.ECONNRESET) || errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) ||
		// net/http does not export the types of these errors.
		strings.Contains(cause.Error(), "stream error") || strings.Contains(cause.Error(), "http2: ") ||
		strings.Contains(cause.Error(), "server closed idle connection")
	if connectionBroke {
		return fmt.Errorf("%w: %w", errTransfer, cause)
	}
	return fmt.Errorf("%w (choose another with --mirror): %w", errUnreachable, cause)
}

// parseRetryAfter reads a number of seconds or a date (RFC 9110, 10.2.3). It returns 0 for anything else.
func parseRetryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return max(time.Until(date), 0)
	}
	return 0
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
