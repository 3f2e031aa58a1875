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

// readCache returns nil if the root has no ld.so.cache.
func (s *System) readCache() (map[string][]string, error) {
	content, err := s.Root.ReadFile("/etc/ld.so.cache")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return parseCache(content), err
}

// parseCache maps sonames to paths, for every ABI. It returns nil for a file that the loader would ignore.
func parseCache(content []byte) map[string][]string {
	const magic, headerBytes, entryBytes, longestPath = "glibc-ld.so.cache1.1", 48, 24, 4096
	// A table in an older format may come first.
	start := bytes.Index(content, []byte(magic))
	if start < 0 || len(content)-start < headerBytes {
		return nil
	}
	content = content[start:]
	tableBytes := entryBytes * int(binary.LittleEndian.Uint32(content[len(magic):]))
	if tableBytes > len(content)-headerBytes {
		return nil
	}
	all := string(content)
	text := func(field []byte) string {
		rest := all[min(int(binary.LittleEndian.Uint32(field)), len(all)):]
		name, _, _ := strings.Cut(rest[:min(len(rest), longestPath)], "\x00")
		return name
	}
	cached := map[string][]string{}
	for entry := range slices.Chunk(content[headerBytes:headerBytes+tableBytes], entryBytes) {
		if forEveryCPU := binary.LittleEndian.Uint64(entry[16:]) == 0; forEveryCPU {
			soname := text(entry[4:])
			cached[soname] = append(cached[soname], text(entry[8:]))
		}
	}
	return cached
}

// readConfig returns the folders that ldconfig would put in the cache.
func (s *System) readConfig(name string, seen map[string]bool) (folders []string, err error) {
	place, err := s.Root.Find(name)
	if err != nil || seen[place.Path] {
		return nil, nil // ldconfig does without it too
	}
	seen[place.Path] = true
	content, err := s.Root.ReadFile(name)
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
		for _, included := range s.matching(path.Dir(name), words[1:]) {
			more, err := s.readConfig(included, seen)
			if err != nil {
				return nil, err
			}
			folders = append(folders, more...)
		}
	}
	return folders, nil
}

// matching expands wildcards in the last part of each pattern.
func (s *System) matching(dir string, patterns []string) (names []string) {
	for _, pattern := range patterns {
		if !path.IsAbs(pattern) {
			pattern = path.Join(dir, pattern)
		}
		folder, err := s.Root.Find(path.Dir(pattern))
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

// systemPaths lists where the loader looks for a library when nothing else tells it.
func (c *Libc) systemPaths(name string, noDefaultFolders bool) []string {
	var paths []string
	for _, folder := range c.first {
		paths = append(paths, c.join(folder, name))
	}
	paths = append(paths, c.cached[name]...)
	for _, folder := range slices.Concat(c.configured, c.folders) {
		paths = append(paths, c.join(folder, name))
	}
	return slices.DeleteFunc(paths, func(candidate string) bool {
		return noDefaultFolders && slices.ContainsFunc(c.folders, func(folder string) bool { return strings.HasPrefix(candidate, folder) })
	})
}

// Configured returns the folders of ld.so.conf, if the root has no ld.so.cache and they stand in for it.
func (c *Libc) Configured() []string { return c.configured }
