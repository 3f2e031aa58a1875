package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestNoCommandWritesDirectlyToStdout(t *testing.T) {
	g, directWrite := NewWithT(t), regexp.MustCompile(`fmt\.Print|os\.Stdout`)
	files, err := filepath.Glob("*.go")
	g.Expect(files, err).NotTo(BeEmpty())

	for _, file := range files {
		text, err := os.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		if match := directWrite.Find(text); match != nil && file != "main.go" && !strings.HasSuffix(file, "_test.go") {
			t.Errorf("%s uses %s: use cmd.Print or cmd.OutOrStdout, whose errors set the exit status", file, match)
		}
	}
}
