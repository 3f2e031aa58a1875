package suites_test

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/suites"
)

// The test driver is changed so that it does not clear a struct's padding, and so returns uninitialised bytes from
// kmalloc. No assertion of the check looks at those bytes. The check must still fail, because
// fixtures/compat/page_end.h scans ioctl arguments for the slab poison byte 0x6b.
func TestCompatCheckFailsIfADriverReturnsUninitialisedHeap(t *testing.T) {
	const (
		lineAfterClearing = "barrier_data(&out);"
		leakCode          = `if (command == WITH_SIZE_OF(RECORDER_GET_CLEARED, out)) { \
			void *heap = kmalloc(sizeof(out), GFP_KERNEL | __GFP_NOFAIL); \
			barrier_data(heap); memcpy(&out, heap, sizeof(out)); kfree(heap); }`
	)

	g, dir := NewWithT(t), t.TempDir()
	g.Expect(os.CopyFS(dir, fixtures.Suites)).To(Succeed())
	driver := filepath.Join(dir, "compat/drivers/recorder_layouts.h")
	source, err := os.ReadFile(driver)
	g.Expect(string(source), err).To(ContainSubstring(lineAfterClearing))
	leakingSource := strings.Replace(string(source), lineAfterClearing, leakCode+lineAfterClearing, 1)
	g.Expect(os.WriteFile(driver, []byte(leakingSource), 0o644)).To(Succeed())

	s := &session.Session{
		Provisioner: labtest.Open(t, toolbox.Auto), Target: labtest.Target(target.ArchARM64), Console: io.Discard,
		Settings: session.Settings{Timeout: session.DefaultTimeout, Fixtures: dir},
	}
	s.Target.ABI = target.ARMv7
	defer s.Close()

	checks := suites.Catalog().Checks
	index := slices.IndexFunc(checks, func(c *harness.Check) bool { return c.ID == "compat/padding-leak" })
	result, _ := s.RunCheck(t.Context(), checks[index].Runnable)
	g.Expect(result.Outcome).To(Equal(report.Fail), result.Message)
	g.Expect(result.Message).To(ContainSubstring("uninitialised memory (0x6b) at byte 4 of a 16-byte argument"))
}
