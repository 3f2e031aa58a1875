// Package session runs checks on one target, and turns their assertions and the kernel's log into verdicts.
package session

import (
	"context"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/known"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// DefaultTimeout is how long one program may take.
const DefaultTimeout = 30 * time.Second

var defaultBoot provision.Boot

// Runnable is what a session needs of a check.
type Runnable struct {
	ID       string // suite/name
	Fixtures fs.FS
	Body     func(*Attempt)
}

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

// Session judges checks on one target. Those that boot alike share a guest until one of them marks it dirty.
type Session struct {
	Provisioner *provision.Provisioner
	Target      target.Target
	Rules       Rules
	// Console receives the kernel's log.
	Console io.Writer

	// instances has the default one, and at most one that was booted otherwise.
	instances map[provision.Boot]backend.Instance
	booted    []provision.Boot
	bootLogs  []backend.BootLog // one for each of booted
	// cannotStart spares each later check the wait for a kernel that does not boot.
	cannotStart error
}

// Close ends the session's guests. A later check starts a fresh one.
func (s *Session) Close() {
	for boot := range s.instances {
		s.discard(boot)
	}
}

func (s *Session) discard(boot provision.Boot) {
	if instance := s.instances[boot]; instance != nil {
		instance.Close()
		delete(s.instances, boot)
	}
}

// Judge runs one check.
func (s *Session) Judge(ctx context.Context, check Runnable) report.Result {
	result, _ := s.RunAndRecord(ctx, check)
	return result
}

// RunAndRecord is Judge that also returns what the check did to its guest.
func (s *Session) RunAndRecord(ctx context.Context, check Runnable) (report.Result, Setup) {
	started := time.Now()
	s.log("=== " + check.ID + "\n")
	if s.Rules.Fixtures != "" {
		check.Fixtures = os.DirFS(s.Rules.Fixtures)
	}

	result, a := s.attempt(ctx, check)
	if hang := a.fault; hang != nil && !a.failedEarlier && (hang.TimedOut || hang.Stalled) {
		s.log("confirming in a fresh guest: " + hang.Summary + "\n")
		var again report.Result
		again, a = s.attempt(ctx, check)
		result = afterHang(result, again, hang, a.fault)
	}

	result.Seconds = math.Round(time.Since(started).Seconds()*1000) / 1000
	return result, a.Setup
}

// afterHang chooses between the verdict of an attempt that hung and the verdict from a fresh guest.
// second is the fault in that guest, or nil.
func afterHang(hung, again report.Result, first, second *backend.Fault) report.Result {
	if second != nil && second.Stalled && second.Finished && second.HostDisturbed {
		again.Outcome = report.Error
		again.Message += "\nthe host was too busy to tell whether the kernel caused that"
	}
	if again.Outcome == report.Fail || again.Outcome == report.Error || first.HostDisturbed {
		return again
	}

	// On a quiet host it may be a rare deadlock, so it is no pass.
	hung.Outcome = report.Error
	hung.Message += "\nthat did not happen again in a fresh guest, and the host was not busy"
	return hung
}

// attempt runs a check once, and leaves a guest that is fit for the next.
func (s *Session) attempt(ctx context.Context, check Runnable) (report.Result, *Attempt) {
	a := &Attempt{Session: s, Context: ctx, Fixtures: check.Fixtures, Facts: report.Facts{}}
	a.Setup.Dir = path.Join("/checks", check.ID)

	result := a.judge(check.ID, func() {
		check.Body(a)

		if instance := s.instances[a.Setup.Boot]; instance != nil {
			reusable, err := instance.EndCheck(ctx)
			Must(err)
			a.Dirty = a.Dirty || !reusable
		}
	})

	if a.Dirty || result.Outcome == report.Fail || result.Outcome == report.Error {
		s.discard(a.Setup.Boot)
	}
	return result, a
}

// log ignores errors: whatever decides a verdict is also in its result.
func (s *Session) log(text string) { _, _ = io.WriteString(s.Console, text) }
