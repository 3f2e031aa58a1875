package debian_test

import (
	"fmt"
	"testing"
	"testing/fstest"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/debian"
)

func TestOnlyDebiansArchivesAreTakenFromAptSources(t *testing.T) {
	const otherSources = `# deb http://commented.example/debian trixie main
deb-src http://sources.example/debian trixie main
deb [arch=amd64 signed-by=/etc/apt/keyrings/vendor.gpg] http://vendor.example/debian trixie main
deb [arch=amd64] https://browser.example/linux/deb/ stable main
deb https://user:password@known.example/my_app/debian/ stable main
deb http://ubuntu.example/ubuntu noble main
deb http://ubuntu.example/ubuntu noble-security main
deb http://contrib.example/debian trixie contrib
deb http://debug.example/debian-debug trixie-debug main
`
	for name, c := range map[string]struct{ file, text, main, security string }{
		"none": {"sources.list", otherSources, "[]", "[]"},
		"one-line format": {"sources.list", "\ufeffdeb http://apt.example/apt trixie main\n" + otherSources +
			"deb [arch=arm64] http://right.example/debian stable contrib main # ours\r\n" +
			"deb http://right.example/debian/ sid main\n" +
			"deb http://security.example/debian-security trixie-security main\n",
			"[http://apt.example/apt http://right.example/debian]", "[http://security.example/debian-security]"},
		"deb822 format": {"sources.list.d/a.sources",
			"Types: deb\nURIs: http://off.example/debian\nSuites: trixie\nComponents: main\nEnabled: no\n\n" +
				"types: deb-src deb\n# a comment\nuris: https://right.example/pub\n" +
				"Suites: stable-updates stable\nComponents: main\n" +
				"Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg", "[https://right.example/pub]", "[]"},
		"list of mirrors": {"sources.list.d/a.list", "deb mirror+file:///etc/apt/mirrors/debian.list trixie main\n",
			"[http://listed.example/debian http://second.example/debian]", "[]"},
		"known to apt as Debian": {"sources.list", "deb http://proxy.example:3142/apt stable main\n",
			"[http://proxy.example:3142/apt]", "[]"},
	} {
		t.Run(name, func(t *testing.T) {
			const lists = "var/lib/apt/lists/"
			main, security := debian.AptMirrors(fstest.MapFS{
				"etc/apt/" + c.file: {Data: []byte(c.text)},
				"etc/apt/mirrors/debian.list": {
					Data: []byte("# first\nhttp://listed.example/debian\tpriority:1\nhttp://second.example/debian\n"),
				},
				lists + "known.example_my%5fapp_debian_dists_stable_Release": {Data: []byte("Origin: Vendor\n")},
				lists + "proxy.example:3142_apt_dists_stable_InRelease":      {Data: []byte("\nOrigin: Debian\n")},
			})
			NewWithT(t).Expect(fmt.Sprint(main, security)).To(Equal(c.main + " " + c.security))
		})
	}
}
