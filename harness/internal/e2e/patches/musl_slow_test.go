//go:build patches

package patches_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/report"
)

// Each of these patches needs a clean build.
func TestMuslPatchesThatAddDeleteOrRenameFiles(t *testing.T) {
	const overridingFile = "src/errno/aarch64/__errno_location.c"
	newCheckout(t, labtest.Musl, muslArgs).test(t, []patchCase{
		{
			name: "new file that overrides another",
			edits: []edit{{overridingFile, "", "#include <errno.h>\n" +
				"int *__errno_location(void)\n{\n\tstatic int shared;\n\treturn &shared;\n}\n" +
				"weak_alias(__errno_location, ___errno_location);\n"}},
			wantStatus: report.Failed,
			wantStates: stateInEachFile(report.Ran, overridingFile),
		},
		{
			name:        "deleted file",
			gitCommands: []string{"rm src/thread/aarch64/clone.s"},
			wantStatus:  report.Failed,
			wantOutput:  []string{"errno/threads-isolated: pass -> fail"},
		},
		{
			name:        "renamed file",
			gitCommands: []string{"mv " + muslErrnoFile + " src/errno/location.c"},
			edits: []edit{{"src/errno/location.c",
				"&__pthread_self()->errno_val", "&(__pthread_self()->errno_val)"}},
			wantStates: stateInEachFile(report.Ran, "src/errno/location.c"),
			wantOutput: []string{"1 of 1 changed lines? ran"},
		},
	})
}

// The bug is compiled in only with -DBUG, so abilab finds it only if it reuses the CFLAGS that configure was given.
func TestConfiguredMuslKeepsItsCFLAGS(t *testing.T) {
	c := newCheckout(t, labtest.Musl, strings.ReplaceAll(muslArgs, "arm64", runtime.GOARCH))
	withBug := patchCase{
		edits:      []edit{{muslErrnoFile, "{\n", "{\n#ifdef BUG\n\tstatic int shared;\n\treturn &shared;\n#endif\n"}},
		wantStatus: report.Failed,
		wantStates: stateInEachFile(report.Ran, muslErrnoFile),
	}

	t.Run("configured in the source tree", func(t *testing.T) {
		c.apply(t, withBug)
		c.shell(t, `./configure CC=gcc CFLAGS='-O0 -DBUG'; make obj/src/errno/strerror.lo`)
		c.runAndVerify(t, withBug)
	})

	t.Run("configured in a separate build folder", func(t *testing.T) {
		buildDir := t.TempDir()
		c.apply(t, noPatch)
		c.shell(t, `cd `+buildDir+`; "$0/configure" CC=gcc CFLAGS='-O0 -DBUG'; make -j"$(nproc)" lib/libc.so`)
		c.apply(t, withBug)
		checkout{c.dir, []string{"errno/threads-isolated", "--libc", buildDir}}.runAndVerify(t, withBug)
	})
}

// shell runs a script in the checkout, whose path is $0.
func (c checkout) shell(t *testing.T, script string) {
	t.Helper()
	labtest.MustRun(t, "sh", "-ec", `cd "$0"; `+script, c.dir)
}
