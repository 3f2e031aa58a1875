package harness

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/guest"
	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/report"
)

// Boot is a departure from how the target's kernel usually boots.
type Boot = lab.Boot

// Reboot moves the check to a guest that was booted otherwise. It must come before any fixture or module.
// It is an error if the kernel did not get one of the arguments, or says that it does not know it.
func (g *Guest) Reboot(boot Boot) {
	t := g.trial
	if len(t.scene.steps) > 0 && boot != t.boot {
		must(errors.New("the check calls Reboot after it has put fixtures or modules in the guest"))
	}
	if t.place() != nil {
		must(errors.New("the check calls Reboot, and this system has no guest: give it the scope Offers(target.InGuest)"))
	}

	t.boot = boot
	g.enter(t.check.Scope)
	must(proveKernelArgs(t.vm().Boot.Log, strings.Fields(boot.KernelArgs)))
}

var (
	commandLine  = regexp.MustCompile(`\] Kernel command line: (.*)`)
	unknownWords = regexp.MustCompile(`\] Unknown (?:kernel )?command line parameters:? "?([^"\n]*)`)
)

func proveKernelArgs(bootLog string, args []string) error {
	logged := func(line *regexp.Regexp) (words []string) {
		for _, match := range line.FindAllStringSubmatch(bootLog, -1) {
			words = append(words, strings.Fields(match[1])...)
		}
		return words
	}

	for _, arg := range args {
		if !slices.Contains(logged(commandLine), arg) {
			return fmt.Errorf("%s did not take effect: the kernel did not get it, as with CONFIG_CMDLINE_FORCE", arg)
		}
		if slices.Contains(logged(unknownWords), arg) {
			return fmt.Errorf("%s did not take effect: the kernel does not know this parameter", arg)
		}
	}
	return nil
}

// ProveBootLog ends the check with an error unless the kernel logged a text as it booted. It shows that the mode
// which Reboot asked for is in effect.
func (g *Guest) ProveBootLog(text string) {
	if !strings.Contains(g.trial.vm().Boot.Log, text) {
		must(fmt.Errorf("the boot mode did not take effect: the kernel did not log %q", text))
	}
}

// ProveNotInBootLog is ProveBootLog for a mode that must be off.
func (g *Guest) ProveNotInBootLog(text string) {
	if strings.Contains(g.trial.vm().Boot.Log, text) {
		must(fmt.Errorf("the boot mode did not take effect: the kernel logged %q", text))
	}
}

// BootWarnings returns what the kernel complained of before any check ran.
func (s *Session) BootWarnings() (warnings []string) {
	for _, boot := range s.boots {
		warnings = append(warnings, boot.Warnings...)
	}
	return warnings
}

// JudgeBoot judges the boots so far of a user's own kernel. It returns nil if there is nothing to say of them.
// A warning there has to fail: lockdep and WARN_ON_ONCE report only once, so no check would see it again.
func (s *Session) JudgeBoot(ctx context.Context) *report.Result {
	if !s.Target.OwnKernel || len(s.boots) == 0 {
		return nil
	}

	g := s.newGuest(ctx, &Check{ID: report.BootCheck})
	seen := report.CountWarnings(s.BootWarnings())
	allowed := report.CountWarnings(s.Rules.BaselineBootWarnings[s.Target.String()])
	result := g.judge(func() {
		gomega.Expect(g.ObserveBool("booted", true)).To(HaveFact("booted", Yes))
		for _, name := range slices.Sorted(maps.Keys(seen)) {
			gomega.Expect(g.ObserveInt(name, seen[name])).To(HaveFact(name, gomega.BeNumerically("<=", allowed[name])))
		}

		for _, boot := range s.boots {
			if boot.DoubtfulStall != "" {
				must(fmt.Errorf("the host was too busy to tell what caused this at boot: %s", boot.DoubtfulStall))
			}
		}
	})

	if result.Outcome == report.Pass && len(seen) == 0 {
		return nil
	}
	if i := slices.IndexFunc(s.boots, func(boot guest.Boot) bool { return len(boot.Warnings) > 0 }); i >= 0 {
		log := s.boots[i].Log
		first := max(strings.Index(log, s.boots[i].Warnings[0]), 0)
		result.Console = fmt.Sprintf("%.16000s", log[strings.LastIndex(log[:first], "\n")+1:])
	}
	return &result
}
