// Package ioctl implements abilab ioctl. It reads a header's ioctls for each ABI, and verifies a driver in a guest.
package ioctl

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/guestexec"
	"github.com/abilab-dev/abilab/harness/internal/measure"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/ioctl/internal/driver"
	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// DefaultTimeout is how long one ioctl may block.
const DefaultTimeout = driver.DefaultTimeout

// Request says which header to read, and which driver to call, if any.
type Request struct {
	Header uapi.Header
	Prover driver.Prover
	// Only has patterns that select ioctls by name. If it is empty, all are selected.
	Only []string
	// Shares are host folders that the --setup code can read in the guest.
	Shares []string

	mounts []toolbox.Mount
}

// CallsDriver reports whether the request calls a driver in a guest. It does so if it names a device or a setup file.
func (r *Request) CallsDriver() bool { return r.Prover.Device != "" || r.Header.SetupFile != "" }

// Select validates the request, and picks the targets to compare from the selected ones.
func (r *Request) Select(selection target.Selection, selected []target.Target) (err error) {
	if err := r.Header.Validate(); err != nil {
		return err
	}
	if r.mounts, err = readOnlyMounts(r.Shares); err != nil {
		return err
	}
	if r.Prover.Targets, err = uapi.TargetsToCompare(selected); err != nil {
		return err
	}
	return uapi.CheckNoneDropped(selection, selected, r.Prover.Targets)
}

func readOnlyMounts(flagValues []string) (mounts []toolbox.Mount, err error) {
	shares, err := guestexec.ParseShares(flagValues)
	for _, share := range shares {
		if share.Writable {
			return nil, fmt.Errorf("--share %s cannot be writable, because one caller would see what the other wrote: "+
				"let the setup copy the file that it needs", share.Dir)
		}
		mounts = append(mounts, share.Mount)
	}
	return mounts, err
}

// Run reads the header and calls the driver, if there is one. It returns no report if either step failed.
func (r *Request) Run(ctx context.Context, options provision.Options) (result *uapi.Report, _ report.Exit) {
	display := progress.ForStream(os.Stderr)

	options.Poison = true

	// Do not measure the libc's coverage. The programs that call the driver use Debian's glibc, which is not under
	// test.
	options.Coverage.Libc = false
	options.Shares = r.mounts
	exit := provision.With(ctx, options, display, func(provisioner *provision.Provisioner) (report.Status, error) {
		judge := func() (status report.Status, err error) {
			result, status, err = r.judge(ctx, provisioner, display)
			return status, err
		}
		return measure.WithCoverage(ctx, provisioner, r.nativeTargets(), report.Folder(r.Prover.Out), judge)
	})

	return result, exit
}

// nativeTargets returns the native target of each kernel on which the driver is called.
func (r *Request) nativeTargets() (targets []target.Target) {
	for _, t := range r.Prover.Targets {
		if t.ABI = t.Arch.Native(); !slices.Contains(targets, t) {
			targets = append(targets, t)
		}
	}
	return targets
}

// judge calls examine, and turns its report into an exit status.
func (r *Request) judge(
	ctx context.Context, provisioner *provision.Provisioner, display progress.Display,
) (*uapi.Report, report.Status, error) {
	result, status, err := r.examine(ctx, provisioner, display)
	boot, uncleanBoot := errors.AsType[*backend.BootError](err)
	if err != nil && !uncleanBoot {
		return nil, status, err
	}

	faulty, untested := result.Outcome(r.CallsDriver())
	if faulty || uncleanBoot && len(boot.Warnings) > 0 {
		return &result, report.Failed, err
	}
	if err = errors.Join(err, untested); err != nil {
		return &result, report.CouldNotTest, err
	}
	return &result, report.Passed, nil
}

// examine reads the header, and calls the driver if there is one. The status applies only if there is an error.
func (r *Request) examine(
	ctx context.Context, provisioner *provision.Provisioner, display progress.Display,
) (uapi.Report, report.Status, error) {
	reader, err := uapi.NewReader(ctx, r.Prover.Targets, provisioner.Toolchain)
	if err != nil {
		return uapi.Report{}, report.CouldNotTest, err
	}

	// A comment may be wrong, so it is used only if the driver's behaviour is compared too.
	r.Header.TypesFromComments = r.CallsDriver()
	fullReport, err := reader.Read(ctx, r.Header)
	if errors.Is(err, uapi.ErrNoSuchHeader) {
		return fullReport, report.BadUsage, err
	} else if err != nil {
		return fullReport, report.CouldNotTest, err
	}

	selectedReport, err := fullReport.Select(r.Only)
	if err != nil {
		return selectedReport, report.BadUsage, err
	}
	if r.CallsDriver() {
		err = r.Prover.Prove(ctx, provisioner, display, fullReport, selectedReport.Ioctls)
	}
	return selectedReport, report.CouldNotTest, err
}
