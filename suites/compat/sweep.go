package compat

import (
	"github.com/abilab-dev/abilab/harness/ioctl"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/suites/compat/internal/devices"
)

// Sweep lists the devices of the ioctl sweep, which tests each ioctl of each device from a 32-bit program.
var Sweep = ioctl.Sweep(devices.All)

func init() { Sweep.Register(suite) }

// SweepSummary returns the report's lines with the totals of the ioctl sweep.
func SweepSummary(results *report.Results) []string { return Sweep.Summary("compat", results) }
