package build

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
)

// WithHostFiles returns a compiler that sees the host's files at their own paths; see toolbox.WithHostFiles. Its builds
// are not cached, because a cache key would have to cover every path that the compiler searched.
func (c Compiler) WithHostFiles(hostPaths ...string) Compiler {
	if c.uncached = true; c.HostShell != nil {
		c.StartShell = func(ctx context.Context) (*toolbox.Shell, error) { return c.HostShell(ctx, hostPaths) }
	}
	return c
}

// runUncached always runs a step, and stores the outputs under a hash of their content.
func (c Compiler) runUncached(ctx context.Context, s step) (Artifact, error) {
	workDir, err := c.Cache.TempDir()
	if err != nil {
		return Artifact{}, err
	}
	defer os.RemoveAll(workDir)

	if err := c.runIn(ctx, workDir, s); err != nil {
		return Artifact{}, err
	}

	outputs, err := s.findOutputs(workDir)
	if err != nil {
		return Artifact{}, err
	}

	keyParts := []string{cache.Key(s.inputs...)}
	for _, output := range outputs {
		hash, err := cache.HashFile(output)
		if err != nil {
			return Artifact{}, err
		}
		keyParts = append(keyParts, filepath.Base(output), hash)
	}

	key := cache.Key(keyParts...)
	dir, err := c.cacheEntry(ctx, key, func(dir string) error { return s.moveOutputs(workDir, dir) })
	return Artifact{filepath.Join(dir, s.name), key}, err
}

// hostDir returns the folder of an os.DirFS, or "" for any other file system.
func hostDir(files fs.FS) string {
	if reflect.TypeOf(files) != reflect.TypeOf(os.DirFS("")) {
		return ""
	}
	return reflect.ValueOf(files).String()
}

const maxCopiedBytes = 64 << 20

// readAll reads the regular files of a file system, except the files and folders for which shouldSkip is true.
func readAll(files fs.FS, shouldSkip func(name string) bool) (sources, error) {
	texts, size := sources{}, int64(0)
	return texts, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}

		info, _ := fs.Stat(files, name) // dangling symlinks are skipped
		switch skip := shouldSkip(entry.Name()); {
		case skip && entry.IsDir():
			return fs.SkipDir
		case skip || info == nil || !info.Mode().IsRegular():
			return nil
		}

		if size += info.Size(); size > maxCopiedBytes {
			return fmt.Errorf("a source folder must not be larger than %d MiB", maxCopiedBytes>>20)
		}

		texts[name], err = fs.ReadFile(files, name)
		return err
	})
}

func isGitDir(name string) bool { return name == ".git" }

// withOriginalPaths adds #line directives, so that __FILE__ and the compiler's messages name the original files below
// root, not the copies.
func (s sources) withOriginalPaths(root string) sources {
	withLineDirectives := sources{}
	for name, text := range s {
		if name != probeHeader {
			line := fmt.Appendf(nil, "#line 1 %q\n", filepath.Join(root, name))
			text = slices.Concat(line, bytes.TrimPrefix(text, []byte("\ufeff")))
		}
		withLineDirectives[name] = text
	}
	return withLineDirectives
}

// retryWithOriginals builds from copies of the sources, and builds from the original files if the copies fail to
// compile. The failure may be due to a file that was not copied. If it is not, the second build's errors at least name
// the user's paths.
func retryWithOriginals[T any](buildFromCopies, buildFromOriginals func() (T, error)) (T, error) {
	result, err := buildFromCopies()
	if compileErr, ok := errors.AsType[*CompileError](err); !ok || compileErr.ByLinker() {
		return result, err
	}

	result, retryErr := buildFromOriginals()
	if retryErr != nil && !errors.As(retryErr, new(*CompileError)) {
		retryErr = errors.Join(err, retryErr)
	}
	return result, retryErr
}
