package elffile

import (
	"bytes"
	"io"
)

// Language is the source language of a file. Only Go and Rust are recognised, because their compilers do not take gcc's
// TLS options. For any other language it is empty.
type Language string

// The languages.
const (
	Go   Language = "Go"
	Rust Language = "Rust"
)

// ReadLanguage identifies a file's language from data that the language's toolchain adds and that strip does not
// remove.
func ReadLanguage(input io.ReaderAt, size int64) (Language, error) {
	r, err := open(input, size)
	if err != nil {
		return "", err
	}

	sections := r.sections()
	has := func(name string) bool { return findSection(sections, name).size > 0 }
	contains := func(name, text string) bool {
		return bytes.Contains(r.content(findSection(sections, name)), []byte(text))
	}

	switch {
	case has(".go.buildinfo"), has(".note.go.buildid"):
		return Go, nil
	// Panic messages name the standard library's source files, which are under /rustc/COMMIT.
	case contains(".comment", "rustc version"), contains(".rodata", "/rustc/"):
		return Rust, nil
	default:
		return "", nil
	}
}
