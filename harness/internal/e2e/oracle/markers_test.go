//go:build oracle

package oracle_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return string(text)
}

// sample returns the lines that get a marker (a statement that logs its number when it is executed), in the order of
// the source. A marker's number is its index.
func (p project) sample(t *testing.T, tree string) (sampled []site) {
	t.Helper()
	var sites []site
	for _, file := range p.files {
		sites = append(sites, findSites(file, readFile(t, tree, file))...)
	}

	order := rand.New(rand.NewPCG(*seed, 0)).Perm(len(sites))
	for _, i := range slices.Sorted(slices.Values(order[:min(len(order), *sampleSize)])) {
		sampled = append(sampled, sites[i])
	}

	t.Logf("sampled %d of the %d statement lines in %d files", len(sampled), len(sites), len(p.files))
	return sampled
}

// filesWithMarkers returns the text of each file that changes, by path.
func (p project) filesWithMarkers(t *testing.T, tree string, sites []site) map[string]string {
	t.Helper()
	lines := map[string][]string{}
	for number, site := range sites {
		if lines[site.file] == nil {
			lines[site.file] = strings.Split(readFile(t, tree, site.file), "\n")
		}
		lines[site.file][site.line-1] = site.withMarker(number)
	}

	readTestdata := func(name string) string {
		return strings.ReplaceAll(readFile(t, "testdata", name), "ORACLE_MARKERS", strconv.Itoa(len(sites)))
	}

	files := map[string]string{}
	for file := range lines {
		files[file] = readTestdata(p.markerHeader) + strings.Join(lines[file], "\n")
	}

	if p.treeFlag == "--kernel" {
		const alwaysBuilt = "kernel/reboot.c"
		files[alwaysBuilt] = readFile(t, tree, alwaysBuilt) + readTestdata("kernel_report.c")
	}
	return files
}

// commit makes a commit on top of HEAD that has the given files. It changes no branch, index or work tree.
func commit(t *testing.T, tree string, files map[string]string) string {
	t.Helper()
	index := filepath.Join(t.TempDir(), "index")

	git := func(input string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), "git",
			append([]string{"-C", tree, "-c", "user.name=oracle", "-c", "user.email=oracle@example.org"}, args...)...)
		cmd.Env = append(os.Environ(), "GIT_INDEX_FILE="+index)
		cmd.Stdin, cmd.Stderr = strings.NewReader(input), t.Output()

		output, err := cmd.Output()
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		return strings.TrimSpace(string(output))
	}

	var entries strings.Builder
	for path, text := range files {
		fmt.Fprintf(&entries, "100644 %s\t%s\n", git(text, "hash-object", "-w", "--stdin"), path)
	}

	git("", "read-tree", "HEAD")
	git(entries.String(), "update-index", "--index-info")
	return git("Add markers", "commit-tree", "-p", "HEAD", git("", "write-tree"))
}

// markerHits records where one marker was logged.
type markerHits struct {
	// checks has the id of each check that ran a program in which the marker was logged.
	checks map[string]bool
	// otherContexts has the key "agent" if the marker was logged for the guest's init process, and "background" if it
	// was logged in an interrupt or a kernel thread.
	otherContexts map[string]bool
}

var markerMessage = regexp.MustCompile(`oracle-marker (\d+) (\w+)`)

// readMarkers reads console logs, in which a line "=== CHECK" starts each check.
func readMarkers(t *testing.T, logs []string, markerCount int) []markerHits {
	t.Helper()
	hits := make([]markerHits, markerCount)
	for i := range hits {
		hits[i] = markerHits{map[string]bool{}, map[string]bool{}}
	}

	for _, log := range logs {
		check := ""
		for line := range strings.Lines(readFile(t, log)) {
			if name, ok := strings.CutPrefix(strings.TrimSpace(line), "=== "); ok && strings.Contains(name, "/") {
				check = name
			} else if match := markerMessage.FindStringSubmatch(line); match != nil {
				number, err := strconv.Atoi(match[1])
				NewWithT(t).Expect(err).NotTo(HaveOccurred())

				if match[2] == "program" {
					hits[number].checks[check] = true
				} else {
					hits[number].otherContexts[match[2]] = true
				}
			}
		}
	}
	return hits
}
