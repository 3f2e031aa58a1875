package qemu

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// alarm matches the line with which the kernel opens a report of its own trouble.
var alarm = regexp.MustCompile(`^(?:WARNING: |BUG: |kernel BUG at |Oops|Internal error: |Unable to handle kernel |` +
	`general protection fault|Kernel panic|UBSAN: |watchdog: (?:BUG|Watchdog detected)|SError Interrupt|` +
	`INFO: (?:task .* blocked|trying to register non-static key)|rcu: INFO: |` +
	`list_(?:add|del) (?:corruption|double add)|Out of memory: |kmemleak: \d+ new)`)

// lockdepLock matches a lock in a lockdep report, with the function that takes it.
var lockdepLock = regexp.MustCompile(`\((.+)\)\{[^ ]*\}, at: ([\w.]+)`)

// stall matches the alarms that say only that something took too long.
var stall = regexp.MustCompile(`^(?:watchdog: |rcu: INFO: |INFO: task |BUG: workqueue lockup|.* by a soft lockup$)`)

var stallPanic = regexp.MustCompile(`^Kernel panic - not syncing: (?:softlockup|Hard LOCKUP|RCU Stall|hung_task)`)

const softLockupTaint = 1 << 14

// alarmingTaints leaves out the taints that only say what was loaded, as our own drivers set.
var alarmingTaints = []struct {
	bit     uint32
	meaning string
}{
	{1 << 4, "a machine check"}, {1 << 5, "a bad page"}, {1 << 7, "an oops"}, {1 << 9, "a warning"},
	{softLockupTaint, "a soft lockup"},
}

// kernelLog follows /dev/kmsg and the taint. Taint alone is not enough: it is
// sticky, so a second warning does not change it.
type kernelLog struct {
	Next  uint64 `json:"next"` // the sequence number of the record to come
	Taint uint32 `json:"taint"`

	lines  []string
	alarms []string
}

// add takes one record: "priority,sequence,microseconds,flags;text" and then lines of properties.
func (l *kernelLog) add(record string) error {
	header, text, found := strings.Cut(record, ";")
	var priority, sequence, micros uint64
	if _, err := fmt.Sscanf(header, "%d,%d,%d,", &priority, &sequence, &micros); err != nil || !found {
		return fmt.Errorf("%w: the kernel log record %.60q", errGarbled, record)
	}
	text, _, _ = strings.Cut(text, "\n")
	if sequence != l.Next {
		l.alarms = append(l.alarms, fmt.Sprintf("its log overflowed, and %d records that may have held a warning were lost", sequence-l.Next))
	}
	l.Next = sequence + 1
	// A record is one line, with any line break in it escaped.
	for line := range strings.SplitSeq(strings.ReplaceAll(text, `\x09`, "\t"), `\x0a`) {
		l.lines = append(l.lines, fmt.Sprintf("[%5d.%06d] %s", micros/1e6, micros%1e6, line))
		if fromKernel := priority < 8; fromKernel && alarm.MatchString(line) {
			l.alarms = append(l.alarms, line)
		} else if lock := lockdepLock.FindStringSubmatch(line); lock != nil && len(l.alarms) > 0 {
			// A lockdep report's first line is the same for every bug of its kind.
			if last := &l.alarms[len(l.alarms)-1]; !strings.Contains(*last, " (lock ") {
				*last += fmt.Sprintf(" (lock %s, at %s)", lock[1], lock[2])
			}
		}
	}
	return nil
}

func (l *kernelLog) setTaint(taint uint32) {
	for _, t := range alarmingTaints {
		// A stall may yet be put down to the host, and so explains no other taint.
		worst := worstAlarm(l.alarms)
		explained := worst != "" && (t.bit == softLockupTaint || !stall.MatchString(worst))
		if taint&^l.Taint&t.bit != 0 && !explained {
			l.alarms = append(l.alarms, "it became tainted by "+t.meaning)
		}
	}
	l.Taint = taint
}

// take returns the lines and alarms since the last call.
func (l *kernelLog) take() (lines, alarms []string) {
	lines, alarms, l.lines, l.alarms = l.lines, l.alarms, nil, nil
	return lines, alarms
}

var consoleStamp = regexp.MustCompile(`^(?:\[[^\]]*\])+ `)

// consoleAlarms finds the kernel's reports in console text.
func consoleAlarms(console string) (alarms []string) {
	for line := range strings.Lines(console) {
		if line = consoleStamp.ReplaceAllString(strings.TrimSpace(line), ""); alarm.MatchString(line) {
			alarms = append(alarms, line)
		}
	}
	return alarms
}

// worstAlarm returns the first alarm that is no stall, or else the first, or "".
func worstAlarm(alarms []string) string {
	return cmp.Or(slices.Concat(slices.DeleteFunc(slices.Clone(alarms), stall.MatchString), alarms)...)
}
