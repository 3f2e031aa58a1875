package patch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/abilab-dev/abilab/harness/report"
)

// filePair is the content of one file at the base and with the patch. old or new is nil if the file does not exist
// there.
type filePair struct {
	path     string
	old, new []byte
}

// diffPairs finds the renames and the hunks. It runs git diff on copies of the files in workDir, so that the user's git
// config and attributes have no effect. The copies are named by number, so git never has to quote a path.
func diffPairs(ctx context.Context, workDir string, pairs []filePair) ([]Change, error) {
	oldDir, newDir := filepath.Join(workDir, "a"), filepath.Join(workDir, "b")
	if err := errors.Join(os.RemoveAll(workDir), os.MkdirAll(oldDir, 0o755), os.Mkdir(newDir, 0o755)); err != nil {
		return nil, err
	}
	defer os.RemoveAll(workDir)

	for i, pair := range pairs {
		for dir, content := range map[string][]byte{oldDir: pair.old, newDir: pair.new} {
			if content == nil {
				continue
			}
			if err := os.WriteFile(filepath.Join(dir, strconv.Itoa(i)), withUnixNewlines(content), 0o644); err != nil {
				return nil, err
			}
		}
	}

	cmd := exec.CommandContext(ctx, "git", "diff", "--no-index", "--no-prefix", "--find-renames", "-U3", "a", "b")
	cmd.Dir = workDir
	cmd.Env = []string{
		"HOME=" + workDir, "GIT_DIR=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "LC_ALL=C",
	}

	const foundDifferences = 1
	output, err := cmd.Output()
	if err != nil && (cmd.ProcessState.ExitCode() != foundDifferences || len(output) == 0) {
		return nil, fmt.Errorf("comparing the changed files: %w", explainGitError(err))
	}
	return parseNumberedDiff(string(output), pairs)
}

func withUnixNewlines(content []byte) []byte {
	if !bytes.Contains(content, []byte("\r\n")) {
		return content
	}
	return bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n"))
}

var (
	diffFileHeader = regexp.MustCompile(`^diff --git [ab]/(\d+) [ab]/(\d+)$`)
	diffHunkHeader = regexp.MustCompile(`^@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})(?:,\d+)? @@`)
)

// parseNumberedDiff reads a diff whose files are named by their index in pairs.
func parseNumberedDiff(diff string, pairs []filePair) ([]Change, error) {
	var changes []Change
	seen := make([]bool, len(pairs))
	for line := range strings.SplitSeq(diff, "\n") {
		if match := diffFileHeader.FindStringSubmatch(line); match != nil {
			from, fromErr := strconv.Atoi(match[1])
			to, toErr := strconv.Atoi(match[2])
			if fromErr != nil || toErr != nil || max(from, to) >= len(pairs) {
				return nil, fmt.Errorf("git diff names an unknown file: %s", line)
			}

			seen[from], seen[to] = true, true
			changes = append(changes, changeBetween(pairs[from], pairs[to]))
		} else if len(changes) > 0 {
			addDiffLine(&changes[len(changes)-1].ChangedFile, line)
		}
	}

	// git prints nothing for a file in which only the mode changed.
	for i, pair := range pairs {
		if !seen[i] {
			changes = append(changes, changeBetween(pair, pair))
		}
	}

	slices.SortFunc(changes, func(a, b Change) int {
		return strings.Compare(cmp.Or(a.Path, a.OldPath), cmp.Or(b.Path, b.OldPath))
	})
	return changes, nil
}

func changeBetween(from, to filePair) Change {
	change := Change{Old: withUnixNewlines(from.old), New: withUnixNewlines(to.new)}
	if from.old != nil {
		change.OldPath = from.path
	}
	if to.new != nil {
		change.Path = to.path
	}
	return change
}

func addDiffLine(file *report.ChangedFile, line string) {
	if match := diffHunkHeader.FindStringSubmatch(line); match != nil {
		var hunk report.Hunk
		hunk.OldStart, _ = strconv.Atoi(match[1]) // the pattern allows only a number
		hunk.NewStart, _ = strconv.Atoi(match[2])
		file.Hunks = append(file.Hunks, hunk)
	} else if len(file.Hunks) > 0 && line != "" && strings.ContainsAny(line[:1], " +-") {
		hunk := &file.Hunks[len(file.Hunks)-1]
		hunk.Lines = append(hunk.Lines, line)
	}
}
