package debian

import (
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/abilab-dev/abilab/harness/internal/cache"
)

// securitySuffix is added to the names in the security archive: debian becomes debian-security, and trixie
// trixie-security.
const securitySuffix = "-security"

// rememberedMirrorsFile is a file in the cache. It lists the --mirror URLs of earlier commands, the latest first.
const rememberedMirrorsFile, maxRememberedMirrors = "mirrors.list", 8

var (
	errBadMirror = errors.New("each mirror must be an http:// or https:// URL of the folder that holds dists/")
	errNoMirror  = errors.New("this host's apt sources name no Debian mirror: give one with --mirror or ABILAB_MIRROR")
)

// mirrorSeparator matches a comma between two mirrors, but not one in a password.
var mirrorSeparator = regexp.MustCompile(`,+(\s|$|\w+://)`)

// ParseMirrors reads the addresses of one or more mirrors, separated by commas or white space.
func ParseMirrors(list string) (addresses []*url.URL, err error) {
	for word := range strings.FieldsSeq(mirrorSeparator.ReplaceAllString(list, " $1")) {
		address, err := parseMirror(word)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, address)
	}

	if len(addresses) == 0 {
		return nil, errBadMirror
	}
	return withoutDuplicates(addresses), nil
}

func parseMirror(text string) (*url.URL, error) {
	address, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || (address.Scheme != "http" && address.Scheme != "https") || address.Host == "" ||
		strings.Contains(address.Path, ",") {
		return nil, errBadMirror
	}
	return address, nil
}

func withoutDuplicates(addresses []*url.URL) (distinct []*url.URL) {
	for _, address := range addresses {
		if !slices.ContainsFunc(distinct, func(earlier *url.URL) bool { return earlier.String() == address.String() }) {
			distinct = append(distinct, address)
		}
	}
	return distinct
}

// mirror is one copy of an archive, and what this process has learnt about it.
type mirror struct {
	address       *url.URL
	client        *http.Client
	stallDetector stallDetector
	failing       atomic.Bool // whether the last download ended in a network error
}

func newMirrors(addresses []*url.URL) (mirrors []*mirror) {
	for _, address := range withoutDuplicates(addresses) {
		mirrors = append(mirrors, &mirror{address: address, client: newHTTPClient()})
	}
	return mirrors
}

func addressesOf(mirrors []*mirror) (addresses []*url.URL) {
	for _, m := range mirrors {
		addresses = append(addresses, m.address)
	}
	return addresses
}

// mirrorSet has the mirrors of Debian's main archive and of its security archive, in the order of preference.
type mirrorSet struct {
	main, security []*mirror

	fromUser     []*url.URL // this command's --mirror or ABILAB_MIRROR
	rememberOnce sync.Once  // saves fromUser in the cache after the first successful download
}

var securityPath = regexp.MustCompile(`^(dists/[^/]+` + securitySuffix + `|pool/updates)/`)

// mirrorsFor returns the mirrors to try for a file. Mirrors whose last download failed come last, so that later
// downloads do not each wait for such a mirror to fail again.
func (s *mirrorSet) mirrorsFor(path string) []*mirror {
	mirrors := s.main
	if securityPath.MatchString(path) {
		mirrors = s.security
	}

	var working, failing []*mirror
	for _, m := range mirrors {
		if m.failing.Load() {
			failing = append(failing, m)
		} else {
			working = append(working, m)
		}
	}
	return append(working, failing...)
}

// findMirrors returns the mirrors in list. If list is empty, it returns the remembered mirrors and then apt's.
func (a *Archive) findMirrors(list string) (set *mirrorSet, err error) {
	set = &mirrorSet{}
	var remembered, aptMain, aptSecurity []*url.URL
	if list == "" {
		remembered = RememberedMirrors(a.cache.Root())
		aptMain, aptSecurity = AptMirrors(a.Host)
	} else if set.fromUser, err = ParseMirrors(list); err != nil {
		return nil, err
	}

	var main, security []*url.URL
	for _, address := range append(remembered, set.fromUser...) {
		if strings.HasSuffix(address.Path, securitySuffix) {
			security = append(security, address)
		} else {
			main = append(main, address)
		}
	}

	set.main = newMirrors(slices.Concat(main, aptMain))
	set.security = newMirrors(slices.Concat(security, siblingArchives(main, securitySuffix), aptSecurity))
	switch {
	case len(set.main) > 0:
		return set, nil
	case list != "":
		return nil, errors.New("the given mirrors have only security updates: add a mirror of Debian's main archive")
	default:
		return nil, errNoMirror
	}
}

// siblingArchives turns each http://host/debian into http://host/debian<suffix>. It leaves out a URL with no path.
func siblingArchives(addresses []*url.URL, suffix string) (siblings []*url.URL) {
	for _, address := range addresses {
		if address.Path != "" {
			sibling := *address
			sibling.Path, sibling.RawPath = address.Path+suffix, ""
			siblings = append(siblings, &sibling)
		}
	}
	return siblings
}

// RememberedMirrors returns the mirrors that earlier commands were given, the latest first.
func RememberedMirrors(cacheRoot string) []*url.URL {
	// A missing or damaged file gives no mirrors.
	list, _ := cache.ReadNamedFile(cacheRoot, rememberedMirrorsFile)
	addresses, _ := ParseMirrors(string(list))
	return addresses
}

// rememberMirrors saves mirrors for later commands. It leaves out an address with credentials, because caches are often
// shared or uploaded.
func (a *Archive) rememberMirrors(userMirrors []*url.URL) {
	hasCredentials := func(u *url.URL) bool { return u.User != nil || u.RawQuery != "" }
	withoutCredentials := slices.DeleteFunc(slices.Clone(userMirrors), hasCredentials)
	if len(withoutCredentials) == 0 {
		return
	}

	var list []byte
	addresses := withoutDuplicates(append(withoutCredentials, RememberedMirrors(a.cache.Root())...))
	for _, address := range addresses[:min(len(addresses), max(maxRememberedMirrors, len(withoutCredentials)))] {
		list = append(list, address.String()+"\n"...)
	}

	// If this fails, the user only has to give the mirror again.
	_ = a.cache.WriteNamedFile(rememberedMirrorsFile, list)
}
