package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
)

// writeSystemFile writes a file for --system. It tells abilab how to compile and run programs for another libc or OS.
func writeSystemFile(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "mine.toml")
	NewWithT(t).Expect(os.WriteFile(file, []byte(text), 0o644)).To(Succeed())
	return file
}

// klibcWithRunScript writes a copy of the built-in klibc system file, in which a shell script runs the programs on the
// host and not in a guest. klibc's programs are static, so they need no libraries from the host. It returns the file's
// path and the line number of its [run] table. edits are pairs of old and new text for the file.
func klibcWithRunScript(t *testing.T, script string, edits ...string) (file string, line int) {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		t.Skip("the programs are for amd64, and run on the host")
	}

	builtIn, err := os.ReadFile(repoRoot + "/images/systems/klibc.toml")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	text := strings.NewReplacer(edits...).Replace(string(builtIn)) + "[run]\n"
	command := fmt.Sprintf("command = ['sh', '-c', '%s', 'runner']\n", script)
	return writeSystemFile(t, text+command), strings.Count(text, "\n") + 1
}

// The self-test is a program that abilab runs before the checks, to see whether the system's run command works.
func TestAFailingRunCommandIsNeverAPass(t *testing.T) {
	for name, script := range map[string]string{
		"fails":            `exit 1`,
		"does nothing":     `true`,
		"always exits 0":   `"$@"; true`,
		"splits arguments": `exec $*`,
		"fails after the self-test": `case $1 in *selftest) test -e broken || exec "$@";; esac; ` +
			`touch ../../../broken; exit 1`,
		"silent after the self-test": `case $1 in *selftest) test -e broken || exec "$@";; esac; ` +
			`touch ../../../broken`,
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			file, line := klibcWithRunScript(t, script)
			status, output, results := abilabRun(t, "errno/kept-where-documented", "--system", file)
			g.Expect(status).To(Equal(report.CouldNotTest), output)
			g.Expect(results.Results).
				To(HaveExactElements(HaveField("Message", HavePrefix("%s:%d: sh does not run programs", file, line))))
		})
	}
}

// abilab tests a system's run command with an argument that contains * and ;. If the command passes that argument to a
// shell, the shell must not run a file that * matches.
func TestARunCommandThatUsesAShellDoesNotExecuteArguments(t *testing.T) {
	g, home := NewWithT(t), t.TempDir()
	g.Expect(os.WriteFile(filepath.Join(home, "bystander"), []byte("#!/bin/sh\n: >ran"), 0o755)).To(Succeed())
	file, _ := klibcWithRunScript(t, fmt.Sprintf(`cd %s; PATH=. /bin/sh -c "$*"`, home))
	status, output, _ := abilabRun(t, "errno/kept-where-documented", "--system", file)
	g.Expect(status).To(Equal(report.CouldNotTest), output)
	g.Expect(output).To(ContainSubstring("set run.remote to true"))
	g.Expect(filepath.Join(home, "ran")).NotTo(BeAnExistingFile())
}

func TestWrongExpectationsInASystemFileAreDetected(t *testing.T) {
	for _, c := range []struct {
		old, replacement string
		status           report.Status
		wantOutput       string
	}{
		{"format", "format", report.Passed, "1 pass"},                     // the unchanged file
		{`"global"`, `"static-tls"`, report.Failed, `home: saw "global"`}, // errno_home: where errno is stored
		{"_KLIBC_EXTERN_H", "__GLIBC__", report.CouldNotTest, "__GLIBC__ is not defined"},
		{"[expect]", "[expect]\nlibc_file = 'libc.so.6'", report.CouldNotTest, "the one under test is libc.so.6"},
	} {
		g := NewWithT(t)
		file, _ := klibcWithRunScript(t, `exec "$@"`, c.old, c.replacement)
		status, output, _ := abilabRun(t, "errno/kept-where-documented", "--system", file)
		g.Expect(status).To(Equal(c.status), output)
		g.Expect(output).To(ContainSubstring(c.wantOutput))
	}
}
