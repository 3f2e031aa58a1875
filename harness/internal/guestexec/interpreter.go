package guestexec

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/target"
)

// shebang returns the text after "#!" on a script's first line, truncated to the length that the kernel reads.
func shebang(file string) (line string, isScript bool) {
	const binprmBufSize = 256
	firstLine, _, _ := bytes.Cut(firstBytes(file, binprmBufSize), []byte("\n"))
	return strings.CutPrefix(string(firstLine), "#!")
}

func firstBytes(file string, count int64) []byte {
	if !hostpath.IsRegular(file) {
		return nil
	}

	content, _ := textfile.FirstBytes(file, count) // an unreadable file has no first bytes
	return content
}

// crlfError returns an explanation if file is a script with CRLF line endings, and nil otherwise.
func crlfError(file string) error {
	if line, isScript := shebang(file); isScript && strings.HasSuffix(line, "\r") {
		return fmt.Errorf("%s has CRLF line ends, and the kernel takes the CR as part of %q: convert it with dos2unix",
			file, "#!"+line)
	}
	return nil
}

// missingInterpreter explains why execve returned ENOENT for a file that exists. It returns nil if the cause is
// unknown.
func (c Command) missingInterpreter(file string, depth int) error {
	const maxDepth = 5 // the kernel's limit on interpreters that are scripts

	line, isScript := shebang(file)
	words := strings.Fields(line)
	if !isScript || len(words) == 0 {
		return missingLoader(file, c.Target)
	}

	interpreter := words[0]
	if _, err := os.Stat(interpreter); err == nil && c.resolvesIntoShare(interpreter) && depth < maxDepth {
		return c.missingInterpreter(interpreter, depth+1)
	}
	if strings.TrimSpace(line) == interpreter && strings.HasSuffix(line, interpreter+"\r") {
		return crlfError(file)
	}
	return errors.Join(fmt.Errorf("%s needs the interpreter %s, which is not in the guest: "+
		"use busybox's /bin/sh, or --share its folder", file, interpreter), crlfError(file))
}

func missingLoader(file string, t target.Target) error {
	p := Program{File: file}
	if p.readDynamic() == nil && p.loader != "" {
		return fmt.Errorf("%s needs the loader %s, which the guest for %s does not have", file, p.loader, t)
	}
	return nil
}
