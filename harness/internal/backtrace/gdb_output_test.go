package backtrace

import (
	"testing"

	. "github.com/onsi/gomega"
)

const gdbBacktrace = `#0  0x0000ffff92ebb940 in raise (...) at ./signal/../sysdeps/posix/raise.c:26
#1  0x0000ffff92ebb950 in ns::f<int (*)()> () at /home/a b/x.cc:3
#2  <signal handler called>
#3  0x00000010 in ?? ()
#4  0x00000020 in qsort (...) at ./stdlib/./stdlib/qsort.c:275
Backtrace stopped: previous frame identical to this frame (corrupt stack?)`

func TestParseGDBOutput(t *testing.T) {
	g := NewWithT(t)
	g.Expect(parseBacktrace(gdbBacktrace)).To(Equal([]gdbFrame{
		{Frame{Function: "raise", File: "sysdeps/posix/raise.c", Line: 26}, 0xffff92ebb940},
		{Frame{Function: "ns::f<int (*)()>", File: "/home/a b/x.cc", Line: 3}, 0xffff92ebb950},
		{Frame{Function: signalFrame}, 0},
		{Frame{Function: "??"}, 0x10},
		{Frame{Function: "qsort", File: "stdlib/qsort.c", Line: 275}, 0x20},
	}))

	const withLine = `Line 23 of "/fixtures/tls/a.c" starts at address 0x10 <sort+28> and ends at 0x20 <sort+44>.`
	g.Expect(parseInfoLine(withLine)).To(Equal(Frame{Function: "sort", File: "tls/a.c", Line: 23}))
	g.Expect(parseInfoLine("No line number information available for address 0x10 <qsort+20>")).
		To(Equal(Frame{Function: "qsort"}))
}

func FuzzGDBOutput(f *testing.F) {
	f.Add(gdbBacktrace)
	f.Fuzz(func(t *testing.T, output string) {
		NewWithT(t).Expect(parseInfoLine(output).String()).NotTo(ContainSubstring("\n"))
		for _, frame := range parseBacktrace(output) {
			NewWithT(t).Expect(frame.Function).NotTo(BeEmpty())
		}
	})
}
