package coverage

import "context"

// ModuleMeter returns a meter that measures only modules. The debug package with vmlinux is too large for a quick test.
func ModuleMeter() *KernelMeter { return &KernelMeter{} }

// ProgramMeter returns a meter for the programs in a trace. source is the name of a C file that they were built from.
func ProgramMeter(source string) *LibcMeter {
	m, _ := NewLibcMeter(context.Background(), "", "", nil)
	m.knownSource = source
	return m
}
