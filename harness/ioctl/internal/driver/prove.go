// Package driver proves in a guest whether a driver serves 32-bit callers: each makes the calls
// that a native one does, from the same fresh state, and what they get is compared field by field.
package driver

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
	"github.com/abilab-dev/abilab/harness/target"
)

// DefaultTimeout is how long one ioctl may block.
const DefaultTimeout = 2 * time.Second

// Prover says what to prove a header's ioctls against. The setup, if there is one, is the header's Companion.
type Prover struct {
	// Targets are as uapi.Compared returns them.
	Targets []target.Target
	// Device is a path in the guest. It may be empty if the setup opens something.
	Device  string
	Timeout time.Duration
	// Reproducers go to Out/ioctl, and ExecFlags are what else abilab exec needs to run one.
	Out       string
	ExecFlags []string

	hasSetup bool
}

// BootError means that the proofs are there, but that the user's own kernel did not boot cleanly.
type BootError struct {
	Kernel string
	backend.BootLog
}

func (e *BootError) Error() string {
	if len(e.Warnings) == 0 {
		return fmt.Sprintf("kernel %s stalled while it booted on a busy host; run again: %s", e.Kernel, e.DoubtfulStall)
	}
	return fmt.Sprintf("kernel %s warned while it booted:\n%s", e.Kernel, strings.Join(e.Warnings, "\n"))
}

// Prove adds a proof to each 32-bit view of the chosen ioctls. It may use any of the header's to look at the driver.
func (p Prover) Prove(ctx context.Context, provisioner *provision.Provisioner, display progress.Display, header uapi.Report, chosen []uapi.Ioctl) error {
	for _, preamble := range header.Preambles {
		p.hasSetup = preamble.Companion != ""
	}

	var unclean error
	for _, arch := range target.Arches {
		targets := slices.DeleteFunc(slices.Clone(p.Targets), func(t target.Target) bool { return t.Arch != arch })
		if len(targets) == 0 || len(chosen) == 0 {
			continue
		}
		b, err := p.newBench(ctx, provisioner, targets, header.Preambles)
		if err != nil {
			return err
		}
		task := display.Begin(fmt.Sprint("calling the driver on ", arch), int64(len(chosen)))
		err = b.proveAll(ctx, task, header, chosen)
		if task.End(); err != nil {
			return err
		}

		boot := b.boot.Load()
		if boot != nil && b.target.OwnKernel && (len(boot.Warnings) > 0 || boot.DoubtfulStall != "") {
			unclean = &BootError{b.machine.Kernel.Name, *boot}
		}
	}
	return unclean
}

func (b *bench) proveAll(ctx context.Context, task progress.Task, header uapi.Report, chosen []uapi.Ioctl) error {
	work, ctx := errgroup.WithContext(ctx)
	work.SetLimit(runtime.GOMAXPROCS(0))
	getters := sync.OnceValues(func() ([]getter, error) { return b.getters(ctx, header.Ioctls) })
	for _, ioctl := range chosen {
		work.Go(func() (err error) {
			defer task.Advance(1)
			for i := 0; i < len(ioctl.Views) && err == nil; i++ {
				if v := &ioctl.Views[i]; v.Caller.Kernel() == b.target.Arch && v.Caller != v.Caller.Native() {
					v.Proof, err = b.prove(ctx, header, ioctl, *v, getters)
				}
			}
			return err
		})
	}
	return work.Wait()
}

func (b *bench) prove(ctx context.Context, header uapi.Report, ioctl uapi.Ioctl, v uapi.View, getters func() ([]getter, error)) (*uapi.Proof, error) {
	nativeView, has := ioctl.View(v.Caller.Native())
	if !has {
		return new(inconclusive("the header does not give it to a native caller, so there is nothing to compare with")), nil
	} else if max(v.Size(), nativeView.Size()) > maxArgumentBytes {
		return new(inconclusive(fmt.Sprintf("its argument is over %d KiB", maxArgumentBytes>>10))), nil
	}
	p := plan{name: ioctl.Name, argument: newArgument(nativeView, v)}
	var err error
	if v.Number.Writes() || !v.Number.Reads() {
		if p.getters, err = getters(); err != nil {
			return nil, err
		}
	}
	f, err := b.judge(ctx, p, bogusNumber(header.Ioctls, v.Number))
	if reason, isOpen := errors.AsType[undecided](err); isOpen {
		f.Proof, err = inconclusive(string(reason)), nil
	}
	if err == nil {
		f.Reproducer, err = b.saveReproducer(p.name, v.Caller, f, header.Preambles[v.Caller])
	}
	return &f.Proof, err
}

// bogusNumber has the type of a real one, and the highest serial number that the header does not use, short of the favourites at the top.
func bogusNumber(ioctls []uapi.Ioctl, like uapi.Number) uapi.Number {
	bogus := like&0xff00 | 0xed
	for bogus&0xff > 0 && slices.ContainsFunc(ioctls, func(i uapi.Ioctl) bool { return i.Views[0].Number&0xffff == bogus }) {
		bogus--
	}
	return bogus
}
