package statictls

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// readCache parses ld.so.cache. It returns nil if the root has no ld.so.cache.
func (root *RootFS) readCache() (map[string][]string, error) {
	content, err := root.resolver.ReadFile("/etc/ld.so.cache")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return parseCache(content), err
}

// parseCache maps sonames to paths, for every ABI. It returns nil for a file that the loader would ignore.
func parseCache(content []byte) map[string][]string {
	const magic, headerBytes, entryBytes, maxPath = "glibc-ld.so.cache1.1", 48, 24, 4096
	const hwcapsEntry = 1 // the top two bits of an entry's hwcap field
	// In ld.so.cache, a table in an older format may come before this one.
	start := bytes.Index(content, []byte(magic))
	if start < 0 || len(content)-start < headerBytes {
		return nil
	}

	content = content[start:]
	tableBytes := entryBytes * int(binary.LittleEndian.Uint32(content[len(magic):]))
	if tableBytes > len(content)-headerBytes {
		return nil
	}

	stringTable := string(content)
	stringAt := func(field []byte) string {
		rest := stringTable[min(int(binary.LittleEndian.Uint32(field)), len(stringTable)):]
		name, _, _ := strings.Cut(rest[:min(len(rest), maxPath)], "\x00")
		return name
	}

	// An entry has the offset of its soname at byte 4, that of its path at byte 8, and its hwcap field at byte 16.
	cachedPaths := map[string][]string{}
	for entry := range slices.Chunk(content[headerBytes:headerBytes+tableBytes], entryBytes) {
		// Other hwcap values are for the legacy hwcap folders, which glibc 2.37 removed.
		if hwcap := binary.LittleEndian.Uint64(entry[16:]); hwcap == 0 || hwcap>>62 == hwcapsEntry {
			soname := stringAt(entry[4:])
			cachedPaths[soname] = append(cachedPaths[soname], stringAt(entry[8:]))
		}
	}
	return cachedPaths
}

// readConfig returns the folders that ldconfig would put in the cache.
func (root *RootFS) readConfig(name string, visitedFiles map[string]bool) (folders []string, err error) {
	resolved, err := root.resolver.Find(name)
	if err != nil || visitedFiles[resolved.Path] {
		return nil, nil // like ldconfig, skip a missing file
	}

	visitedFiles[resolved.Path] = true
	content, err := root.resolver.ReadFile(name)
	if err != nil {
		return nil, err
	}

	for line := range strings.Lines(strings.TrimPrefix(string(content), "\uFEFF")) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		if len(words) > 0 && path.IsAbs(words[0]) {
			folders = append(folders, strings.TrimSpace(line))
		}
		if len(words) == 0 || words[0] != "include" {
			continue
		}

		for _, included := range root.glob(path.Dir(name), words[1:]) {
			includedFolders, err := root.readConfig(included, visitedFiles)
			if err != nil {
				return nil, err
			}
			folders = append(folders, includedFolders...)
		}
	}

	return folders, nil
}

// glob expands wildcards in the last component of each pattern.
func (root *RootFS) glob(dir string, patterns []string) (names []string) {
	for _, pattern := range patterns {
		if !path.IsAbs(pattern) {
			pattern = path.Join(dir, pattern)
		}
		folder, err := root.resolver.Find(path.Dir(pattern))
		if err != nil || !folder.Info.IsDir() {
			continue
		}
		matches, _ := fs.Glob(os.DirFS(folder.Host), path.Base(pattern))
		for _, match := range matches {
			names = append(names, path.Join(path.Dir(pattern), match))
		}
	}
	return names
}

// systemPaths lists the paths that the loader tries after RPATH, LD_LIBRARY_PATH and RUNPATH.
func (c *Libc) systemPaths(name string, hwcaps []string, noDefaultLibPaths bool) []string {
	var paths []string
	for _, folder := range c.foldersBeforeCache {
		paths = append(paths, c.join(folder, name))
	}

	cached := slices.Clone(c.cachedPaths[name])
	for _, folder := range c.confFolders {
		cached = append(cached, c.pathsIn(folder, hwcaps, name)...)
	}

	paths = append(paths, bestForCPU(cached, hwcaps)...)
	for _, folder := range c.defaultFolders {
		paths = append(paths, c.pathsIn(folder, hwcaps, name)...)
	}

	return slices.DeleteFunc(paths, func(candidate string) bool {
		inFolder := func(folder string) bool { return strings.HasPrefix(candidate, folder) }
		return noDefaultLibPaths && slices.ContainsFunc(c.defaultFolders, inFolder)
	})
}
