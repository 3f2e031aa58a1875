package uapi

import (
	"maps"
	"slices"
)

// assemble lines up the readings of all callers, ioctl by ioctl.
func assemble(header string, outcomes []outcome) Report {
	report := Report{Header: header, Preambles: map[Caller]Preamble{}}
	position := map[string]int{}
	for _, o := range outcomes {
		caller := Caller{o.toolchain.ABI, o.preamble.timeBits}
		if o.refusal != "" {
			report.addProblem("", string(o.refusal), caller)
			continue
		}
		report.Preambles[caller] = o.preamble
		report.Supplied = append(report.Supplied, o.preamble.supplied()...)
		for _, name := range slices.Sorted(maps.Keys(o.failures)) {
			report.addProblem(name, o.failures[name], caller)
		}
		for _, name := range o.names {
			if _, known := position[name]; !known {
				position[name], report.Ioctls = len(report.Ioctls), append(report.Ioctls, Ioctl{Name: name})
			}
			report.Ioctls[position[name]].add(caller, o.views[name])
		}
	}
	for _, o := range outcomes {
		for i, ioctl := range report.Ioctls {
			if _, has := o.views[ioctl.Name]; !has && o.refusal == "" && o.failures[ioctl.Name] == "" && o.preamble.timeBits == 0 {
				report.Ioctls[i].Lacking = append(report.Ioctls[i].Lacking, Caller{ABI: o.toolchain.ABI})
			}
		}
	}
	slices.Sort(report.Supplied)
	report.Supplied = slices.Compact(report.Supplied)
	return report
}
