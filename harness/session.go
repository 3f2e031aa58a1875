package harness

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"strings"
	"time"

	"github.com/abilab-dev/abilab/harness/guest"
	"github.com/abilab-dev/abilab/harness/known"
	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// DefaultTimeout is how long one program may take.
const DefaultTimeout = 30 * time.Second

// What checks leave behind fills a guest, so one with less room than this is replaced.
const roomForACheck = 24 << 20

var usualBoot lab.Boot

// Rules say how checks are judged.
type Rules struct {
	Timeout time.Duration // for one program
	Known   known.List
	Strict  bool // a known deviation fails
	// Fixtures, if set, is a folder that stands in for those of every suite.
	Fixtures string
	// BaselineBootWarnings, by target, do not fail a boot.
	BaselineBootWarnings map[string][]string
}

// Session judges checks on one target. Those that boot alike share a guest until one of them spoils it.
type Session struct {
	Lab    *lab.Lab
	Target target.Target
	Rules  Rules
	// Console receives the kernel's log.
	Console io.Writer

	// guests has the usual one, and at most one that was booted otherwise.
	guests      map[lab.Boot]*guest.VM
	bootsLogged []lab.Boot
	boots       []guest.Boot // what each of bootsLogged said
	// cannotStart spares each later check the wait for a kernel that does not boot.
	cannotStart error
}

// Close ends the session's guests. A later check starts a fresh one.
func (s *Session) Close() {
	for boot := range s.guests {
		s.discard(boot)
	}
}

func (s *Session) discard(boot lab.Boot) {
	if vm := s.guests[boot]; vm != nil {
		vm.Close()
		delete(s.guests, boot)
	}
}

// Judge runs one check.
func (s *Session) Judge(ctx context.Context, check *Check) report.Result {
	result, _ := s.Rehearse(ctx, check)
	return result
}

// Rehearse is Judge that also returns the scene.
func (s *Session) Rehearse(ctx context.Context, check *Check) (report.Result, Scene) {
	started := time.Now()
	s.log("=== " + check.ID + "\n")
	if s.Rules.Fixtures != "" {
		edited := *check
		edited.fixtures, check = os.DirFS(s.Rules.Fixtures), &edited
	}

	result, t := s.attempt(ctx, check)
	if hang := t.fault; hang != nil && !t.failedEarlier && (hang.TimedOut || hang.Stalled) {
		s.log("confirming in a fresh guest: " + hang.Summary + "\n")
		var again report.Result
		again, t = s.attempt(ctx, check)
		result = afterHang(result, again, hang.HostDisturbed)
	}

	result.Seconds = math.Round(time.Since(started).Seconds()*1000) / 1000
	return result, t.scene
}

// afterHang chooses between a verdict that a hang ended and the verdict from a fresh guest.
func afterHang(hung, again report.Result, hostDisturbed bool) report.Result {
	if again.Outcome == report.Fail || again.Outcome == report.Error || hostDisturbed {
		return again
	}

	// On a quiet host it may be a rare deadlock, so it is no pass.
	hung.Outcome = report.Error
	hung.Message += "\nthat did not happen again in a fresh guest, and the host was not busy"
	return hung
}

// attempt runs a check once, and leaves a guest that is fit for the next.
func (s *Session) attempt(ctx context.Context, check *Check) (report.Result, *trial) {
	g := s.newGuest(ctx, check)
	t := g.trial

	result := g.judge(func() {
		g.enter(check.Scope)
		check.body(g)

		if vm := s.guests[t.boot]; vm != nil {
			roomy, err := vm.SyncAndFit(ctx, roomForACheck)
			must(err)
			t.spoiled = t.spoiled || !roomy
		}
	})

	if t.spoiled || result.Outcome == report.Fail || result.Outcome == report.Error {
		s.discard(t.boot)
	} else if vm := s.guests[t.boot]; vm != nil {
		vm.RetireFixtures()
	}

	t.scene.Boot, t.scene.Dir = t.boot, g.dir
	return result, t
}

func (s *Session) newGuest(ctx context.Context, check *Check) *Guest {
	t := &trial{
		ctx: ctx, session: s, check: check, facts: report.Facts{}, files: map[string]string{}, held: map[string]bool{},
	}
	return &Guest{trial: t, target: s.Target, dir: path.Join("/checks", check.ID)}
}

// judge runs a body, and gives the verdict on what it asserted.
func (g *Guest) judge(body func()) report.Result {
	t, rules := g.trial, g.trial.session.Rules

	var listed known.List
	account := keepLedger(func() {
		// A deviation may list the death that ended the body.
		end := catchEnding(body)
		if end != nil && !end.byDeath {
			panic(end)
		}

		listed = rules.Known.For(t.check.ID, g.system())
		if end = cmp.Or(t.incomplete, end); end != nil {
			panic(end)
		}
	})

	result := report.Result{Check: t.check.ID, Target: g.target.String(), Facts: t.facts}
	result.Outcome, result.Message = account.verdict(listed, rules.Strict)
	end := account.ending
	if end != nil && end.fault != nil {
		t.fault, result.Console = end.fault, end.fault.Console
		t.failedEarlier = len(account.failures) > 0 && !g.hasDeviation()
	}

	// A deviation can be matched only with a whole check, so what failed before our own error may be a listed bug.
	if end != nil && end.outcome == report.Error && result.Outcome == report.Fail && g.hasDeviation() {
		result.Outcome = report.Error
	}

	if result.Outcome == report.Fail && len(t.unconfirmed) > 0 && result.Console == "" {
		result.Outcome = report.Error
		result.Message += fmt.Sprintf("\nthe kernel may lack %s: %s", strings.Join(t.unconfirmed, ", "), noConfig(g.kernel()))
	}
	return result
}

// hasDeviation is false if the system's versions cannot be had.
func (g *Guest) hasDeviation() (listed bool) {
	catchEnding(func() { listed = len(g.trial.session.Rules.Known.For(g.trial.check.ID, g.system())) > 0 })
	return listed
}

// log ignores errors: whatever decides a verdict is also in its result.
func (s *Session) log(text string) { _, _ = io.WriteString(s.Console, text) }
