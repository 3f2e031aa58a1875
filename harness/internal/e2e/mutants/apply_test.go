//go:build mutants

package mutants_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/labtest"
)

var patchedFile = regexp.MustCompile(`(?m)^\+\+\+ b/(\S+)`)

// apply patches the tree until the test ends.
func apply(t *testing.T, tree labtest.Tree, patch string) {
	t.Helper()
	g := NewWithT(t)
	text, err := os.ReadFile(patch)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(os.Remove(tree.PristineMarker())).To(Succeed())

	originals := map[string][]byte{}
	for _, match := range patchedFile.FindAllSubmatch(text, -1) {
		originals[string(match[1])], err = fs.ReadFile(os.DirFS(tree.Dir), string(match[1]))
		g.Expect(err).NotTo(HaveOccurred())
	}

	t.Cleanup(func() {
		for name, content := range originals {
			g.Expect(os.WriteFile(filepath.Join(tree.Dir, name), content, 0o644)).To(Succeed())
		}
		g.Expect(os.WriteFile(tree.PristineMarker(), []byte(tree.Hash), 0o644)).To(Succeed())
	})

	patchPath, err := filepath.Abs(patch)
	g.Expect(err).NotTo(HaveOccurred())
	labtest.MustRun(t, "patch", "-d", tree.Dir, "-p1", "--forward", "--fuzz=0", "--no-backup-if-mismatch",
		"--reject-file=-", "-i", patchPath)
}
