package hosttools

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
)

// traceOnHost runs a command with LD_DEBUG=files, which lists every program and library loaded, even by a wrapper. The
// exit status is ignored, because the output of a failed command still names files.
func (h *Tools) traceOnHost(ctx context.Context, args ...string) (string, error) {
	shell, err := h.Shell(ctx)
	if err != nil {
		return "", err
	}

	output, err := shell.Run(ctx, toolbox.Command{Dir: "/", Args: append([]string{"env", "LD_DEBUG=files"}, args...)})
	if errors.As(err, &toolbox.ExitError{}) {
		err = nil
	}
	return output, err
}

// compilerKey returns the cache key of a host compiler. The key changes when the gcc driver, cc1, the specs, as, ld,
// libbfd or a wrapper script changes, even if no version number does. The key also covers tools, which names the other
// programs that a build runs.
func (h *Tools) compilerKey(ctx context.Context, command string, tools ...string) (string, error) {
	return h.cacheKeys.Get(fmt.Sprint(command, tools), func() (string, error) {
		dir, err := h.Cache.TempDir()
		if err != nil {
			return "", err
		}

		files := newToolFiles()
		output, err := h.traceOnHost(ctx, append(strings.Fields(command),
			"-v", "-Wl,-v,--verbose", "-nostdlib", "-shared", "-x", "c", os.DevNull, "-lgcc", "-o", dir+"/empty.so")...)
		err = errors.Join(err, os.RemoveAll(dir)) // the trace names empty.so, which must not affect the key
		files.addFilesNamedIn(strings.Join(append(tools, command, output), " "), "")
		return files.key(), err
	})
}

// emulatorKey returns a cache key for QEMU, its libraries and its firmware. A snapshot can be restored only by the
// QEMU build that saved it.
func (h *Tools) emulatorKey(ctx context.Context, command string) (string, error) {
	return h.cacheKeys.Get(command, func() (string, error) {
		files := newToolFiles()
		output, err := h.traceOnHost(ctx, command, "-L", "help")
		files.addFilesNamedIn(command+" "+output, "")

		for line := range strings.Lines(output) {
			if dir := strings.TrimSpace(line); filepath.IsAbs(dir) {
				firmwareFiles, _ := os.ReadDir(dir) // QEMU also lists folders that are not there
				for _, entry := range firmwareFiles {
					files.add(dir + "/" + entry.Name())
				}
			}
		}
		return files.key(), err
	})
}

// toolFiles collects the sizes and timestamps of a tool's files. Hashing the content of cc1 or LLVM would slow every
// run.
type toolFiles struct {
	stamps     map[string]string // by path: the path, size, mtime and ctime
	traceStart time.Time
}

func newToolFiles() toolFiles {
	const clockTick = 10 * time.Millisecond // file timestamps may lag the clock by this much
	return toolFiles{map[string]string{}, time.Now().Add(-clockTick)}
}

var pathOrCommand = regexp.MustCompile(`/[^\s"'=,:;()\[\]<>|&$]+|\w[\w./+-]*`)

// addFilesNamedIn adds every file and command that a script or the output of LD_DEBUG names. If scriptDir is set, it
// also tries each word as a path relative to scriptDir.
func (f toolFiles) addFilesNamedIn(text, scriptDir string) {
	words := pathOrCommand.FindAllString(text, -1)
	for _, word := range strutil.SortedSet(words) {
		if filepath.IsAbs(word) {
			f.add(word)
		} else if path, err := exec.LookPath(word); err == nil && !strings.Contains(word, "/") {
			f.add(path)
		}
		if scriptDir != "" {
			f.add(scriptDir + "/" + word)
		}
	}
}

func (f toolFiles) add(name string) {
	path, err := filepath.EvalSymlinks(name)
	if err != nil || f.stamps[path] != "" {
		return
	}

	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return
	}

	executable, ctime := info.Mode()&0o111 != 0, info.Sys().(*syscall.Stat_t).Ctim.Nano()
	if !executable && ctime > f.traceStart.UnixNano() {
		return // the traced command just wrote this file, so it is output such as a log
	}

	f.stamps[path] = fmt.Sprint(path, info.Size(), info.ModTime().UnixNano(), ctime)
	if executable {
		script := readScript(path)
		f.addFilesNamedIn(script, filepath.Dir(path))
		f.addFilesNamedIn(script, filepath.Dir(name))
	}
}

var scriptComment = regexp.MustCompile(`(?m)^\s*#.*`)

// readScript returns the start of a script without its comments, or "" for a binary or unreadable file.
func readScript(path string) string {
	const maxBytes = 16 << 10
	text, err := textfile.FirstBytes(path, maxBytes)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return ""
	}
	return scriptComment.ReplaceAllString(string(text), "")
}

func (f toolFiles) key() string { return cache.Key(slices.Sorted(maps.Values(f.stamps))...) }
