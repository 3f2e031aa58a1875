package build

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/internal/cache"
)

const probeHeader = "probe.h"

// sources is the text of some C files and of all that they include, by path. No other source file goes into a build's
// cache key, so an edit rebuilds only what uses the edited file.
type sources map[string][]byte

var quotedInclude = regexp.MustCompile(`#\s*include\s*"([^"]+)"`)

func readSources(fsys fs.FS, names ...string) (sources, error) {
	texts := sources{}
	for queue := slices.Clone(names); len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if _, seen := texts[name]; seen {
			continue
		}

		folder := fsys
		if name == probeHeader {
			folder = fixtures.Harness
		}

		text, err := fs.ReadFile(folder, name)
		if err != nil && slices.Contains(names, name) {
			return nil, fmt.Errorf("reading a C file: %w", err)
		} else if err != nil {
			continue // a missing file may be a system header or under an #if; if not, the compiler reports it
		}

		texts[name] = text
		for _, match := range quotedInclude.FindAllSubmatch(text, -1) {
			includedPath := path.Join(path.Dir(name), string(match[1]))
			if _, err := fs.Stat(fsys, includedPath); err != nil && string(match[1]) == probeHeader {
				includedPath = probeHeader
			}
			queue = append(queue, includedPath)
		}
	}
	return texts, nil
}

func (s sources) key() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		parts = append(parts, name, string(s[name]))
	}
	return cache.Key(parts...)
}

func (s sources) writeTo(dir string) error {
	for name, text := range s {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(file, text, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// StoreHeaders writes files, given as a map from path to content, to a folder in the cache.
func StoreHeaders(ctx context.Context, c *cache.Cache, files map[string][]byte) (CachedDir, error) {
	key := sources(files).key()
	dir, err := c.Dir(ctx, cache.Builds, key, sources(files).writeTo)
	return CachedDir{dir, key}, err
}
