// Package textfile reads the small text files that people write by hand.
package textfile

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxBytes = 1 << 20

// ReadFile returns a file's text, decoded as its byte-order mark says. It refuses more than 1 MiB.
func ReadFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err == nil && len(text) > maxBytes {
		err = fmt.Errorf("%s: the file may be %d MiB at most", path, maxBytes>>20)
	}
	return string(text), err
}
