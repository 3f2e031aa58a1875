package report

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/gofrs/flock"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
)

// DefaultFolder is where output goes unless the user says otherwise.
const DefaultFolder = "abilab-results"

// MakeFolder creates an output folder. It adds a .gitignore to the default folder, because that folder may be in a
// user's checkout.
func MakeFolder(userPath string) (Folder, error) {
	if err := os.MkdirAll(userPath, 0o755); err != nil {
		return "", fmt.Errorf("making the output folder: %w", err)
	}

	dir, err := hostpath.Abs(userPath)
	if err != nil {
		return "", err
	}

	gitignore := filepath.Join(dir, ".gitignore")
	if _, statErr := os.Lstat(gitignore); statErr != nil && filepath.Base(dir) == DefaultFolder {
		err = os.WriteFile(gitignore, []byte("*\n"), 0o644)
	}
	return Folder(dir), err
}

// AcquireFolder creates the folder for a run's results, and locks it until release is called. It removes an
// earlier run's files, so that a run that is killed cannot leave an earlier run's passing results behind. It refuses a
// folder in which the run would replace a file that abilab did not write. extraFiles names the optional files that the
// run will write: PatchFiles, CoverageFiles or both.
func AcquireFolder(userPath string, plan Plan, extraFiles ...string) (f Folder, release func(), err error) {
	if f, err = MakeFolder(userPath); err != nil {
		return "", nil, err
	}

	lock := flock.New(string(f), flock.SetFlag(os.O_RDONLY))
	if acquired, err := lock.TryLock(); err != nil {
		return "", nil, fmt.Errorf("locking the output folder: %w", err)
	} else if !acquired {
		return "", nil, fmt.Errorf("another run is writing its results to %s: give each run its own --out", userPath)
	}

	if err := f.removeEarlierResults(plan, extraFiles); err != nil {
		return "", nil, errors.Join(err, lock.Close())
	}
	return f, func() { _ = lock.Close() }, nil
}

func (f Folder) removeEarlierResults(plan Plan, extraFiles []string) error {
	outputs := []string{f.path(resultsFile), f.path(junitFile)}
	for _, name := range slices.Concat(PatchFiles, CoverageFiles) {
		if slices.Contains(extraFiles, name) || writtenByAbilab(f.path(name)) {
			outputs = append(outputs, f.path(name))
		}
	}
	for _, targetPlan := range plan.Targets {
		outputs = append(outputs, f.Console(targetPlan.Target))
	}

	for _, path := range outputs {
		if err := checkReplaceable(path); err != nil {
			return err
		}
	}

	if err := os.MkdirAll(f.path(consoleFolder), 0o755); err != nil {
		return fmt.Errorf("making the output folder: %w", err)
	}

	logs, err := os.ReadDir(f.path(consoleFolder))
	if err != nil {
		return err
	}

	stalePaths := slices.Clip(outputs)
	for _, log := range logs {
		path := f.path(consoleFolder, log.Name())
		if consoleLogName.MatchString(log.Name()) && writtenByAbilab(path) {
			stalePaths = append(stalePaths, path)
		}
	}

	for _, path := range stalePaths {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("clearing the output folder: %w", err)
		}
	}
	return nil
}

var (
	// consoleLogName matches RELEASE-ARCH-ABI-LIBC.console.log.
	consoleLogName = regexp.MustCompile(`^.+(-[^-.]+){3}\.console\.log$`)

	// signatures match the start of each file that abilab writes, by extension. An empty .log file matches too, because
	// a run that was killed may leave one.
	signatures = map[string]*regexp.Regexp{
		".json": regexp.MustCompile(`^\{\s*"format": ?\d+,\s*"(abilab|inputs)":`),
		".xml":  regexp.MustCompile(`^<\?xml[^>]*>\s*<testsuites name="abilab"`),
		".log":  regexp.MustCompile(`^(=== [a-z0-9-]+/|$)`),
		".html": regexp.MustCompile(`<meta name="generator" content="abilab">`),
		".md":   regexp.MustCompile(`^` + markdownSignature),
		".info": regexp.MustCompile(`^` + lcovSignature),
	}
)

func checkReplaceable(path string) error {
	if _, statErr := os.Lstat(path); statErr == nil && !writtenByAbilab(path) {
		return fmt.Errorf("abilab did not write %s, and will not replace it: move it, or give another --out", path)
	}
	return nil
}

func writtenByAbilab(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}

	const signatureBytes = 256
	firstBytes, err := textfile.FirstBytes(path, signatureBytes)
	return err == nil && signatures[filepath.Ext(path)].Match(firstBytes)
}
