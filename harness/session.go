package harness

import (
	"context"
	"fmt"
	"io"
	"math"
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

// Rules say how checks are judged.
type Rules struct {
	Timeout time.Duration // for one program
	Known   known.List
	Strict  bool // a known deviation fails
}

// Session judges checks on one target. They share a guest until one of them spoils it.
type Session struct {
	Lab    *lab.Lab
	Target target.Target
	Rules  Rules
	// Console receives the kernel's log.
	Console io.Writer

	vm           *guest.VM
	bootsLogged  []lab.Boot
	bootWarnings []string
	// cannotStart spares each later check the wait for a kernel that does not boot.
	cannotStart error
}

// BootWarnings returns what the kernel complained of before any check ran.
func (s *Session) BootWarnings() []string { return s.bootWarnings }

// Close ends the session's guest. A later check starts a fresh one.
func (s *Session) Close() {
	if s.vm != nil {
		s.vm.Close()
		s.vm = nil
	}
}

// Judge runs one check.
func (s *Session) Judge(ctx context.Context, check *Check) report.Result {
	started := time.Now()
	s.log("=== " + check.ID + "\n")
	t := &trial{ctx: ctx, session: s, check: check, facts: report.Facts{}, files: map[string]string{}}
	g := &Guest{trial: t, target: s.Target, dir: path.Join("/checks", check.ID)}
	var listed known.List
	account := keepLedger(func() {
		g.Needs(check.Scope.Options(s.Target)...)
		check.body(g)
		if s.vm != nil {
			must(s.vm.Sync(ctx))
		}
		listed = s.Rules.Known.For(check.ID, g.system())
	})

	result := report.Result{Check: check.ID, Target: s.Target.String(), Facts: t.facts}
	result.Outcome, result.Message = account.verdict(listed, s.Rules.Strict)
	if account.ending != nil {
		result.Console = account.ending.console
	}
	if t.spoiled || result.Outcome == report.Fail || result.Outcome == report.Error {
		s.Close()
	}
	result.Seconds = math.Round(time.Since(started).Seconds()*1000) / 1000
	return result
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
}

// vm returns the guest, which starts when a check first needs it.
func (t *trial) vm() *guest.VM {
	s := t.session
	if s.vm != nil {
		return s.vm
	}
	must(s.cannotStart)
	machine, err := s.Lab.Machine(t.ctx, s.Target, t.boot)
	must(err)
	if s.vm, err = machine.Start(t.ctx, s.Console); err != nil && t.boot == (lab.Boot{}) && len(s.bootsLogged) == 0 {
		s.cannotStart = err
	}
	must(err)
	if !slices.Contains(s.bootsLogged, t.boot) {
		s.bootsLogged = append(s.bootsLogged, t.boot)
		s.bootWarnings = append(s.bootWarnings, s.vm.Boot.Warnings...)
		s.log(s.vm.Boot.Log + "=== booted\n")
	}
	return s.vm
}

// log ignores errors: whatever decides a verdict is also in its result.
func (s *Session) log(text string) { _, _ = io.WriteString(s.Console, text) }

// Needs is Scope.Needs for options that differ by target.
func (g *Guest) Needs(options ...string) {
	k := g.kernel()
	for _, option := range options {
		if k.Config.Has(option) {
			continue
		}
		lack := fmt.Sprintf("kernel %s was built without %s", k.Name, strings.ReplaceAll(option, "|", " or "))
		if k.Stock {
			panic(&ending{outcome: report.Error, message: lack + ", which Debian is expected to ship"})
		}
		panic(&ending{outcome: report.Skip, message: lack})
	}
}
