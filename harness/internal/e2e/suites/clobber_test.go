package suites_test

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/suites"
)

// unclobberedCalls lists, for each probe, the functions for which testdata/clobber_errno.c must not overwrite errno,
// because the probe tests what those functions do to errno.
var unclobberedCalls = map[string]string{
	"errno/children.c":    "fork vfork",
	"errno/swapcontext.c": "swapcontext",
	"errno/returned_errors.c": "pthread_mutex_unlock pthread_mutex_lock pthread_mutex_trylock pthread_cond_timedwait " +
		"pthread_attr_setstacksize pthread_kill pthread_sigmask pthread_setschedparam pthread_self clock_nanosleep",
}

// excludedChecks matches the checks that the test leaves out.
var excludedChecks = regexp.MustCompile(strings.Join([]string{
	"^tls/",                         // the TLS probes are not about errno
	"^errno/register-sequences",     // the threads and processes of these checks use no libc
	"^errno/(modes|on-old-kernels)", // they repeat the probes of other checks
	"^errno/(api|fallbacks)-",       // they test what each call does to errno
	"^compat/(enotty|sweep/)",       // they run no probe
}, "|"))

// C and POSIX allow a successful call to change errno, so a libc that always does so must get the same verdicts.
func TestProbesAllowSuccessfulCallsToChangeErrno(t *testing.T) {
	catalog, i386 := suites.Catalog(), labtest.Target(target.ArchAMD64)
	i386.ABI = target.I386
	s := &session.Session{
		Provisioner: labtest.Open(t, toolbox.Auto), Target: i386, Console: io.Discard,
		Settings: session.Settings{
			Timeout: session.DefaultTimeout, Known: catalog.Known, Fixtures: clobberingFixtures(t),
		},
	}
	defer s.Close()

	g := NewWithT(t)
	for _, check := range catalog.Checks {
		if excludedChecks.MatchString(check.ID) || !check.Scope.Includes(i386) {
			continue
		}

		result, _ := s.RunCheck(t.Context(), check.Runnable)
		if check.ID == "errno/success-preserves" {
			// This check asserts that successful calls preserve errno, so it must see the wrong value EXDEV. That
			// confirms that clobber_errno.c took effect.
			g.Expect(result.Facts).To(HaveKeyWithValue("dup", report.Text("EXDEV")), result.Message)
		} else if result.Outcome != report.Pass && result.Outcome != report.Known {
			t.Errorf("%s: %s: %s", check.ID, result.Outcome, result.Message)
		}
	}
}

// clobberingFixtures returns a folder with a copy of the suites' fixtures, in which testdata/clobber_errno.c is
// appended to each probe.
func clobberingFixtures(t *testing.T) string {
	t.Helper()
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(os.CopyFS(dir, fixtures.Suites)).To(Succeed())
	clobber, err := os.ReadFile("testdata/clobber_errno.c")
	g.Expect(err).NotTo(HaveOccurred())

	g.Expect(fs.WalkDir(fixtures.Suites, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".c") {
			return err
		}

		source, err := fs.ReadFile(fixtures.Suites, name)
		if err != nil || !strings.Contains(string(source), "int main(") ||
			!strings.Contains(string(source), `#include "`) {
			return err
		}

		source = fmt.Appendf(source, "#define UNCLOBBERED %q\n%s", unclobberedCalls[name], clobber)
		return os.WriteFile(filepath.Join(dir, name), source, 0o644)
	})).To(Succeed())
	return dir
}
