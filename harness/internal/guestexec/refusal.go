package guestexec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/abilab-dev/abilab/harness/target"
)

// shebang returns the rest of a script's first line, as much as the kernel reads of it.
func shebang(file string) (line string, isScript bool) {
	const binprmBufSize = 256
	start := firstBytes(file, binprmBufSize)
	start, _, _ = bytes.Cut(start, []byte("\n"))
	return strings.CutPrefix(string(start), "#!")
}

func firstBytes(file string, count int64) []byte {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	opened, err := os.Open(file)
	if err != nil {
		return nil
	}
	defer opened.Close()

	start, _ := io.ReadAll(io.LimitReader(opened, count))
	return start
}

// crlfError explains the failure of a script with CRLF line ends. It is nil for any other file.
func crlfError(file string) error {
	if line, isScript := shebang(file); isScript && strings.HasSuffix(line, "\r") {
		return fmt.Errorf("%s has CRLF line ends, and the kernel takes the CR as part of %q: convert it with dos2unix",
			file, "#!"+line)
	}
	return nil
}

// missingInterpreter says why execve gave ENOENT for a file that is there. It is nil if it cannot tell.
func (c Command) missingInterpreter(file string, depth int) error {
	const maxDepth = 5 // the kernel's limit on interpreters that are scripts

	line, isScript := shebang(file)
	words := strings.Fields(line)
	if !isScript || len(words) == 0 {
		return missingLoader(file, c.Target)
	}

	interpreter := words[0]
	if _, err := os.Stat(interpreter); err == nil && c.shared(interpreter) && depth < maxDepth {
		return c.missingInterpreter(interpreter, depth+1)
	}
	if strings.TrimSpace(line) == interpreter && strings.HasSuffix(line, interpreter+"\r") {
		return crlfError(file)
	}
	return errors.Join(fmt.Errorf("%s needs the interpreter %s, which is not in the guest: "+
		"use busybox's /bin/sh, or --share one", file, interpreter), crlfError(file))
}

func missingLoader(file string, t target.Target) error {
	p := Program{File: file}
	if p.readDynamic() != nil || p.loader == "" {
		return nil
	}
	return fmt.Errorf("%s needs the loader %s, which a guest of %s does not have", file, p.loader, t)
}
