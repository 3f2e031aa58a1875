package build

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/abilab-dev/abilab/harness/internal/sysroot"
)

func FuzzLinkTrace(f *testing.F) {
	f.Add("/libc/lib/crt1.o\n/tmp/ccAb.o\n/libc/lib/libc.so.6\n/usr/bin/ld: warning: x\n")
	f.Fuzz(func(t *testing.T, output string) {
		checkOutput := func(trace string) error {
			_, err := checkLinkTrace(trace, sysroot.Libc{Root: "/libc"}, Spec{}, nil,
				func(path string) string { return path })
			return err
		}
		if checkOutput(output) == nil && !strings.Contains(output, "libc.") ||
			checkOutput("/usr/lib/libc.so.6\n"+output) == nil {
			t.Errorf("with %q, a link against the wrong libc or no libc was accepted", output)
		}
	})
}

func FuzzIncludes(f *testing.F) {
	f.Add("#include \"b.h\"\n # include \"../../outside.h\"\n#include \"probe.h\"\n")
	f.Fuzz(func(t *testing.T, text string) {
		file := &fstest.MapFile{Data: []byte(text)}
		found, err := readSources(fstest.MapFS{"dir/a.c": file, "dir/b.h": file}, "dir/a.c")
		for name := range found {
			if name != "dir/a.c" && name != "dir/b.h" && name != probeHeader {
				t.Errorf("%q led to %s", text, name)
			}
		}

		if err != nil {
			t.Error(err)
		}
	})
}
