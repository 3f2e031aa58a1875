package debian

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"pault.ag/go/debian/control"

	"github.com/abilab-dev/abilab/harness/target"
)

const maxReleaseBytes = 16 << 20

// releaseFile is the verified text of a release's InRelease. The cache keeps one for each release, which fixes (pins)
// every package version until Update replaces it.
type releaseFile []byte

func (a *Archive) cachedRelease(ctx context.Context, release target.Release) (releaseFile, error) {
	if text, ok := a.readCachedRelease(release); ok {
		return text, nil
	}

	unlock, err := a.cache.Lock(ctx, "pin-"+string(release))
	if err != nil {
		return nil, err
	}
	defer unlock()

	if text, ok := a.readCachedRelease(release); ok {
		return text, nil
	}
	if _, err := a.Update(ctx, release); err != nil {
		return nil, err
	}
	if text, ok := a.readCachedRelease(release); ok {
		return text, nil
	}
	return nil, fmt.Errorf("%s's index cannot be read back from the cache", release)
}

// readCachedRelease returns a release's InRelease from the cache, unless it is missing or damaged.
func (a *Archive) readCachedRelease(release target.Release) (releaseFile, bool) {
	text, err := a.cache.ReadNamedFile(string(release))
	return text, err == nil && len(text) > 0
}

// Pinned reports whether the cache contains the release's InRelease file, which fixes the package versions.
func (a *Archive) Pinned(release target.Release) bool {
	_, ok := a.readCachedRelease(release)
	return ok
}

// Update caches the mirror's current InRelease of a release, and that of its security updates. It reports whether they
// differ from the ones that were cached.
func (a *Archive) Update(ctx context.Context, release target.Release) (changed bool, err error) {
	text, err := a.fetchNewerRelease(ctx, release)
	if err != nil {
		return false, err
	}

	// Store the release after its security updates, so that no other process can find a newly stored release whose
	// security updates are still missing.
	if release.Info().SecurityUpdates {
		if changed, err = a.updateSecurity(ctx, release); err != nil {
			return false, err
		}
	}

	releaseChanged, err := a.pin(release, text)
	return changed || releaseChanged, err
}

// updateSecurity pins a release's security updates, or unpins them if no mirror has them.
func (a *Archive) updateSecurity(ctx context.Context, release target.Release) (changed bool, err error) {
	name := securitySuite(release)
	text, err := a.fetchNewerRelease(ctx, name)
	switch {
	case err == nil:
		return a.pin(name, text)
	case a.Pinned(name) && IsAbsent(err):
		a.progress.Say(fmt.Sprintf("no mirror has %s any more: using %s without its security updates", name, release))
		return a.pin(name, nil)
	case a.Pinned(name) || ctx.Err() != nil:
		return false, err
	case !IsAbsent(err):
		// Only warn, because abilab may have guessed the address of the security archive, and many servers answer a
		// request for a missing folder with an error other than 404.
		a.progress.Say(fmt.Sprintf("using %s without its security updates: %v", release, err))
	}
	return false, nil
}

// fetchNewerRelease returns the InRelease of the first mirror that has a newer one than the cache, or else the cached
// one. A stale mirror can then neither bring back old packages nor hide a later mirror's updates. With --mirror or
// ABILAB_MIRROR, which may name a snapshot, it returns the first mirror's InRelease.
func (a *Archive) fetchNewerRelease(ctx context.Context, release target.Release) (releaseFile, error) {
	mirrors, err := a.mirrors()
	if err != nil {
		return nil, err
	}

	cachedText, isCached := a.readCachedRelease(release)
	var isUpToDate bool
	text, err := a.fetchRelease(ctx, release, func(fetched releaseFile) error {
		switch {
		case !isCached || len(mirrors.fromUser) > 0:
			return nil
		case bytes.Equal(fetched, cachedText):
			isUpToDate = true
			return fmt.Errorf("%w: it is the index in the cache", errNotNewer)
		case fetched.date().Before(cachedText.date()):
			return fmt.Errorf("%w: it is older than the index in the cache. To use it, give its mirror with --mirror",
				errNotNewer)
		default:
			return nil
		}
	})

	failures, triedAllMirrors := errors.AsType[fetchError](err)
	if !triedAllMirrors || !isUpToDate {
		return text, err
	}

	for _, failure := range failures {
		if !errors.Is(failure, errNotNewer) && !errors.Is(failure, errNotFound) {
			a.progress.Say(fmt.Sprintf("a mirror that may have a newer %s failed: %v", release, failure))
		}
	}
	return cachedText, nil
}

var errNotNewer = errors.New("no update")

// date returns the time at which the index was made, or the zero time if the index does not say.
func (r releaseFile) date() (date time.Time) {
	if fields, err := r.fields(); err == nil {
		date, _ = time.Parse(time.RFC1123, fields.Values["Date"])
	}
	return date
}

// pin stores a verified InRelease. An empty text unpins the release.
func (a *Archive) pin(release target.Release, text releaseFile) (changed bool, err error) {
	cachedText, _ := a.readCachedRelease(release)
	return !bytes.Equal(cachedText, text), a.cache.WriteNamedFile(string(release), text)
}

// fetchRelease returns the InRelease of the first mirror whose copy is correctly signed, has not expired, and gets no
// error from accept.
func (a *Archive) fetchRelease(
	ctx context.Context, release target.Release, accept func(releaseFile) error,
) (text releaseFile, err error) {
	err = a.get(ctx, "dists/"+string(release)+"/InRelease", func(body io.Reader) error {
		signed, err := io.ReadAll(io.LimitReader(body, maxReleaseBytes))
		if err != nil {
			return err
		}
		if text, err = verifyRelease(signed, a.Keys, release); err != nil {
			return err
		}
		if err := a.checkExpiry(ctx, release, text); err != nil {
			return err
		}
		return accept(text)
	})
	return text, err
}

// checkExpiry refuses an InRelease that is past its Valid-Until date, unless the host's apt would accept it too.
func (a *Archive) checkExpiry(ctx context.Context, release target.Release, text releaseFile) error {
	fields, err := text.fields()
	if err != nil {
		return err
	}

	if expiry, err := time.Parse(time.RFC1123, fields.Values["Valid-Until"]); err == nil && expiry.Before(time.Now()) {
		date := expiry.Format(time.DateOnly)
		if !a.AcceptsExpired(ctx) {
			return fmt.Errorf("it expired on %s, so the mirror is out of date. To use a snapshot, turn off apt's %s",
				date, checkValidUntilOption)
		}
		a.progress.Say(fmt.Sprintf("the mirror's index of %s expired on %s: using it, because apt's %s is off",
			release, date, checkValidUntilOption))
	}
	return nil
}

const checkValidUntilOption = "Acquire::Check-Valid-Until"

// aptAcceptsExpired reports whether the host's apt is set to accept expired indexes, as it must be for a snapshot.
func aptAcceptsExpired(ctx context.Context) bool {
	value := strings.ToLower(readAptConfig(ctx).option(checkValidUntilOption))
	return slices.Contains([]string{"0", "no", "false", "off", "without", "disable"}, value)
}

// refresh updates a release at most once in a process.
func (a *Archive) refresh(ctx context.Context, release target.Release) error {
	_, err := a.refreshes.Get(string(release), func() (bool, error) {
		a.progress.Say(fmt.Sprintf("the mirror has newer packages: refreshing %s's index", release))
		return a.Update(ctx, release)
	})
	return err
}

// verifyRelease returns only the bytes that the signature covers.
func verifyRelease(signed []byte, keys fs.FS, release target.Release) (releaseFile, error) {
	keyring, err := readKeys(keys)
	if err != nil {
		return nil, err
	}

	block, _ := clearsign.Decode(signed)
	if block == nil {
		return nil, errors.New("it is not signed")
	}
	if _, err := block.VerifySignature(keyring, nil); err != nil {
		return nil, fmt.Errorf("it has no valid signature by Debian: %w", err)
	}

	text := releaseFile(block.Plaintext)
	fields, err := text.fields()
	if err != nil {
		return nil, err
	}
	if codename := fields.Values["Codename"]; codename != cmp.Or(release.Info().Codename, string(release)) {
		return nil, fmt.Errorf("it is the index of %q, not of %s", codename, release)
	}
	return text, nil
}

func readKeys(keys fs.FS) (openpgp.EntityList, error) {
	names, err := fs.Glob(keys, "keys/*.asc")
	if err != nil {
		return nil, err
	}

	var keyring openpgp.EntityList
	for _, name := range names {
		armoured, err := fs.ReadFile(keys, name)
		if err != nil {
			return nil, err
		}
		entities, err := openpgp.ReadArmoredKeyRing(bytes.NewReader(armoured))
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", name, err)
		}
		keyring = append(keyring, entities...)
	}
	return keyring, nil
}

func (r releaseFile) fields() (*control.Paragraph, error) {
	reader, err := control.NewParagraphReader(bytes.NewReader(r), nil)
	if err != nil {
		return nil, err
	}
	return reader.Next()
}

// file returns the path, size and hash of an index that InRelease lists, such as main/source/Sources.xz.
func (r releaseFile) file(release target.Release, name string) (RemoteFile, error) {
	fields, err := r.fields()
	if err != nil {
		return RemoteFile{}, err
	}

	folder := "dists/" + string(release)
	for _, file := range ListedFiles(folder, fields.Values["SHA256"]) {
		if file.Path == folder+"/"+name {
			return file, nil
		}
	}
	return RemoteFile{}, fmt.Errorf("%s has no %s", release, name)
}

// ListedFiles parses lines that each have a hash, a size and a file name.
func ListedFiles(folder, lines string) (files []RemoteFile) {
	for line := range strings.Lines(lines) {
		var file RemoteFile
		if _, err := fmt.Sscan(line, &file.SHA256, &file.Size, &file.Path); err == nil {
			file.Path = folder + "/" + file.Path
			files = append(files, file)
		}
	}
	return files
}
