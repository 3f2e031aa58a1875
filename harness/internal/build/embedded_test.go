package build

import (
	"io/fs"
	"path"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/fixtures"
)

// The fixtures are the C sources of the checks. Each #include in them must have a literal, relative file name.
// Otherwise that fixture is rebuilt whenever any fixture changes, and in every run with --fixtures.
func TestEmbeddedFixturesHaveOnlyLiteralIncludes(t *testing.T) {
	g := NewWithT(t)
	g.Expect(fs.WalkDir(fixtures.Suites, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".c" {
			return err
		}

		files, err := readSources(fixtures.Suites, name)
		g.Expect(files.hasAllInputs(fixtures.Suites, nil)).To(BeTrue(), name)
		return err
	})).To(Succeed())
}
