package harness_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

func TestAProgramIsCopiedToTheGuestAgainOnlyIfACheckChangedIt(t *testing.T) {
	g, s, suite := NewWithT(t), newSession(t, toolbox.Auto, target.ArchARM64), NewSuite("test", os.DirFS("testdata"))
	changes := []string{"none", "write", "chmod", "remove", "map", "none"} // what tamper.c does to the program
	for i, change := range changes {
		suite.Check(fmt.Sprint("check", i), "a claim", Required, Everywhere, Cites("a source"), func(g *Guest) {
			Expect(g.Probe("tamper.c", g.Program("random.c"), Args(change))).To(HaveFact("intact", Yes))
		})
	}

	var inodes []report.Value
	for i, check := range suite.Checks() {
		result, _ := s.RunCheck(t.Context(), check.Runnable)
		g.Expect(result.Outcome).To(Equal(report.Pass), "after %v: %s", changes[:i], result.Message)
		inodes = append(inodes, result.Facts["inode"])
	}

	g.Expect(inodes[1]).To(Equal(inodes[0]))
}

// guestID returns a value that identifies the guest in which a check runs.
func guestID(t *testing.T, s *session.Session, boot Boot) report.Value {
	t.Helper()
	result := runCheck(t, s, Everywhere, func(g *Guest) {
		g.Reboot(boot)
		Expect(g.Probe("first_random.c")).To(HaveFact("random", Not(BeEmpty())))
	})
	NewWithT(t).Expect(result.Outcome).To(Equal(report.Pass), result.Message)
	return result.Facts["random"]
}

func TestChecksWithTheSameBootSettingsShareAGuest(t *testing.T) {
	g, s := NewWithT(t), newSession(t, toolbox.Auto, target.ArchARM64)
	defaultGuest, parallelGuest := guestID(t, s, Boot{}), guestID(t, s, Boot{Parallel: true})
	g.Expect(parallelGuest).NotTo(Equal(defaultGuest))
	g.Expect(guestID(t, s, Boot{})).To(Equal(defaultGuest))
	g.Expect(guestID(t, s, Boot{Parallel: true})).To(Equal(parallelGuest))
}

func TestAGuestThatIsNearlyFullIsReplaced(t *testing.T) {
	g, s := NewWithT(t), newSession(t, toolbox.Auto, target.ArchARM64)
	firstGuest := guestID(t, s, Boot{})
	g.Expect(runCheck(t, s, Everywhere, misbehave("fill-rootfs"))).To(HaveField("Outcome", report.Pass))
	g.Expect(guestID(t, s, Boot{})).NotTo(Equal(firstGuest))
}

func TestAStalledBootIsReportedAndItsSnapshotExpires(t *testing.T) {
	g, s := NewWithT(t), newSession(t, toolbox.Auto, target.ArchARM64)
	machine, err := s.Provisioner.Machine(t.Context(), s.Target, provision.Boot{})
	g.Expect(err).NotTo(HaveOccurred())

	// The kernel logs its command line, so an argument can fake a stall message. The unique salt argument makes sure
	// that no cached snapshot is used.
	salt := fmt.Sprint("salt=", time.Now().UnixNano())
	machine.KernelArgs = append(machine.KernelArgs, salt, "message=\"\nrcu: INFO: stall\"")
	// start starts a guest, and returns the boot.json path of each snapshot that this test has made.
	start := func() []string {
		vm, err := machine.Start(t.Context(), io.Discard)
		g.Expect(err).NotTo(HaveOccurred())
		vm.Close()
		g.Expect(vm.BootLog().Stalled).To(BeTrue())
		if !vm.BootLog().HostBusy {
			g.Expect(vm.BootLog().Warnings).To(ContainElement(HavePrefix("rcu: INFO: stall")))
		}

		bootFiles, _ := filepath.Glob(filepath.Join(machine.Cache.Root(), "snapshots/*/content/boot.json"))
		return slices.DeleteFunc(bootFiles, func(bootFile string) bool {
			text, _ := os.ReadFile(bootFile)
			return !strings.Contains(string(text), salt)
		})
	}

	g.Expect(start()).To(HaveLen(1))
	g.Expect(start()).To(HaveLen(1))
	g.Expect(os.Chtimes(start()[0], time.Time{}, time.Now().AddDate(0, 0, -1))).To(Succeed())
	bootFiles := start()
	g.Expect(bootFiles).To(HaveLen(2))
	for _, bootFile := range bootFiles {
		g.Expect(os.RemoveAll(filepath.Dir(filepath.Dir(bootFile)))).To(Succeed())
	}
}

func TestALinkErrorIsCached(t *testing.T) {
	g, s := NewWithT(t), newSession(t, toolbox.Auto, target.ArchARM64)
	toolchain, err := s.Provisioner.Toolchain(t.Context(), s.Target)
	g.Expect(err).NotTo(HaveOccurred())
	spec := build.Spec{
		Fixtures:    os.DirFS("testdata"),
		Source:      "random.c",
		Name:        "random",
		Flags:       []string{"-Dmain=other"},
		LinkMayFail: true,
	}

	_, firstErr := toolchain.Build(t.Context(), spec)
	g.Expect(firstErr).To(MatchError(ContainSubstring("undefined reference to `main'")))
	toolchain.Compiler.StartShell = nil // the compiler can no longer run, so the second error must come from the cache
	_, secondErr := toolchain.Build(t.Context(), spec)
	g.Expect(secondErr).To(Equal(firstErr))
}
