package harness

import (
	"cmp"
	"os"
	"path"
	"path/filepath"

	"github.com/abilab-dev/abilab/harness/internal/session"
)

// Effort is the value of --effort, and 1 by default. A check that generates its cases multiplies their number by it.
func (g *Guest) Effort() int { return cmp.Or(g.attempt.Rules.Effort, 1) }

// Seed is the value of --seed. A check that generates its cases must derive them from it alone, so that a rerun repeats
// them.
func (g *Guest) Seed() uint64 { return cmp.Or(g.attempt.Rules.Seed, session.DefaultSeed) }

// SaveReproducer writes a file that reproduces a failure to the output folder, and returns its path for the failure's
// message.
func (g *Guest) SaveReproducer(name string, content []byte) string {
	folder := g.attempt.Reproducers
	if folder == "" {
		return "not saved, because there is no output folder"
	}

	file := filepath.Join(folder, g.attempt.Check, path.Base(name))
	must(os.MkdirAll(filepath.Dir(file), 0o755))
	must(os.WriteFile(file, content, 0o644))
	return file
}
