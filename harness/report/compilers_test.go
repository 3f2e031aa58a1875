package report_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
)

func TestComparisonShowsKernelAndLibcCompilers(t *testing.T) {
	resultsWith := func(kernel, libc string) *report.Results {
		return &report.Results{Inputs: map[string]report.Inputs{"one": {KernelCompiler: kernel, LibcCompiler: libc}}}
	}

	g := NewWithT(t)
	g.Expect(report.Compare(resultsWith("gcc", "gcc"), resultsWith("clang", "gcc, CFLAGS=-O3")).String()).To(And(
		ContainSubstring("kernel compiler: gcc -> clang"), ContainSubstring("libc compiler: gcc -> gcc, CFLAGS=-O3")))
	g.Expect(report.Compare(resultsWith("", ""), resultsWith("gcc", "gcc")).String()).NotTo(
		ContainSubstring("->"), "results from an older abilab record no compilers, so no change is shown")
}
