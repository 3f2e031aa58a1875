package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestNoCommandPrintsPastTheCheckedOutput(t *testing.T) {
	g, unchecked := NewWithT(t), regexp.MustCompile(`fmt\.Print|os\.Stdout`)
	files, err := filepath.Glob("*.go")
	g.Expect(files, err).NotTo(BeEmpty())

	for _, file := range files {
		text, err := os.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		if found := unchecked.Find(text); found != nil && file != "main.go" && !strings.HasSuffix(file, "_test.go") {
			t.Errorf("%s uses %s: use cmd.Print or cmd.OutOrStdout, whose errors set the exit status", file, found)
		}
	}
}
