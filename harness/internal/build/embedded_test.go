package build

import (
	"io/fs"
	"path"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/fixtures"
)

// Any other fixture is rebuilt after each edit of any file, and with --fixtures in each run.
func TestOurFixturesHaveOnlyPlainIncludes(t *testing.T) {
	g := NewWithT(t)
	g.Expect(fs.WalkDir(fixtures.Suites, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".c" {
			return err
		}

		text, err := readSources(fixtures.Suites, name)
		g.Expect(text.complete(fixtures.Suites, nil)).To(BeTrue(), name)
		return err
	})).To(Succeed())
}
