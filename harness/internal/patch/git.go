package patch

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// Base is the commit that a user's tree is compared with.
type Base struct {
	// Dir is the top of the source tree. It may be a subfolder of the repository.
	Dir string
	// Revision is the value of --base as the user typed it, and Commit is its hash.
	Revision, Commit string
}

// FindBase resolves a revision in the repository that contains dir.
func FindBase(ctx context.Context, dir, revision string) (Base, error) {
	b := Base{Dir: dir, Revision: revision}
	if _, err := b.git(ctx, "rev-parse", "--show-toplevel"); errors.Is(err, exec.ErrNotFound) {
		return b, errors.New("--base needs git, which is not on PATH")
	} else if err != nil {
		return b, fmt.Errorf("--base needs a git checkout, and cannot read one in %s: %w", dir, err)
	}

	// Resolve the revision first, and add ^{commit} afterwards. In a revision such as :/text, that suffix would become
	// part of the search pattern.
	object, err := b.git(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", revision)
	if err == nil {
		b.Commit, err = b.git(ctx, "rev-parse", "--quiet", "--verify", object+"^{commit}")
	}
	if err != nil || strings.HasPrefix(b.Commit, "^") {
		hint := ""
		if shallow, _ := b.git(ctx, "rev-parse", "--is-shallow-repository"); shallow == "true" {
			hint = "; this is a shallow clone, so you may have to fetch it"
		}
		return b, fmt.Errorf("--base %s is not a commit in the repository of %s%s", revision, dir, hint)
	}

	if names, err := b.git(ctx, "ls-tree", "--name-only", b.Commit); err != nil || names == "" {
		return b, errors.Join(fmt.Errorf("--base %s has no files in %s", revision, dir), err)
	}
	return b, nil
}

// ancestryNote explains what the patch contains if HEAD does not descend from the base. Otherwise it returns "".
func (b Base) ancestryNote(ctx context.Context) string {
	forkPoint, err := b.git(ctx, "merge-base", b.Commit, "HEAD")
	if err != nil || forkPoint == b.Commit { // a shallow clone may not know the history
		return ""
	}
	return fmt.Sprintf("%s has commits that HEAD lacks, so the patch also undoes them. "+
		"To test only your own changes, use --base %.12s", b.Revision, forkPoint)
}

// locationVariables tell git where a repository is. A git hook or git rebase --exec that starts abilab sets them for
// its own repository.
var locationVariables = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR"}

// command returns a git command for the user's repository. Use it only for read-only plumbing commands. git diff and
// git status are not read-only, because they refresh the index.
func (b Base) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.fsmonitor="}, args...)...)
	cmd.Dir = b.Dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(locationVariables, name)
	})
	// Forbid fetching, because a partial clone would otherwise fetch missing objects into the repository.
	cmd.Env = append(cmd.Env, "GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=none", "LC_ALL=C")
	return cmd
}

func (b Base) git(ctx context.Context, args ...string) (string, error) {
	output, err := b.command(ctx, args...).Output()
	return strings.TrimSuffix(string(output), "\n"), explainGitError(err)
}

func explainGitError(err error) error {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		return fmt.Errorf("git: %s", bytes.TrimSpace(exit.Stderr))
	}
	return err
}

// gitPaths runs a git command whose args include -z, and returns the NUL-separated records of its output.
func (b Base) gitPaths(ctx context.Context, args ...string) ([]string, error) {
	output, err := b.git(ctx, args...)
	return slices.DeleteFunc(strings.Split(output, "\x00"), func(record string) bool { return record == "" }), err
}

// gitMode is the type of a file, as git writes it.
type gitMode string

const (
	modeRegular    gitMode = "100644"
	modeExecutable gitMode = "100755"
	modeSymlink    gitMode = "120000"
	modeSubmodule  gitMode = "160000"
)

// blob identifies the content and the type of a file. The zero value is a file that does not exist.
type blob struct {
	ID   string
	Mode gitMode
}

// fileList maps the path of each file of a tree, relative to the tree's top, to its blob.
type fileList map[string]blob

// committedFiles lists the files of the base commit.
func (b Base) committedFiles(ctx context.Context) (fileList, error) {
	records, err := b.gitPaths(ctx, "ls-tree", "-r", "-z", b.Commit)
	files := make(fileList, len(records))
	for _, record := range records {
		header, name, _ := strings.Cut(record, "\t")
		fields := strings.Fields(header) // the mode, the type and the id

		// Reject a path that has ".." or an empty component. git also refuses to check out such a path.
		if slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return part == ".." || part == "" }) {
			return nil, fmt.Errorf("%s has a file outside its tree: %q", b.Revision, name)
		}
		files[name] = blob{fields[2], gitMode(fields[0])}
	}
	return files, err
}

// indexedFiles lists the index. sparse lists the files that a sparse checkout may leave out.
func (b Base) indexedFiles(ctx context.Context) (files, sparse fileList, err error) {
	records, err := b.gitPaths(ctx, "ls-files", "-z", "-t", "--stage")
	files, sparse = make(fileList, len(records)), fileList{}
	for _, record := range records {
		header, name, _ := strings.Cut(record, "\t")
		fields := strings.Fields(header) // the tag, the mode, the id and the stage
		if files[name] = (blob{fields[2], gitMode(fields[1])}); fields[0] == "S" {
			sparse[name] = files[name]
		}
	}
	return files, sparse, err
}

// untrackedFiles returns the untracked files that the given options of git ls-files select. It overrides any rule that
// ignores a whole top-level folder with tracked files. Debian's Linux source has such a rule in its .gitignore, and
// that rule would hide every new file.
func (b Base) untrackedFiles(
	ctx context.Context, trackedFolders map[string]bool, options ...string,
) (map[string]bool, error) {
	prefix, err := b.git(ctx, "rev-parse", "--show-prefix")
	if err != nil {
		return nil, err
	}
	for folder := range trackedFolders {
		if folder != "." && !strings.Contains(folder, "/") {
			options = append(options, "--exclude=!/"+prefix+folder+"/")
		}
	}

	names, err := b.gitPaths(ctx, append([]string{"ls-files", "-z", "--others"}, options...)...)
	files := make(map[string]bool, len(names))
	for _, name := range names {
		files[name] = true
	}
	return files, err
}

// readBlobs returns the content of each blob, by its id.
func (b Base) readBlobs(ctx context.Context, ids []string) (map[string][]byte, error) {
	ids = strutil.SortedSet(ids)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	cmd := b.command(ctx, "cat-file", "--batch")
	cmd.Stdin = strings.NewReader(strings.Join(append(ids, ""), "\n"))
	pipe, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	defer func() { cancel(); _ = cmd.Wait() }() // if git fails, the reads below fail too

	contents, output, total := map[string][]byte{}, bufio.NewReader(pipe), 0
	for _, id := range ids {
		var size int
		if _, err := fmt.Fscanf(output, id+" blob %d\n", &size); err != nil {
			return nil, fmt.Errorf("the repository lacks the object %s of %s: in a partial clone, run git diff %[2]s "+
				"to fetch it", id, b.Revision)
		}
		if total += size; total > maxPatchBytes {
			return nil, errPatchTooLarge
		}

		content := make([]byte, size+1) // a newline follows each blob
		if _, err := io.ReadFull(output, content); err != nil {
			return nil, fmt.Errorf("reading the object %s: %w", id, err)
		}
		contents[id] = content[:size]
	}
	return contents, nil
}
