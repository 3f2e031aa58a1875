package cc

import (
	"fmt"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
)

const (
	maxResponseFileBytes = 16 << 20
	maxResponseFileDepth = 8
)

// expandResponseFiles replaces each @FILE with the words in that file. Like gcc, it leaves the argument as it is if
// there is no such regular file.
func expandResponseFiles(args []string, depth int) (expanded []string, err error) {
	for _, arg := range args {
		file, isResponseFile := strings.CutPrefix(arg, "@")
		if !isResponseFile || !hostpath.IsRegular(file) {
			expanded = append(expanded, arg)
			continue
		}

		if depth == maxResponseFileDepth {
			return nil, fmt.Errorf("%s: response files may be nested %d deep at most", arg, maxResponseFileDepth)
		}

		words, err := readResponseFile(file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", arg, err)
		}

		if words, err = expandResponseFiles(words, depth+1); err != nil {
			return nil, err
		}
		expanded = append(expanded, words...)
	}
	return expanded, nil
}

func readResponseFile(file string) ([]string, error) {
	text, err := textfile.FirstBytes(file, maxResponseFileBytes+1)
	if err != nil {
		return nil, err
	} else if len(text) > maxResponseFileBytes {
		return nil, fmt.Errorf("a response file may have %d MiB at most", maxResponseFileBytes>>20)
	}
	return shellword.Split(string(text))
}
