package qemu

import (
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// Each log is /dev/kmsg of a Debian kernel in which the harness's test driver was loaded, warned and oopsed.
func TestWarningAndOopsAreFoundInRealKernelLogs(t *testing.T) {
	const oldWarningFormat = `^WARNING: CPU: \d PID: \d+ at .*trouble.c:\d+ cause`
	const newWarningFormat = `^WARNING: .*trouble.c:\d+ at cause.*, CPU#\d`

	for name, want := range map[string][]string{
		"6.12-amd64": {oldWarningFormat, "^BUG: kernel NULL pointer", "^Oops"},
		"6.12-arm64": {oldWarningFormat, "^Unable to handle kernel NULL pointer", "^Internal error: Oops"},
		"6.12-armv7": {oldWarningFormat, "^Internal error"},
		"7.3-amd64":  {newWarningFormat, "^BUG: kernel NULL pointer", "^Oops"},
		"7.3-arm64":  {newWarningFormat, "^Unable to handle kernel NULL pointer", "^Internal error: Oops"},
		"7.2-armv7":  {newWarningFormat, "^Internal error"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			text, err := os.ReadFile("testdata/" + name + ".kmsg")
			g.Expect(err).NotTo(HaveOccurred())

			var log kernelLog
			g.Expect(fmt.Sscanf(string(text), "%d,%d,", new(int), &log.Next)).To(Equal(2))
			for record := range strings.Lines(string(text)) {
				g.Expect(log.add(record)).To(Succeed())
			}

			lines, reports := log.take()
			g.Expect(reports).To(HaveLen(len(want)))
			for i, report := range reports {
				g.Expect(report).To(MatchRegexp(want[i]))
			}

			g.Expect(consoleReports(strings.Join(lines, "\r\n"))[0]).To(Equal(reports[0]), "as the console shows it")
		})
	}
}

func TestBugReportsAreRecognized(t *testing.T) {
	for text, isReport := range map[string]bool{
		"WARNING: CPU: 1 PID: 80 at drivers/a.c:19 cause+0x9c/0x120 [a]":    true,
		"WARNING: drivers/a.c:19 at cause+0x9c/0x120 [a], CPU#1: probe/80":  true,
		"BUG: KASAN: slab-out-of-bounds in cause+0x1c/0x90":                 true,
		"UBSAN: shift-out-of-bounds in drivers/a.c:3:7":                     true,
		`\x0aWARNING: suspicious RCU usage`:                                 true,
		"INFO: task probe:80 blocked for more than 120 seconds.":            true,
		"a: loading out-of-tree module taints kernel.":                      false,
		"Spectre V2 : WARNING: Unprivileged eBPF is enabled":                false,
		"probe[80]: segfault at 0 ip 0000000000401000 sp 00007ffc error 6":  false,
		"traps: probe[80] general protection fault ip:401000 sp:7ffc error": false,
	} {
		var log kernelLog
		g := NewWithT(t)
		g.Expect(log.add("4,0,1500000,-;" + text + "\n SUBSYSTEM=misc\n")).To(Succeed())
		lines, reports := log.take()
		g.Expect(len(reports) > 0).To(Equal(isReport), text)
		g.Expect(lines).To(HaveEach(HavePrefix("[    1.500000] ")))
		g.Expect(len(consoleReports(strings.Join(lines, "\n"))) > 0).To(Equal(isReport), text)
	}
}

func TestSecondWarningIsReportedAlthoughTheTaintFlagIsAlreadySet(t *testing.T) {
	const warnTaint, outOfTreeTaint, unsignedTaint = 512, 4096, 8192
	g, log := NewWithT(t), kernelLog{}
	reportsAfter := func(taint uint32) []string {
		log.setTaint(taint)
		_, reports := log.take()
		return reports
	}

	g.Expect(reportsAfter(outOfTreeTaint | unsignedTaint)).To(BeEmpty())
	g.Expect(reportsAfter(warnTaint)).To(ConsistOf("it became tainted by a warning"))
	g.Expect(reportsAfter(warnTaint)).To(BeEmpty())
	g.Expect(log.add("4,0,1,-;WARNING: again\n")).To(Succeed())
	g.Expect(reportsAfter(warnTaint)).To(ConsistOf("WARNING: again"))
}

func FuzzKernelLog(f *testing.F) {
	f.Add("4,0,1,-;WARNING: a\\x0ab\n KEY=value\n")
	f.Add("4,7,1,-;after a gap\n")
	f.Fuzz(func(t *testing.T, record string) {
		var log kernelLog
		if log.add(record) == nil && (len(log.lines) == 0 || log.Next != 1 && len(log.reports) == 0) {
			t.Errorf("%q was dropped, or a gap before it was not reported", record)
		}
	})
}
