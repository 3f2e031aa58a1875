package debian

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"slices"
	"strings"

	"pault.ag/go/debian/control"
)

// ParseMirror checks the address of a mirror.
func ParseMirror(address string) (*url.URL, error) {
	mirror, err := url.Parse(strings.TrimSpace(address))
	if err != nil || (mirror.Scheme != "http" && mirror.Scheme != "https") || mirror.Host == "" {
		return nil, errors.New("the mirror must be an http:// or https:// URL of the folder that holds dists/")
	}
	return mirror, nil
}

// aptSource is one entry of apt's sources, in either of its two formats.
type aptSource struct {
	uris, suites, components []string
	signedBy                 string
}

var debianSuites = []string{
	"buster", "bullseye", "bookworm", "trixie", "forky", "duke",
	"oldoldstable", "oldstable", "stable", "testing", "unstable", "sid",
}

// HostMirror returns the Debian mirror in the apt sources of the host whose root folder is given.
func HostMirror(host fs.FS) (*url.URL, error) {
	var candidates []*url.URL
	for _, source := range aptSources(host) {
		isRelease := slices.ContainsFunc(source.suites, func(s string) bool { return slices.Contains(debianSuites, s) })
		// Check the signing key, because third-party repositories reuse Debian's suite names.
		signedByDebian := source.signedBy == "" || strings.Contains(source.signedBy, "debian-archive-")
		if !isRelease || !signedByDebian || !slices.Contains(source.components, "main") {
			continue
		}

		for _, uri := range source.uris {
			if list, ok := strings.CutPrefix(uri, "mirror+file:"); ok {
				uri = firstWord(host, strings.TrimLeft(list, "/"))
			}
			if mirror, err := ParseMirror(uri); err == nil {
				candidates = append(candidates, mirror)
			}
		}
	}

	if len(candidates) == 0 {
		return nil, errors.New("this host's apt sources name no Debian mirror: give one with --mirror or ABILAB_MIRROR")
	}

	bestIndex := slices.IndexFunc(candidates, func(u *url.URL) bool { return strings.Trim(u.Path, "/") == "debian" })
	return candidates[max(bestIndex, 0)], nil
}

// aptSources reads the host's apt sources. It ignores files that it cannot read, because the host may not have apt.
func aptSources(host fs.FS) []aptSource {
	lists, _ := fs.Glob(host, "etc/apt/sources.list.d/*.list")
	stanzas, _ := fs.Glob(host, "etc/apt/sources.list.d/*.sources")
	var sources []aptSource
	for _, name := range append([]string{"etc/apt/sources.list"}, lists...) {
		for _, line := range linesWithoutComments(host, name) {
			if source, ok := parseSourceLine(line); ok {
				sources = append(sources, source)
			}
		}
	}

	for _, name := range stanzas {
		sources = append(sources, parseSourceStanzas(strings.Join(linesWithoutComments(host, name), "\n")+"\n")...)
	}
	return sources
}

func parseSourceLine(line string) (source aptSource, ok bool) {
	line, _, _ = strings.Cut(line, "#")
	if before, rest, found := strings.Cut(line, " ["); found {
		options, after, _ := strings.Cut(rest, "]")
		_, source.signedBy, _ = strings.Cut(options, "signed-by=")
		line = before + " " + after
	}

	words := strings.Fields(line)
	if len(words) < 4 || words[0] != "deb" {
		return source, false
	}

	source.uris, source.suites, source.components = words[1:2], words[2:3], words[3:]
	return source, true
}

func parseSourceStanzas(text string) (sources []aptSource) {
	reader, err := control.NewParagraphReader(strings.NewReader(text), nil)
	if err != nil {
		return nil
	}
	for {
		stanza, err := reader.Next()
		if err != nil {
			return sources
		}

		field := func(name string) string {
			for key, value := range stanza.Values {
				if strings.EqualFold(key, name) {
					return value
				}
			}
			return ""
		}
		if !strings.EqualFold(field("Enabled"), "no") && slices.Contains(strings.Fields(field("Types")), "deb") {
			sources = append(sources, aptSource{
				strings.Fields(field("URIs")), strings.Fields(field("Suites")), strings.Fields(field("Components")),
				field("Signed-By"),
			})
		}
	}
}

func linesWithoutComments(host fs.FS, name string) []string {
	text, _ := fs.ReadFile(host, name)
	return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool {
		return strings.HasPrefix(strings.TrimSpace(line), "#")
	})
}

func firstWord(host fs.FS, name string) string {
	return cmp.Or(strings.Fields(strings.Join(linesWithoutComments(host, name), " "))...)
}
