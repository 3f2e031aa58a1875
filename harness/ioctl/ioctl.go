// Package ioctl implements abilab ioctl. It reads a header's ioctls for each ABI, and verifies a driver in a guest.
package ioctl

import (
	"context"
	"errors"
	"os"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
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
}

// CallsDriver reports whether there is a device or a setup file.
func (r *Request) CallsDriver() bool { return r.Prover.Device != "" || r.Header.SetupFile != "" }

// Select validates the request, and picks the targets to compare from the selected ones.
func (r *Request) Select(selection target.Selection, selected []target.Target) (err error) {
	if err := r.Header.Validate(); err != nil {
		return err
	}
	if r.Prover.Targets, err = uapi.TargetsToCompare(selected); err != nil {
		return err
	}
	return uapi.CheckNoneDropped(selection, selected, r.Prover.Targets)
}

// Run reads the header and calls the driver, if there is one. It returns no report if either step failed.
func (r *Request) Run(ctx context.Context, options provision.Options) (result *uapi.Report, _ report.Exit) {
	display := progress.On(os.Stderr)

	exit := provision.With(ctx, options, display, func(provisioner *provision.Provisioner) (report.Status, error) {
		selectedReport, status, err := r.examine(ctx, provisioner, display)
		boot, uncleanBoot := errors.AsType[*backend.BootError](err)
		if err != nil && !uncleanBoot {
			return status, err
		}

		result = &selectedReport
		faulty, untested := selectedReport.Outcome(r.CallsDriver())
		if faulty || uncleanBoot && len(boot.Warnings) > 0 {
			return report.Failed, err
		}
		if err = errors.Join(err, untested); err != nil {
			return report.CouldNotTest, err
		}
		return report.Passed, nil
	})

	return result, exit
}

func (r *Request) examine(
	ctx context.Context, provisioner *provision.Provisioner, display progress.Display,
) (uapi.Report, report.Status, error) {
	reader, err := uapi.NewReader(ctx, r.Prover.Targets, provisioner.Toolchain)
	if err != nil {
		return uapi.Report{}, report.CouldNotTest, err
	}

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
