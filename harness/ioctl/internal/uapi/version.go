package uapi

import (
	"embed"
	"io/fs"
	"sync"

	"github.com/abilab-dev/abilab/harness/internal/cache"
)

//go:embed *.go
var packageSource embed.FS

// Version is a hash of this package's source. It belongs in the cache key of anything that is derived from a Report.
var Version = sync.OnceValue(func() string {
	files, _ := fs.Glob(packageSource, "*.go") // embedded, so reading cannot fail
	var texts []string
	for _, file := range files {
		text, _ := packageSource.ReadFile(file)
		texts = append(texts, string(text))
	}
	return cache.Key(texts...)
})
