package harness

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"slices"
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

// Scene is what a check did to its guest, so that it can be done to another.
type Scene struct {
	Boot     lab.Boot
	Dir      string
	Commands []string // as a shell would take them
	steps    []func(context.Context, *guest.VM) error
}

// Stage puts the check's fixtures and modules into a guest, and runs none of its programs.
func (s Scene) Stage(ctx context.Context, vm *guest.VM) (err error) {
	for i := 0; i < len(s.steps) && err == nil; i++ {
		err = s.steps[i](ctx, vm)
	}
	return err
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

// trial is one check being judged.
type trial struct {
	ctx     context.Context
	session *Session
	check   *Check
	facts   report.Facts
	files   map[string]string // the key of each fixture in the guest, by its path there
	boot    lab.Boot
	spoiled bool
	scene   Scene
	// unconfirmed are the options that the check needs of a kernel whose config is unknown.
	unconfirmed []string
}

func (t *trial) stage(step func(context.Context, *guest.VM) error) {
	t.scene.steps = append(t.scene.steps, step)
	must(step(t.ctx, t.vm()))
}

// vm returns the guest, which starts when a check first needs it.
func (t *trial) vm() *guest.VM {
	s := t.session
	if vm := s.guests[t.boot]; vm != nil {
		return vm
	}
	must(s.cannotStart)
	for boot := range s.guests {
		if t.boot != usualBoot && boot != usualBoot {
			s.discard(boot)
		}
	}
	machine, err := s.Lab.Machine(t.ctx, s.Target, t.boot)
	must(err)
	vm, err := machine.Start(t.ctx, s.Console)
	err = s.blameHardware(err)
	if err != nil && t.boot == usualBoot && len(s.bootsLogged) == 0 {
		s.cannotStart = err
	}
	must(err)
	if s.guests == nil {
		s.guests = map[lab.Boot]*guest.VM{}
	}
	s.guests[t.boot] = vm
	if !slices.Contains(s.bootsLogged, t.boot) {
		s.bootsLogged = append(s.bootsLogged, t.boot)
		s.bootWarnings = append(s.bootWarnings, vm.Boot.Warnings...)
		s.log(vm.Boot.Log + "=== booted\n")
	}
	modules, err := s.Lab.UserModules(t.ctx, s.Target, t.boot)
	must(err)
	must(vm.Load(t.ctx, modules...))
	return vm
}

// log ignores errors: whatever decides a verdict is also in its result.
func (s *Session) log(text string) { _, _ = io.WriteString(s.Console, text) }
