package coverage

import "context"

// ModuleMeter returns a coverage meter for kernel modules only. It leaves out vmlinux, because Debian's debug package
// is too large to download in a test.
func ModuleMeter() *KernelMeter { return &KernelMeter{matchesByPage: map[mappedPage][]match{}} }

// ProgramMeter returns a coverage meter for user programs. source is the name of a C file that they were built from.
func ProgramMeter(source string) *LibcMeter {
	m, _ := NewLibcMeter(context.Background(), "", "", nil)
	m.knownSource = source
	return m
}
