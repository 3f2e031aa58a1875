package debian

import (
	"strings"
	"testing"
	"testing/fstest"
)

func FuzzAptSources(f *testing.F) {
	f.Add("deb [arch=amd64 signed-by=/k/debian-archive-keyring.gpg] http://mirror.example/debian trixie main # note\n")
	f.Add("Types: deb\nURIs: http://mirror.example/debian\nSuites: stable\nComponents: main\n")
	f.Fuzz(func(t *testing.T, text string) {
		file := &fstest.MapFile{Data: []byte(text)}
		main, security := AptMirrors(
			fstest.MapFS{"etc/apt/sources.list": file, "etc/apt/sources.list.d/a.sources": file})
		for _, mirror := range append(main, security...) {
			if mirror.Host == "" || !strings.HasPrefix(mirror.Scheme, "http") || !strings.Contains(text, "main") {
				t.Errorf("%q gave the mirror %s", text, mirror)
			}
		}
	})
}

func FuzzMirrors(f *testing.F) {
	f.Add("http://a.example/debian, https://user:pass,word@b.example/debian\r\n")
	f.Fuzz(func(t *testing.T, list string) {
		mirrors, err := ParseMirrors(list)
		if err == nil && (len(mirrors) == 0 || mirrors[0].Host == "") {
			t.Errorf("%q gave %v", list, mirrors)
		}
	})
}

func FuzzRetryAfter(f *testing.F) {
	f.Add("4294967295")
	f.Add("Fri, 31 Dec 1999 23:59:59 GMT")
	f.Fuzz(func(t *testing.T, value string) {
		if pause := parseRetryAfter(value); pause < 0 {
			t.Errorf("%q gave %s", value, pause)
		}
	})
}

func FuzzIndex(f *testing.F) {
	f.Add("\na\t1\tpool/a.deb\t10\tff\tb (= 1), c\td | e, a\nd\t2\tpool/d.deb\t1\tee\t\t", "c")
	f.Fuzz(func(t *testing.T, text, name string) {
		recipe := Recipe{Packages: []string{name}, Follow: []string{"*"}}
		packages, err := dependencyClosure(recipe, func(string) (index, error) {
			return index(text), nil
		})
		if err == nil && (len(packages) == 0 || len(packages) > strings.Count(text, "\n")+1 ||
			!strings.Contains(text, name)) {
			t.Errorf("%q in %q gave %v", name, text, packages)
		}
	})
}

func FuzzListedFiles(f *testing.F) {
	f.Add(" ff 10 main/binary-amd64/Packages.xz\n ee x broken\n")
	f.Fuzz(func(t *testing.T, lines string) {
		for _, file := range ListedFiles("dists/trixie", lines) {
			if file.SHA256 == "" || len(file.Path) <= len("dists/trixie/") {
				t.Errorf("%q gave %v", lines, file)
			}
		}
	})
}
