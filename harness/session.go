package harness

import (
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
}

// Session judges checks on one target. Those that boot alike share a guest until one of them spoils it.
type Session struct {
	Lab    *lab.Lab
	Target target.Target
	Rules  Rules
	// Console receives the kernel's log.
	Console io.Writer

	// guests has the usual one, and at most one that was booted otherwise.
	guests       map[lab.Boot]*guest.VM
	bootsLogged  []lab.Boot
	bootWarnings []string
	// cannotStart spares each later check the wait for a kernel that does not boot.
	cannotStart error
}

// BootWarnings returns what the kernel complained of before any check ran.
func (s *Session) BootWarnings() []string { return s.bootWarnings }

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
	t := &trial{ctx: ctx, session: s, check: check, facts: report.Facts{}, files: map[string]string{}}
	g := &Guest{trial: t, target: s.Target, dir: path.Join("/checks", check.ID)}
	var listed known.List
	account := keepLedger(func() {
		g.enter(check.Scope)
		check.body(g)
		if vm := s.guests[t.boot]; vm != nil {
			roomy, err := vm.SyncAndFit(ctx, roomForACheck)
			must(err)
			t.spoiled = t.spoiled || !roomy
		}
		listed = s.Rules.Known.For(check.ID, g.system())
	})

	result := report.Result{Check: check.ID, Target: s.Target.String(), Facts: t.facts}
	result.Outcome, result.Message = account.verdict(listed, s.Rules.Strict)
	if account.ending != nil {
		result.Console = account.ending.console
	}
	if result.Outcome == report.Fail && len(t.unconfirmed) > 0 && result.Console == "" {
		result.Outcome = report.Error
		result.Message += fmt.Sprintf("\nthat may be for want of %s: %s", strings.Join(t.unconfirmed, ", "), noConfig(g.kernel()))
	}
	if t.spoiled || result.Outcome == report.Fail || result.Outcome == report.Error {
		s.discard(t.boot)
	} else if vm := s.guests[t.boot]; vm != nil {
		vm.RetireFixtures()
	}
	result.Seconds = math.Round(time.Since(started).Seconds()*1000) / 1000
	t.scene.Boot, t.scene.Dir = t.boot, g.dir
	return result, t.scene
}

// log ignores errors: whatever decides a verdict is also in its result.
func (s *Session) log(text string) { _, _ = io.WriteString(s.Console, text) }
