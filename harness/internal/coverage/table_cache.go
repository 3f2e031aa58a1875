package coverage

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/cache"
)

// tableCache returns the line table of a debug file. It calls read if the table is not cached.
type tableCache func(debugFile string, read func() (*lineTable, error)) (*lineTable, error)

func uncached(_ string, read func() (*lineTable, error)) (*lineTable, error) { return read() }

// newTableCache returns a tableCache that stores line tables in c, unless c is nil. A table's key is the path of its
// debug file, so the debug files must be in c too, where a file never changes.
func newTableCache(ctx context.Context, c *cache.Cache) tableCache {
	if c == nil {
		return uncached
	}

	return func(debugFile string, read func() (*lineTable, error)) (*lineTable, error) {
		const tableFile = "line table 9" // raise the number when the content or the layout changes
		key := cache.Key(tableFile, strings.TrimPrefix(debugFile, c.Root()))

		dir, err := c.Dir(ctx, cache.Builds, key, func(dir string) error {
			t, err := read()
			if err != nil {
				return err
			}
			return writeArrays(filepath.Join(dir, tableFile), t.tableHeader, bytesOf(t.Lines), bytesOf(t.Statements),
				bytesOf(t.RowAddresses), bytesOf(t.RowLines), bytesOf(t.RowKinds), bytesOf(t.RowColumns))
		})
		if err != nil {
			return nil, err
		}
		return mapLineTable(filepath.Join(dir, tableFile))
	}
}

// mapLineTable maps a stored line table into memory, and never unmaps it.
func mapLineTable(path string) (*lineTable, error) {
	content, err := mapFile(path)
	if err != nil {
		return nil, err
	}

	t := &lineTable{}
	r := readArrays(content, &t.tableHeader)
	t.Lines, t.Statements = nextArray[sourceLine](r), nextArray[stmtPosition](r)
	t.RowAddresses, t.RowLines = nextArray[uint64](r), nextArray[int32](r)
	t.RowKinds, t.RowColumns = nextArray[stmtKind](r), nextArray[uint16](r)
	return t, r.err
}
