package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Folder is the output folder of a run.
type Folder string

const (
	resultsFile   = "results.json"
	junitFile     = "junit.xml"
	consoleFolder = "console"
	consoleSuffix = ".console.log"
)

// SameAs reports whether a path is the folder or its results.json.
func (f Folder) SameAs(path string) bool {
	pathInfo, _ := os.Stat(path)
	folder, _ := os.Stat(string(f))
	results, _ := os.Stat(string(f) + "/" + resultsFile)
	return os.SameFile(pathInfo, folder) || os.SameFile(pathInfo, results)
}

// Console is the path of a target's kernel log.
func (f Folder) Console(target string) string {
	return f.path(consoleFolder, strings.ReplaceAll(target, "/", "-")+consoleSuffix)
}

// WriteReport saves results.json and junit.xml, each atomically. A comparison becomes a test case in junit.xml.
func (f Folder) WriteReport(r Report) error {
	resultsJSON, err := r.Results.json()
	if err != nil {
		return err
	}

	junit, err := r.junit()
	if err != nil {
		return err
	}

	return errors.Join(f.replace(resultsFile, resultsJSON), f.replace(junitFile, junit))
}

// json returns the text of results.json.
func (r *Results) json() ([]byte, error) {
	text, err := json.MarshalIndent(r, "", "  ")
	return append(text, '\n'), err
}

func (f Folder) replace(name string, content []byte) error {
	tempPath := f.path(fmt.Sprintf(".%s.%d", name, os.Getpid()))
	defer os.Remove(tempPath)

	if err := os.WriteFile(tempPath, content, 0o644); err != nil {
		return err
	}
	return os.Rename(tempPath, f.path(name))
}

func (f Folder) path(names ...string) string {
	return filepath.Join(string(f), filepath.Join(names...))
}
