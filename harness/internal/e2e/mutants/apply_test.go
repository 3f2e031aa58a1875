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

	var files []string
	for _, match := range patchedFile.FindAllSubmatch(text, -1) {
		files = append(files, string(match[1]))
	}
	restoreAtEnd(t, tree, files...)

	patchPath, err := filepath.Abs(patch)
	g.Expect(err).NotTo(HaveOccurred())
	labtest.MustRun(t, "patch", "-d", tree.Dir, "-p1", "--forward", "--fuzz=0", "--no-backup-if-mismatch",
		"--reject-file=-", "-i", patchPath)
}

// restoreAtEnd restores the given files when the test ends, so that the test can edit them. If the test is killed
// before that, the next test unpacks the tree again.
func restoreAtEnd(t *testing.T, tree labtest.Tree, files ...string) {
	t.Helper()
	g := NewWithT(t)
	originals := map[string]string{}
	for _, name := range files {
		originals[name] = readSource(t, tree, name)
	}

	// While this marker file is missing, labtest's Unpack treats the tree as modified.
	g.Expect(os.Remove(tree.PristineMarker())).To(Succeed())
	t.Cleanup(func() {
		for name, content := range originals {
			writeSource(t, tree, name, content)
		}
		g.Expect(os.WriteFile(tree.PristineMarker(), []byte(tree.Hash), 0o644)).To(Succeed())
	})
}

func readSource(t *testing.T, tree labtest.Tree, name string) string {
	t.Helper()
	content, err := fs.ReadFile(os.DirFS(tree.Dir), name)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return string(content)
}

func writeSource(t *testing.T, tree labtest.Tree, name, content string) {
	t.Helper()
	NewWithT(t).Expect(os.WriteFile(filepath.Join(tree.Dir, name), []byte(content), 0o644)).To(Succeed())
}
