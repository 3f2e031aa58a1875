// Package session runs checks on one target, and turns their assertions and the kernel's log into verdicts.
//
// A probe is a C test program that prints facts, which are named values. A fixture is a program, library or driver that
// a check builds from C. A known deviation is a listed bug in a kernel, libc or linker that makes a check fail.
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

// DefaultSeed makes every default run generate the same cases.
const DefaultSeed = 1

var defaultBoot provision.Boot

// Runnable has the parts of a check that a session needs to run it.
type Runnable struct {
	ID       string // suite/name
	Fixtures fs.FS
	Body     func(*Attempt)
}

// Settings are the options that affect the verdict of a check.
type Settings struct {
	Timeout time.Duration // for one program
	Known   known.List
	Strict  bool // if set, a known deviation counts as a failure
	// Effort and Seed are for checks that generate their cases. 0 selects the default.
	Effort int
	Seed   uint64
	// Repeat is how often each check runs. 0 means once.
	Repeat int
	// Fixtures, if set, is a folder that replaces the fixtures of every suite.
	Fixtures string
	// OnlyItems maps a check's id to the patterns that select its items (subtests). A check without an entry runs all
	// its items.
	OnlyItems map[string][]string
	// BaselineBootWarnings maps a target to its boot warnings in the --baseline results. These warnings do not fail a
	// boot.
	BaselineBootWarnings map[string][]string
}

// Session runs checks on one target. Checks with the same boot settings share a guest until one of them changes it,
// for example with a mount.
type Session struct {
	Provisioner *provision.Provisioner
	Target      target.Target
	Settings    Settings
	// Console receives the kernel's log.
	Console io.Writer
	// Reproducers, if set, is the folder for the files that reproduce failures.
	Reproducers string

	// instances are the running guests: those with the default boot settings, and at most one with other settings.
	instances    map[guestKind]backend.Instance
	bootsStarted []provision.Boot
	bootLogs     []backend.BootLog
	// startErr is the error of the first boot. Later checks get it at once, and do not boot again.
	startErr error
	items    []report.Result
}

// Close ends the session's guests. A later check starts a fresh one.
func (s *Session) Close() {
	for kind := range s.instances {
		s.discard(kind)
	}
}

func (s *Session) discard(kind guestKind) {
	if instance := s.instances[kind]; instance != nil {
		instance.Close()
		delete(s.instances, kind)
	}
}

// RunCheck runs one check, as often as Settings.Repeat says.
// It also returns what the check put in its guest, so that abilab shell can set up another guest in the same way.
func (s *Session) RunCheck(ctx context.Context, check Runnable) (report.Result, Setup) {
	s.log("=== " + check.ID + "\n")
	if s.Settings.Fixtures != "" {
		check.Fixtures = os.DirFS(s.Settings.Fixtures)
	}

	var runs repetitions
	for {
		result, items, setup := s.runOnce(ctx, check)
		if runs.add(result, items); runs.count >= s.Settings.Repeat || ctx.Err() != nil {
			result, s.items = runs.verdict()
			return result, setup
		}
	}
}

func (s *Session) runOnce(ctx context.Context, check Runnable) (report.Result, []report.Result, Setup) {
	started := time.Now()
	result, a := s.attempt(ctx, check)
	if hang := a.fault; hang != nil && !a.failedBeforeFault && (hang.TimedOut || hang.Stalled) {
		s.log("confirming in a fresh guest: " + hang.Summary + "\n")
		var retryResult report.Result
		retryResult, a = s.attempt(ctx, check)
		result = verdictAfterHang(result, retryResult, hang, a.fault)
	}

	result.Items, result.OnlyItems = a.itemNames, s.Settings.OnlyItems[check.ID]
	result.Seconds = secondsSince(started)
	for _, item := range a.items {
		result.Seconds = max(0, math.Round((result.Seconds-item.Seconds)*1000)/1000) // items have their own times
	}
	return result, a.items, a.Setup
}

// verdictAfterHang chooses between the verdict of an attempt that hung and the verdict from a fresh guest. retryFault
// is the hang or kernel warning in that guest, or nil.
func verdictAfterHang(hungResult, retryResult report.Result, firstFault, retryFault *backend.Fault) report.Result {
	if retryFault != nil && retryFault.Stalled && retryFault.Finished && retryFault.HostBusy {
		retryResult.Outcome = report.Error
		retryResult.Message += "\nthe host was too busy to tell whether the kernel caused that"
	}
	if retryResult.Outcome == report.Fail || retryResult.Outcome == report.Error || firstFault.HostBusy {
		return retryResult
	}

	// The host was not busy, so the hang may be a rare deadlock, and the check must not pass.
	hungResult.Outcome = report.Error
	hungResult.Message += "\nthat did not happen again in a fresh guest, and the host was not busy"
	return hungResult
}

// attempt runs a check once, and discards the guest unless the next check can use it.
func (s *Session) attempt(ctx context.Context, check Runnable) (report.Result, *Attempt) {
	a := &Attempt{Session: s, Context: ctx, Check: check.ID, Fixtures: check.Fixtures, Facts: report.Facts{}}
	a.Setup.Dir, a.itemKeys = path.Join("/checks", check.ID), map[string]bool{}

	result := a.evaluate(check.ID, func() {
		check.Body(a)
		Must(a.Finish())
		a.concludeItems()
	})

	if a.Dirty || a.fault != nil || result.Outcome == report.Fail || result.Outcome == report.Error {
		s.discard(a.Setup.guestKind())
	}
	return result, a
}

// log writes to the console log. It ignores write errors, because everything that decides a verdict is also in the
// result.
func (s *Session) log(text string) { _, _ = io.WriteString(s.Console, text) }
