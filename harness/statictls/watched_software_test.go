//go:build tlsmodel

package statictls_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/statictls"
)

// These tests run the host's own software, and fail if it is not installed.
const softwarePackages = "gcc musl-tools python3-numpy default-jdk-headless libjemalloc2 libegl1 libegl-mesa0 " +
	"redis-server"

var loaderMessage = regexp.MustCompile(
	`(\S+): cannot allocate memory in static TLS block|initial-exec TLS resolves to dynamic definition in (\S+)`)

func (h hostPrograms) shell(script string) (string, error) {
	output, err := exec.CommandContext(h.t.Context(), "sh", "-c", script).CombinedOutput()
	return string(output), err
}

func (h hostPrograms) mustShell(script string) string {
	output, err := h.shell(script)
	h.Expect(err).NotTo(HaveOccurred(), "%s\n%s\nThe test needs: %s", script, output, softwarePackages)
	return strings.TrimSpace(output)
}

// expectDiagnosis compares abilab's answer for a command with the message that the command prints without abilab.
// Each fix that sets a variable must then make the command succeed, whether or not --verify was used.
func (h hostPrograms) expectDiagnosis(script string) {
	output, err := h.shell(script)
	match := loaderMessage.FindStringSubmatch(output)
	h.Expect(err).To(HaveOccurred())
	h.Expect(match).NotTo(BeNil(), "%s\nThe test needs: %s", output, softwarePackages)

	for _, verify := range []bool{false, true} {
		c := h.command("sh", "-c", script)
		c.Verify = verify
		w, _ := h.watch(c)
		h.t.Log(w)
		h.Expect(refusedLibrary(w)).To(Equal(match[1] + match[2]))

		setting, workingFixes := regexp.MustCompile(`(GLIBC_TUNABLES|LD_PRELOAD)=\S+`), 0
		for _, fix := range w.Fixes {
			if fix.Kind == statictls.Tune || fix.Kind == statictls.Preload {
				h.mustShell("export " + setting.FindString(fix.Advice) + "; " + script)
				workingFixes++
			}
		}
		h.Expect(workingFixes).To(BeNumerically(">", 0))
	}
}

func TestWatchedSoftwarePython(t *testing.T) {
	h := newHostPrograms(t, "cc")

	// Each wheel that uses OpenMP bundles its own copy of libgomp.
	modules := "numpy, ssl, sqlite3, decimal"
	for i := range 16 {
		h.mustShell(fmt.Sprintf(`mkdir p%[1]d && cp "$(cc -print-file-name=libgomp.so.1)" p%[1]d &&
			echo 'import ctypes; ctypes.CDLL(__path__[0] + "/libgomp.so.1")' >p%[1]d/__init__.py`, i))
		modules += fmt.Sprint(", p", i)
	}
	h.expectDiagnosis("/usr/bin/python3 -c 'import " + modules + "'")
}

func TestWatchedSoftwareJVM(t *testing.T) {
	h := newHostPrograms(t, "cc")
	h.buildLibrary("jni.so", "-DBYTES=16", "-DLINKAGE=static", "-Wl,--no-as-needed", "-l:libjemalloc.so.2")
	h.mustShell("javac -d . " + filepath.Join(h.sources, "Extract.java"))
	h.expectDiagnosis("java -cp . Extract jni.so")
}

func TestWatchedSoftwareMesa(t *testing.T) {
	h := newHostPrograms(t, "cc")
	w, _ := h.watch(h.command("/usr/bin/python3", "-c", "import ctypes; ctypes.CDLL('libEGL.so.1')"))
	h.buildInitialExecLibs(int(w.FreeBytes)&^15, "filler.so")
	h.expectDiagnosis("/usr/bin/python3 " + filepath.Join(h.sources, "egl.py") + " ./filler.so")
}

func TestWatchedSoftwareRedis(t *testing.T) {
	h := newHostPrograms(t, "cc")
	auditor := h.mustShell("realpath -e $(cc -print-file-name=audit/sotruss-lib.so)")
	h.expectDiagnosis("SOTRUSS_FROMLIST=none LD_AUDIT=" + auditor + " redis-server --version")
}

const goLibrary = `package main

import "C"
import "os"

//export address
func address() { println(os.Args[2]) }

func main() {}
`

func TestWatchedSoftwareGoUnderMusl(t *testing.T) {
	h := newHostPrograms(t, "musl-gcc")
	h.Expect(os.WriteFile("lib.go", []byte(goLibrary), 0o644)).To(Succeed())
	const build = "CGO_ENABLED=1 CC=musl-gcc GOFLAGS= go build "
	h.mustShell(build + "-buildmode=c-shared -o libgo.so lib.go")

	w := h.watchSteps("open:./libgo.so")
	output, _ := h.shell("./host open:./libgo.so")
	h.Expect(output).To(HaveSuffix(" resolves to dynamic definition in " + refusedLibrary(w) + "\n"))

	// Under musl, this library gets static TLS only if it is preloaded. Go's run-time then reads garbage as argv, and
	// often crashes.
	h.Expect(w.Fixes).To(HaveExactElements(HaveField("Advice", HavePrefix("relink ./libgo.so"))))

	// These are the commands in docs/static-tls.md.
	h.mustShell(build + "-buildmode=c-archive -o libgo.a lib.go")
	h.mustShell("objcopy --rename-section .init_array=go_init libgo.a")
	h.mustShell("musl-gcc -shared -fPIC -o libgo.so " + filepath.Join(h.sources, "start_go.c") +
		" -Wl,--whole-archive libgo.a -Wl,--no-whole-archive")
	h.Expect(h.mustShell("LD_PRELOAD=$PWD/libgo.so ./host open:./libgo.so use:0")).To(Equal("use:0\ndone"))
}
