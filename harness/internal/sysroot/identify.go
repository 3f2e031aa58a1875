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
	// muslVersion finds the version string in musl's libc.so. Any byte may come before that string, because musl stores
	// it in a char array. The pattern requires major version 1, so that it does not match the vDSO symbol version
	// LINUX_2.6.39. The version of a future musl 2 would be version.Unknown, which counts as the newest version.
	muslVersion   = regexp.MustCompile(`(1\.\d+\.\d+)(?:[-+~_a-z][\w.+~-]*)?\r?\x00`)
	glibcCompiler = regexp.MustCompile(`Compiled by ([^\n]+)\.\n`)
)

// versionOfMusl reads musl's version from the VERSION file in source, or else from the library. The file is more
// reliable: a library built in a git checkout contains the output of git describe, which is empty in a shallow clone.
// If neither has a version, the result is version.Unknown, which counts as the newest.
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
