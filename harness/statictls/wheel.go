package statictls

import (
	"archive/zip"
	"bufio"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/rootfs"
)

// maxWheelBytes limits the total size of the ELF files that are unpacked from a wheel.
const maxWheelBytes = 16 << 30

// installedAtTop matches the folders of a wheel whose content pip installs beside the packages.
var installedAtTop = regexp.MustCompile(`^[^/]+\.data/(plat|pure)lib/`)

// scanWheel scans a temporary copy of the ELF files in a Python wheel.
func (root *RootFS) scanWheel(name string, wheel rootfs.File, scenario Scenario) (Ranking, error) {
	archive, err := zip.OpenReader(wheel.Host)
	if err != nil {
		return Ranking{}, fmt.Errorf("%s is neither a folder nor a wheel: %w", name, err)
	}
	defer io.Closer(archive).Close()

	tempDir, err := os.MkdirTemp("", "abilab-wheel-")
	if err == nil {
		defer os.RemoveAll(tempDir)
		tempDir, err = filepath.Abs(tempDir)
	}
	if err != nil {
		return Ranking{}, IncompleteError{err}
	}

	unpacked, err := unpackELFFiles(&archive.Reader, tempDir)
	if err != nil {
		return Ranking{}, fmt.Errorf("%s: %w", name, err)
	} else if len(unpacked) == 0 {
		return Ranking{}, fmt.Errorf("there is no shared library in %s", name)
	}

	// auditwheel puts a wheel's dependencies in NAME.libs. They can lack an RPATH, because they inherit that of the
	// module that needs them, so add their folder to the search path.
	dir, folders := root.resolver.FromHostPath(tempDir), []string{scenario.LibraryPath}
	for _, file := range unpacked {
		if folder := path.Join(dir, path.Dir(file)); strings.HasSuffix(folder, ".libs") {
			folders = append(folders, folder)
		}
	}
	scenario.LibraryPath = strings.TrimPrefix(strings.Join(slices.Compact(folders), ":"), ":")

	ranking, err := root.scanFolder(dir, scenario)
	withWheelName := strings.NewReplacer(tempDir, rootfs.StripHostMount(name)).Replace
	if err != nil {
		return ranking, errors.New(withWheelName(rootfs.StripHostMount(err.Error())))
	}

	ranking.rewritePaths(withWheelName)
	return ranking, nil
}

// unpackELFFiles returns the paths, relative to dir, of the files that it wrote.
func unpackELFFiles(archive *zip.Reader, dir string) (names []string, err error) {
	bytesLeft := uint64(maxWheelBytes)
	for _, entry := range archive.File {
		name := installedAtTop.ReplaceAllString(entry.Name, "")
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("the entry %q is outside the wheel's folder", entry.Name)
		}

		if isELF, err := unpackIfELF(entry, filepath.Join(dir, name), bytesLeft); err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name, err)
		} else if isELF {
			names, bytesLeft = append(names, name), bytesLeft-entry.UncompressedSize64
		}
	}
	return names, nil
}

func unpackIfELF(entry *zip.File, destination string, bytesLeft uint64) (bool, error) {
	compressed, err := entry.Open()
	if err != nil {
		return false, err
	}
	defer compressed.Close()

	content := bufio.NewReader(compressed)
	if magic, err := content.Peek(len(elf.ELFMAG)); err != nil && !errors.Is(err, io.EOF) {
		return false, err
	} else if string(magic) != elf.ELFMAG {
		return false, nil
	} else if entry.UncompressedSize64 > bytesLeft { // archive/zip refuses to read beyond this size
		return false, fmt.Errorf("with it the ELF files total over %d GiB", maxWheelBytes>>30)
	}

	if err := os.MkdirAll(filepath.Dir(destination), 0o700); err != nil {
		return false, err
	}

	file, err := os.Create(destination)
	if err != nil {
		return false, err
	}
	_, err = io.Copy(file, content)
	return true, errors.Join(err, file.Close())
}
