package coverage

import "context"

// ModuleMeter returns a meter without vmlinux, whose debug package is too large for a quick test.
func ModuleMeter() *KernelMeter { return &KernelMeter{} }

// ProgramMeter returns a meter for the programs of a trace that are compiled from source.
func ProgramMeter(source string) *LibcMeter {
	m, _ := NewLibcMeter(context.Background(), "", "", nil)
	m.knownSource = source
	return m
}
