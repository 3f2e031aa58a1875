package report

import (
	"fmt"
	"strings"
)

// Coverage says which source lines of the kernels and libcs the checks executed.
type Coverage []CoverageSubject

// CoverageSubject is one build of a kernel or a libc.
type CoverageSubject struct {
	// Name identifies the version and the build, such as "linux 6.12.48 for arm64".
	Name string
	// Source is the absolute path of the source tree, if it is on this machine.
	Source string
	// NotMeasured is the reason why there are no Files.
	NotMeasured string
	Files       []CoveredFile
}

// CoveredFile is the coverage of one source file. It lists the lines that have machine code, in ascending order.
type CoveredFile struct {
	// Path is relative to the top of the source tree.
	Path  string
	Lines []CoveredLine
	// Unknown lists the numbers of the lines that may or may not have run: the optimised machine code does not show
	// which. These lines are not in Lines.
	Unknown []int
}

// CoveredLine is a line that has machine code.
type CoveredLine struct {
	Line int
	// Checks are the sorted ids of the checks that executed the line. It is empty if the line did not run.
	Checks []string
}

func (f CoveredFile) total() int { return len(f.Lines) + len(f.Unknown) }

func (f CoveredFile) linesRan() (count int) {
	for _, line := range f.Lines {
		if len(line.Checks) > 0 {
			count++
		}
	}
	return count
}

// String returns a summary line for each kernel and libc, for a terminal.
func (c Coverage) String() string {
	var text strings.Builder
	for _, build := range c {
		fmt.Fprintf(&text, "coverage of %s: %s\n", oneLine(build.Name), build.summary())
	}
	return text.String()
}

func (s CoverageSubject) summary() string {
	if s.NotMeasured != "" {
		return "not measured: " + oneLine(s.NotMeasured)
	}

	var lines, linesRan, linesUnknown, filesRan int
	for _, file := range s.Files {
		linesRanInFile := file.linesRan()
		lines, linesUnknown = lines+file.total(), linesUnknown+len(file.Unknown)
		linesRan, filesRan = linesRan+linesRanInFile, filesRan+min(linesRanInFile, 1)
	}

	summary := fmt.Sprintf("%d of %d lines ran (%.1f%%), in %d of %d files",
		linesRan, lines, 100*float64(linesRan)/float64(max(lines, 1)), filesRan, len(s.Files))
	if linesUnknown > 0 {
		summary += fmt.Sprintf("; %d unknown", linesUnknown)
	}
	return summary
}
