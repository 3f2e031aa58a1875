package qemu

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// reportStart matches the first line of a kernel bug report, such as a warning, an oops or a stall.
var reportStart = regexp.MustCompile(`^(?:WARNING: |BUG: |kernel BUG at |Oops|Internal error: |` +
	`Unable to handle kernel |general protection fault|Kernel panic|UBSAN: |` +
	`watchdog: (?:BUG|Watchdog detected)|SError Interrupt|` +
	`INFO: (?:task .* blocked|trying to register non-static key)|rcu: INFO: |` +
	`list_(?:add|del) (?:corruption|double add)|Out of memory: |kmemleak: \d+ new)`)

// lockdepLock matches a lock in a lockdep report, with the function that takes it.
var lockdepLock = regexp.MustCompile(`\((.+)\)\{[^ ]*\}, at: ([\w.]+)`)

// stallReport matches the reports that say only that something took too long, such as a soft lockup.
var stallReport = regexp.MustCompile(
	`^(?:watchdog: |rcu: INFO: |INFO: task |BUG: workqueue lockup|.* by a soft lockup$)`)

var stallPanic = regexp.MustCompile(`^Kernel panic - not syncing: (?:softlockup|Hard LOCKUP|RCU Stall|hung_task)`)

var outOfMemoryReport = regexp.MustCompile(
	`^(?:Out of memory: |Kernel panic - not syncing: System is deadlocked on memory)`)

const softLockupTaint = 1 << 14 // TAINT_SOFTLOCKUP

// kernFacility is LOG_KERN. Records that user space writes to /dev/kmsg have another facility.
const kernFacility = 0

// errorTaints are the taint flags that indicate an error. Loading abilab's test drivers sets other flags, which are
// ignored.
var errorTaints = []struct {
	bit     uint32
	meaning string
}{
	{1 << 4, "a machine check"}, {1 << 5, "a bad page"}, {1 << 7, "an oops"}, {1 << 9, "a warning"},
	{softLockupTaint, "a soft lockup"},
}

// kernelLog tracks /dev/kmsg and the taint flags. The flags alone are not enough: they stay set, so a second warning
// does not change them.
type kernelLog struct {
	Next  uint64 `json:"next"` // the expected sequence number of the next record
	Taint uint32 `json:"taint"`

	lines   []string
	reports []string // the first line of each bug report
}

// add parses one /dev/kmsg record: "priority,sequence,microseconds,flags;text", followed by lines of properties.
func (l *kernelLog) add(record string) error {
	header, text, found := strings.Cut(record, ";")
	var priority, sequence, micros uint64
	if _, err := fmt.Sscanf(header, "%d,%d,%d,", &priority, &sequence, &micros); err != nil || !found {
		return fmt.Errorf("%w: the kernel log record %.60q", errProtocol, record)
	}

	text = strutil.FirstLine(text)

	if sequence != l.Next {
		l.reports = append(l.reports,
			fmt.Sprintf("its log overflowed, and %d records that may have held a warning were lost", sequence-l.Next))
	}

	l.Next = sequence + 1

	// The text of a record is a single line, in which the kernel has escaped tabs and line breaks.
	for line := range strings.SplitSeq(strings.ReplaceAll(text, `\x09`, "\t"), `\x0a`) {
		l.lines = append(l.lines, fmt.Sprintf("[%5d.%06d] %s", micros/1e6, micros%1e6, line))
		if fromKernel := priority>>3 == kernFacility; fromKernel && reportStart.MatchString(line) {
			l.reports = append(l.reports, line)
		} else if lock := lockdepLock.FindStringSubmatch(line); lock != nil && len(l.reports) > 0 {
			// Add the lock's name to a lockdep report, because its first line is the same for every bug of its kind.
			if last := &l.reports[len(l.reports)-1]; !strings.Contains(*last, " (lock ") {
				*last += fmt.Sprintf(" (lock %s, at %s)", lock[1], lock[2])
			}
		}
	}
	return nil
}

func (l *kernelLog) setTaint(taint uint32) {
	for _, t := range errorTaints {
		// A new taint flag is reported, unless a logged bug report already explains it. A stall report explains only
		// the soft lockup flag, because the stall report is dropped later if the host caused the stall.
		worst := worstReport(l.reports)
		alreadyReported := worst != "" && (t.bit == softLockupTaint || isBugReport(worst))
		if taint&^l.Taint&t.bit != 0 && !alreadyReported {
			l.reports = append(l.reports, "it became tainted by "+t.meaning)
		}
	}
	l.Taint = taint
}

// take returns the lines and reports since the last call.
func (l *kernelLog) take() (lines, reports []string) {
	lines, reports, l.lines, l.reports = l.lines, l.reports, nil, nil
	return lines, reports
}

var consoleTimestamp = regexp.MustCompile(`^(?:\[[^\]]*\])+ `)

// consoleReports returns the first line of each kernel bug report in console output.
func consoleReports(console string) (reports []string) {
	for line := range strings.Lines(console) {
		if line = consoleTimestamp.ReplaceAllString(strings.TrimSpace(line), ""); reportStart.MatchString(line) {
			reports = append(reports, line)
		}
	}
	return reports
}

// isBugReport reports whether a kernel report is about something other than a stall or a lack of memory.
func isBugReport(report string) bool {
	return !stallReport.MatchString(report) && !outOfMemoryReport.MatchString(report)
}

// worstReport returns the first report of a bug, or else the first one about memory, or else the first stall. It
// returns "" if there are no reports.
func worstReport(reports []string) string {
	if i := slices.IndexFunc(reports, isBugReport); i >= 0 {
		return reports[i]
	}
	return cmp.Or(slices.Concat(slices.DeleteFunc(slices.Clone(reports), stallReport.MatchString), reports)...)
}
