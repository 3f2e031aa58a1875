// Package mutants_test measures which bugs the suites detect. A mutant is a kernel or libc with one small bug added.
// The tests that build mutants need the build tag mutants. See docs/mutants.md.
package mutants_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
)

const committedPatches = "../../../../suites/mutants"

// origin says whether a mutant's bug was invented or is a real upstream bug. A real bug is "held out" if it was hidden
// from the authors of the generated checks while they wrote those checks.
type origin string

const (
	invented    origin = "invented"
	realBug     origin = "real"
	realHeldOut origin = "real, held out"
)

// mutant is a patch. Its name begins with the suite that should detect the bug.
type mutant struct {
	group      string // its folder, named after the source tree and the architecture, such as musl-arm64
	name, path string
	origin     origin
}

func (m mutant) project() string { return firstWord(m.group) }
func (m mutant) suite() string   { return firstWord(m.name) }

func firstWord(name string) string {
	word, _, _ := strings.Cut(name, "-")
	return word
}

func readMutants(t *testing.T, dir, group string) (mutants []mutant) {
	t.Helper()
	g := NewWithT(t)
	for _, name := range hostpath.Glob(dir, group+"/*.patch") {
		path := filepath.Join(dir, name)
		text, err := os.ReadFile(path)
		g.Expect(err).NotTo(HaveOccurred())

		m := mutant{group: filepath.Base(filepath.Dir(path)), path: path}
		m.name = strings.TrimSuffix(filepath.Base(path), ".patch")
		m.origin, err = originOf(string(text))
		g.Expect(err).NotTo(HaveOccurred(), path)
		g.Expect(m.suite()).To(BeElementOf("tls", "errno", "compat"), path)
		mutants = append(mutants, m)
	}
	return mutants
}

// originOf finds a mutant's origin from the "Upstream:" and "Held-out:" lines before the diff.
func originOf(patch string) (origin, error) {
	header, _, _ := strings.Cut("\n"+patch, "\n--- ")
	hasLine := func(text string) bool { return strings.Contains(header+"\n", "\n"+text) }

	switch upstream := hasLine("Upstream: "); {
	case !upstream && !hasLine("Held-out:"):
		return invented, nil
	case upstream && hasLine("Held-out: no\n"):
		return realBug, nil
	case upstream && hasLine("Held-out: yes\n"):
		return realHeldOut, nil
	}
	return "", errors.New("a real bug needs an Upstream: line, and Held-out: yes or no")
}

func TestCommittedPatchesHaveValidHeaders(t *testing.T) {
	NewWithT(t).Expect(readMutants(t, committedPatches, "*")).NotTo(BeEmpty())
}

func TestOriginComesFromTheHeader(t *testing.T) {
	g := NewWithT(t)
	const diff = "\n--- a/f.c\n+++ b/f.c\nUpstream: not in the header\n"
	g.Expect(originOf("A bug.\n" + diff)).To(Equal(invented))
	g.Expect(originOf("A bug.\n\nUpstream: bug 1\nHeld-out: no\n" + diff)).To(Equal(realBug))
	g.Expect(originOf("Upstream: bug 1\nHeld-out: yes" + diff)).To(Equal(realHeldOut))

	for _, header := range []string{"Upstream: bug 1\n", "Held-out: yes\n", "Upstream: bug 1\nHeld-out: not yet\n"} {
		g.Expect(originOf(header + diff)).Error().To(HaveOccurred())
	}
}

func FuzzOriginOf(f *testing.F) {
	f.Add("A bug.\n\nUpstream: bug 1\nHeld-out: no\n\n--- a/f.c\n")
	f.Fuzz(func(t *testing.T, patch string) {
		if found, err := originOf(patch); err == nil && found != invented {
			NewWithT(t).Expect(patch).To(ContainSubstring("Upstream: "))
		}
	})
}
