package debian

import (
	"cmp"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"pault.ag/go/debian/control"

	"github.com/abilab-dev/abilab/harness/target"
)

// aptSource is one entry of apt's sources, in either of its two formats.
type aptSource struct {
	uris, suites, components []string
	signedBy                 string
}

// otherCodenames are releases that a host may run, although abilab cannot test them.
var otherCodenames = []target.Release{"buster", "duke"}

var suiteAliases = []string{"oldoldstable", "oldstable", "stable", "testing", "unstable"}

// AptMirrors returns the mirrors of Debian's main archive, and those of its security archive, in the apt sources of the
// host.
func AptMirrors(hostRoot fs.FS) (main, security []*url.URL) {
	for _, source := range aptSources(hostRoot) {
		for _, uri := range source.uris {
			for _, suite := range source.suites {
				switch {
				case !source.isDebian(hostRoot, uri, suite):
				case strings.HasSuffix(suite, securitySuffix):
					security = append(security, sourceAddresses(hostRoot, uri)...)
				case !strings.HasSuffix(suite, debugSuffix) && !strings.Contains(suite, "/"):
					main = append(main, sourceAddresses(hostRoot, uri)...)
				}
			}
		}
	}
	return withoutDuplicates(main), withoutDuplicates(security)
}

// isDebian tells Debian's archives from third-party repositories, which reuse Debian's suite and component names.
func (s aptSource) isDebian(hostRoot fs.FS, uri, suite string) bool {
	if !slices.Contains(s.components, "main") {
		return false
	}
	if origin := originInAptLists(hostRoot, uri, suite); origin != "" {
		return origin == "Debian"
	}
	if s.signedBy != "" {
		return strings.Contains(s.signedBy, "debian-archive-")
	}

	// With no other evidence, decide by the suite's name. Many vendors call their only suite "stable".
	name := target.Release(strings.TrimSuffix(suite, securitySuffix))
	return slices.Contains(target.AllReleases, name) || slices.Contains(otherCodenames, name) ||
		slices.Contains(suiteAliases, string(name)) && strings.HasPrefix(path.Base(uri), "debian")
}

var (
	schemeAndUser = regexp.MustCompile(`^[^:]*:(//([^/]*@)?)?`)
	// escapeListName follows URItoFileName in apt's strutl.cc, for the characters that mirrors' addresses contain.
	escapeListName = strings.NewReplacer("_", "%5f", "~", "%7e", "/", "_").Replace
)

// originInAptLists returns the Origin field of the Release file that apt last downloaded from a source, or "".
func originInAptLists(hostRoot fs.FS, uri, suite string) string {
	folder := strings.TrimRight(schemeAndUser.ReplaceAllString(uri, ""), "/") + "/dists/" + suite
	for _, name := range []string{"/InRelease", "/Release"} {
		for _, line := range linesWithoutComments(hostRoot, "var/lib/apt/lists/"+escapeListName(folder+name)) {
			if origin, ok := strings.CutPrefix(line, "Origin:"); ok {
				return strings.TrimSpace(origin)
			}
		}
	}
	return ""
}

// sourceAddresses returns the HTTP addresses that a source's URI stands for. A mirror+file: URI names a list of them.
func sourceAddresses(hostRoot fs.FS, uri string) (addresses []*url.URL) {
	lines := []string{uri}
	if list, ok := strings.CutPrefix(uri, "mirror+file:"); ok {
		lines = linesWithoutComments(hostRoot, strings.TrimLeft(list, "/"))
	}

	for _, line := range lines {
		if address, err := parseMirror(cmp.Or(strings.Fields(line)...)); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// aptSources reads the host's apt sources. It ignores files that it cannot read, because the host may not have apt.
func aptSources(hostRoot fs.FS) []aptSource {
	oneLineFiles, _ := fs.Glob(hostRoot, "etc/apt/sources.list.d/*.list")
	deb822Files, _ := fs.Glob(hostRoot, "etc/apt/sources.list.d/*.sources")
	var sources []aptSource
	for _, name := range append([]string{"etc/apt/sources.list"}, oneLineFiles...) {
		for _, line := range linesWithoutComments(hostRoot, name) {
			if source, ok := parseSourceLine(line); ok {
				sources = append(sources, source)
			}
		}
	}

	for _, name := range deb822Files {
		sources = append(sources, parseSourceStanzas(strings.Join(linesWithoutComments(hostRoot, name), "\n")+"\n")...)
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

func linesWithoutComments(hostRoot fs.FS, name string) []string {
	text, _ := fs.ReadFile(hostRoot, name)
	lines := strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n")
	return slices.DeleteFunc(lines, func(line string) bool {
		return strings.HasPrefix(strings.TrimSpace(line), "#")
	})
}
