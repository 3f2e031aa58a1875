//go:build tlscoverage

package tlscoverage_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/report"
)

var (
	abilab     = flag.String("abilab", "abilab", "the binary to run")
	sourcesDir = flag.String("sources", "", "a folder to keep the source trees in (default: in the cache)")
	outDir     = flag.String("out", "", "a folder to keep the results in")
	reuse      = flag.Bool("reuse", false, "read the results that an earlier run left in -out")
)

const requiredPercent = 97

// fileGroup is a set of files whose TLS code is counted together. The suites must execute requiredPercent of it.
type fileGroup struct {
	files []string
	// allTLS is set if the files have nothing but TLS code.
	allTLS bool
}

var libcs = []struct {
	name   string
	source labtest.Source
	groups []fileGroup
}{
	{"glibc", labtest.Glibc, []fileGroup{
		{files: []string{"elf/dl-tls.c"}, allTLS: true},
		{files: []string{"elf/dl-open.c", "elf/dl-close.c", "elf/dl-reloc.c"}},
	}},
	{"musl", labtest.Musl, []fileGroup{{files: []string{"ldso/dynlink.c", "src/env/__init_tls.c"}}}},
}

// lineState is what coverage says about a line that has machine code.
type lineState int

const (
	notRun lineState = iota
	ran
	unknown // the optimised code does not show whether it ran
)

// fileCoverage maps line numbers to their states.
type fileCoverage map[int]lineState

// linesByState lists lines by their state.
type linesByState [unknown + 1][]int

func (lines *linesByState) add(coverage fileCoverage, numbers []int) {
	for _, line := range numbers {
		lines[coverage[line]] = append(lines[coverage[line]], line)
	}
}

// percent returns the percentage of the lines that ran. It does not count the unknown lines.
func (lines *linesByState) percent() float64 {
	return 100 * float64(len(lines[ran])) / float64(max(len(lines[ran])+len(lines[notRun]), 1))
}

func (lines *linesByState) String() string {
	return fmt.Sprintf("%d of %d (%.1f%%), %d unknown",
		len(lines[ran]), len(lines[ran])+len(lines[notRun]), lines.percent(), len(lines[unknown]))
}

func TestTheSuitesExecuteTheTLSCode(t *testing.T) {
	for _, libc := range libcs {
		t.Run(libc.name, func(t *testing.T) {
			tree := libc.source.Unpack(t, "mutants", *sourcesDir).Dir // shared with the tests in ../mutants
			coverage := runSuites(t, libc.name, tree)

			for _, group := range libc.groups {
				groupLines := &linesByState{}
				for _, file := range group.files {
					text, err := os.ReadFile(filepath.Join(tree, file))
					NewWithT(t).Expect(err).NotTo(HaveOccurred())

					linesWithCode := slices.Sorted(maps.Keys(coverage[file]))
					functions := tlsFunctions(string(text), linesWithCode, group.allTLS)
					NewWithT(t).Expect(functions).NotTo(BeEmpty(), "%s has no TLS code with coverage", file)

					printFile(file, coverage[file], functions)
					for _, f := range functions {
						groupLines.add(coverage[file], f.lines)
					}
				}

				files := strings.Join(group.files, ", ")
				fmt.Printf("TLS code of %s: %s\n\n", files, groupLines)
				if groupLines.percent() < requiredPercent {
					t.Errorf("the suites execute less than %d%% of the TLS code of %s", requiredPercent, files)
				}
			}
		})
	}
}

// runSuites runs the tls and errno suites on a libc tree, and returns the coverage of each file. The run must pass.
func runSuites(t *testing.T, name, tree string) map[string]fileCoverage {
	t.Helper()
	out := t.TempDir()
	if *outDir != "" {
		out = filepath.Join(*outDir, name)
	}

	if !*reuse {
		labtest.MustRun(t, *abilab, "run", "tls", "errno", "--coverage", "--libc", tree, "--abi", "arm64", "--out", out)
	}
	return readCoveragePage(t, filepath.Join(out, "coverage.html"))
}

// readCoveragePage reads the JSON in coverage.html, because coverage.info does not say which lines are unknown.
func readCoveragePage(t *testing.T, path string) map[string]fileCoverage {
	t.Helper()
	g := NewWithT(t)
	page, err := os.ReadFile(path)
	g.Expect(err).NotTo(HaveOccurred())

	var data struct {
		Files []struct {
			Path string
			// Lines is a flat list of pairs: a line number, then the index of the set of checks that ran the line.
			// Index 0 is the empty set.
			Lines, Unknown []int
		}
	}
	_, text, _ := strings.Cut(string(page), `<script type="application/json" id="data">`)
	g.Expect(json.NewDecoder(strings.NewReader(text)).Decode(&data)).To(Succeed())

	files := map[string]fileCoverage{}
	for _, file := range data.Files {
		files[file.Path] = fileCoverage{}
		for pair := range slices.Chunk(file.Lines, 2) {
			files[file.Path][pair[0]] = notRun
			if pair[1] != 0 {
				files[file.Path][pair[0]] = ran
			}
		}
		for _, line := range file.Unknown {
			files[file.Path][line] = unknown
		}
	}
	return files
}

// printFile prints a row for each function that has TLS code, and the figures of the file.
func printFile(file string, coverage fileCoverage, functions []function) {
	table := [][]string{{file, "lines that ran", "fatal-error lines", "lines that did not run"}}
	tlsCode, wholeFile := &linesByState{}, &linesByState{}
	wholeFile.add(coverage, slices.Collect(maps.Keys(coverage)))

	for _, f := range functions {
		lines := &linesByState{}
		lines.add(coverage, f.lines)
		tlsCode.add(coverage, f.lines)

		missing := strings.Trim(fmt.Sprint(lines[notRun]), "[]")
		table = append(table, []string{f.name, lines.String(), strconv.Itoa(len(f.fatal)), missing})
	}

	fmt.Print(report.Table(append(table,
		[]string{"(TLS code)", tlsCode.String(), "", ""}, []string{"(whole file)", wholeFile.String(), "", ""},
	)), "\n")
}
