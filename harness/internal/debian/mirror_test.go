package debian_test

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/abilab-dev/abilab/harness/internal/debian"
)

func TestHostMirror(t *testing.T) {
	const otherSources = `# deb http://commented.example/debian trixie main
deb-src http://sources.example/debian trixie main
deb http://security.example/debian-security trixie-security main
deb [arch=amd64 signed-by=/etc/apt/keyrings/vendor.gpg] http://vendor.example/debian trixie main
deb http://ubuntu.example/ubuntu noble main
deb http://contrib.example/debian trixie contrib
`
	for _, c := range []struct{ file, text, want string }{
		{"sources.list", otherSources + "deb http://apt.example/apt trixie main\ndeb [arch=arm64] " +
			"http://right.example/debian stable contrib main # ours\r\n", "http://right.example/debian"},
		{"sources.list.d/a.sources",
			"Types: deb\nURIs: http://off.example/debian\nSuites: trixie\nComponents: main\nEnabled: no\n\n" +
				"types: deb-src deb\n# a comment\nuris: https://right.example/pub\n" +
				"Suites: trixie-updates trixie\nComponents: main\n" +
				"Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg", "https://right.example/pub"},
		{"sources.list.d/a.list", "deb mirror+file:///etc/apt/mirrors/debian.list trixie main\n",
			"http://listed.example/debian"},
		{"sources.list", otherSources, "--mirror"},
	} {
		mirror, err := debian.HostMirror(fstest.MapFS{
			"etc/apt/" + c.file:           {Data: []byte(c.text)},
			"etc/apt/mirrors/debian.list": {Data: []byte("# first\nhttp://listed.example/debian\tpriority:1\n")},
		})
		if err != nil && !strings.Contains(err.Error(), c.want) || err == nil && mirror.String() != c.want {
			t.Errorf("got %v, %v from %q; want %s", mirror, err, c.text, c.want)
		}
	}
}
