package compat

import (
	"github.com/abilab-dev/abilab/harness/ioctl"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/suites/compat/internal/devices"
)

// Sweep is the table of the devices whose ioctls the ioctl sweep calls.
var Sweep = ioctl.Sweep(devices.All)

func init() { Sweep.Register(suite) }

// SweepSummary returns the report's lines with the totals of the ioctl sweep.
func SweepSummary(results *report.Results) []string { return Sweep.Summary("compat", results) }
