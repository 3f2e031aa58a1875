package sysroot

import (
	"cmp"
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/version"
)

var (
	// musl stores its version in an array, so any byte may come before it. The pattern requires major version 1, to
	// exclude the vDSO's LINUX_2.6.39. A later major version would be unknown, which counts as the newest.
	muslVersion   = regexp.MustCompile(`(1\.\d+\.\d+)(?:[-+~_a-z][\w.+~-]*)?\r?\x00`)
	glibcCompiler = regexp.MustCompile(`Compiled by ([^\n]+)\.\n`)
)

// versionOfMusl prefers the source's VERSION file. In a git checkout the library contains the output of git describe,
// which is empty in a shallow clone. An unknown version counts as the newest.
func versionOfMusl(library, source string) string {
	var text []byte
	if source != "" {
		text, _ = os.ReadFile(filepath.Join(source, "VERSION"))
	}
	if match := muslVersion.FindStringSubmatch(strings.TrimSpace(string(text)) + "\x00"); match != nil {
		return match[1]
	}

	// Search only .rodata, because other sections contain compiler versions.
	if text = section(library, ".rodata"); text == nil {
		text, _ = os.ReadFile(library)
	}
	if match := muslVersion.FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return version.Unknown
}

// section returns the content of an ELF section, or nil if there is none.
func section(path, name string) []byte {
	file, err := elf.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()

	if file.Section(name) == nil {
		return nil
	}

	data, _ := file.Section(name).Data()
	return data
}

// CompilerOf returns the tools that an ELF file's .comment names, or "" if it has no such section.
func CompilerOf(path string) string {
	tools := strutil.Split(string(section(path, ".comment")), "\x00")
	return strings.Join(strutil.SortedSet(tools), "; ")
}

// BuiltWith returns the compiler and the user's flags, as far as they are known.
func (l Libc) BuiltWith() string {
	compiler := CompilerOf(l.LibraryFile)
	if compiler == "" {
		compiler = CompilerOf(filepath.Join(filepath.Dir(l.LibraryFile), "crt1.o"))
	}

	if compiler == "" {
		if match := glibcCompiler.FindSubmatch(section(l.LibraryFile, ".rodata")); match != nil {
			compiler = string(match[1])
		}
	}

	if len(l.Flags) == 0 {
		return compiler
	}
	return cmp.Or(compiler, "unknown") + ", " + strings.Join(l.Flags, ", ")
}
