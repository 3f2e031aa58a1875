package report

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// lcov renders an lcov tracefile. A line's hit count is the number of checks that executed it.
func (c Coverage) lcov() []byte {
	// If one source folder was built several times, such as for two architectures, each file still has only one record.
	linesOf, lineCount := map[string][]CoveredLine{}, 0
	for _, build := range c {
		folder := build.lcovFolder()
		for _, file := range build.Files {
			name := strings.ReplaceAll(Printable(path.Join(folder, path.Clean("/"+file.Path))), "\n", " ")
			linesOf[name] = mergeCoveredLines(linesOf[name], file.Lines)
			lineCount += len(file.Lines)
		}
	}

	const typicalLineBytes = len("DA:1234,0\n") + 1
	text := append(make([]byte, 0, lineCount*typicalLineBytes), lcovSignature...)
	for _, name := range slices.Sorted(maps.Keys(linesOf)) {
		file := CoveredFile{Path: name, Lines: linesOf[name]}
		if len(file.Lines) == 0 {
			continue // genhtml refuses an empty record
		}

		text = fmt.Appendf(text, "SF:%s\n", name)
		for _, line := range file.Lines {
			// A kernel has a million lines, and fmt is several times slower.
			text = strconv.AppendInt(append(text, "DA:"...), int64(line.Line), 10)
			text = append(strconv.AppendInt(append(text, ','), int64(len(line.Checks)), 10), '\n')
		}
		text = fmt.Appendf(text, "LF:%d\nLH:%d\nend_of_record\n", len(file.Lines), file.linesRan())
	}
	return text
}

var notInFolderName = regexp.MustCompile(`[^\w.+~-]+`)

// lcovFolder returns the folder that prefixes the build's paths in the tracefile. It is s.Source, or if that is
// empty, a name made from s.Name, so that two versions of a file have separate records.
func (s CoverageSubject) lcovFolder() string {
	return cmp.Or(s.Source, notInFolderName.ReplaceAllString(s.Name, "-"))
}

func mergeCoveredLines(a, b []CoveredLine) (merged []CoveredLine) {
	if len(a) == 0 {
		return b
	}

	all := slices.Concat(a, b)
	slices.SortFunc(all, func(x, y CoveredLine) int { return x.Line - y.Line })

	for _, line := range all {
		if last := len(merged) - 1; last >= 0 && merged[last].Line == line.Line {
			merged[last].Checks = strutil.SortedSet(slices.Concat(merged[last].Checks, line.Checks))
		} else {
			merged = append(merged, line)
		}
	}
	return merged
}
