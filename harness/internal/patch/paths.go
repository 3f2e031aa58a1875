package patch

import (
	"bytes"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/csource"
	"github.com/abilab-dev/abilab/harness/internal/kbuild"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

var (
	documentation = regexp.MustCompile(`^(Documentation|manual|LICENSES|advisories|ChangeLog\.old)/|` +
		`\.(rst|md|txt|texi|texinfo|html)$|(^|/)(NEWS|WHATSNEW|MAINTAINERS|CREDITS|README|INSTALL|COPYING|COPYRIGHT|` +
		`LICENSES|TODO|ChangeLog|CONTRIBUTED-BY|SHARED-FILES|\.mailmap|\.gitignore|\.gitattributes|\.clang-format)` +
		`([.-][^/]*)?$`)
	// kbuildTextInput matches the text files that kbuild reads.
	kbuildTextInput = regexp.MustCompile(`^arch/.*\.txt$|^scripts/head-object-list\.txt$`)
	sourceFile      = regexp.MustCompile(`\.(c|h|S|s|cc|cpp|inc|h\.in)$`)
	// otherSource matches the files in other languages that become part of a kernel or libc.
	otherSource = regexp.MustCompile(`\.(rs|lds(\.[Sh])?|tbl|sym|txt)$`)
	// notAComment matches lines such as "#!/bin/sh" and "#include <x.h>", which are not comments even in a file whose
	// comments begin with #.
	notAComment = regexp.MustCompile(`^#!|^# CONFIG_\w+ is not set$|^#\s*(include\s*[<"]|(else|endif)\s*($|/\*))|` +
		`^#(define|undef|(el)?if(n?def)?)\b|^#\s+(define|undef|(el)?if(n?def)?)\s+[!(]*([A-Z_]{2}|\w+\(|defined)`)
	linkScript = regexp.MustCompile(`\.lds\.[Sh]$`)
	// asmOffsetsFile matches the files that kbuild compiles only to generate constants for assembly.
	asmOffsetsFile = regexp.MustCompile(`(-offsets(_\d+)?|^kernel/bounds)\.c$`)
	hasCComments   = regexp.MustCompile(`\.(lds(\.[Sh])?|ld|dtsi?|rs)$`)
	testFile       = regexp.MustCompile(`^(tools/testing|support|benchtests)/|(^|/)(tst|test|bug)-[^/]*$|` +
		`[_-](test|kunit)\.c$`)
)

func isDocumentation(file string) bool {
	return documentation.MatchString(file) && !kbuildTextInput.MatchString(file)
}

// isSource reports whether a file is C or assembly.
func isSource(file string) bool { return sourceFile.MatchString(file) && !linkScript.MatchString(file) }

func isHeader(file string) bool {
	return strings.HasSuffix(file, ".h") || strings.HasSuffix(file, ".h.in")
}

func languageOf(file string) csource.Language {
	switch folders := strings.Split(file, "/"); {
	case !strings.EqualFold(path.Ext(file), ".s"):
		return csource.C
	case slices.Contains(folders, "arm"):
		return csource.AssemblyARM
	case slices.ContainsFunc(folders, func(name string) bool { return slices.Contains(x86Folders, name) }):
		return csource.AssemblyX86
	}
	return csource.Assembly
}

var (
	x86Folders = []string{"x86", "x86_64", "x32", "i386"}
	// archFolders are the folder names that Linux, glibc and musl use for each ABI. The first name is the one that musl
	// uses.
	archFolders = map[target.ABI][]string{
		target.AMD64: {"x86_64", "x86"},
		target.I386:  {"i386", "x86"},
		target.X32:   {"x32", "x86_64", "x86"},
		target.ARMv7: {"arm"},
		target.ARMv5: {"arm"},
		target.ARM64: {"aarch64", "arm64"},
	}
	archFolder = regexp.MustCompile(`^(aarch64|alpha|arc|arm|arm64|csky|hexagon|hppa|hurd|i386|ia64|loongarch(64)?|` +
		`m68k|mach|microblaze|mips(64|n32)?|nios2|openrisc|or1k|parisc|powerpc(64)?|riscv(32|64)?|s390x?|sh|sparc|` +
		`um|x32|x86|x86_64|xtensa)$`)
)

// otherArch returns the name of the architecture that a file belongs to. It returns "" if the file belongs to this
// target's architecture, or is shared by all architectures.
func (a *analyzer) otherArch(file string) string {
	folders := strings.Split(path.Dir(file), "/")
	if a.isKernel() && folders[0] != "arch" {
		return ""
	}
	targetFolders := archFolders[a.abi()]
	if a.Target.Libc == target.Musl && !a.isKernel() {
		targetFolders = targetFolders[:min(1, len(targetFolders))]
	}

	for _, folder := range folders {
		if archFolder.MatchString(folder) && !slices.Contains(targetFolders, folder) {
			return folder
		}
	}
	return ""
}

func (a *analyzer) whyNotBuilt(file string) string {
	if arch := a.otherArch(file); arch != "" {
		return "the file is only for " + arch
	}
	if tree := a.kbuildTree(); tree != nil {
		if reason := tree.WhyNotBuilt(a.Config, file); reason != "" {
			return reason
		}
	}

	switch replacement := a.fileBuiltInstead(file); {
	case testFile.MatchString(file):
		return "it is a test, which abilab does not build"
	case replacement != "":
		return replacement + " is built in its place"
	case isHeader(file):
		return "no file that was built includes it"
	}
	return "this build does not compile it"
}

// kbuildTree returns the kernel's parsed Kconfig files and Makefiles. It returns nil for a libc, or if those files
// cannot be read. The reasons for the state not-built are then less precise.
func (a *analyzer) kbuildTree() *kbuild.Tree {
	if a.kbuild == nil && a.isKernel() {
		if _, err := os.Stat(filepath.Join(a.Source, "Kconfig")); err == nil {
			a.kbuild, _ = kbuild.Open(a.Source, a.Target.Arch)
		}
	}
	return a.kbuild
}

// fileBuiltInstead returns the file of the same name that the build chose instead, such as an architecture's memcpy.S.
// It returns "" if there is none.
func (a *analyzer) fileBuiltInstead(file string) string {
	stem := func(name string) string { return strings.TrimSuffix(path.Base(name), path.Ext(name)) }

	found := ""
	for input := range a.Inputs {
		if stem(input) != stem(file) || isHeader(input) != isHeader(file) || !isSource(input) {
			continue
		}

		overrides := strings.HasPrefix(input, "sysdeps/") || strings.HasPrefix(input, "arch/") && isHeader(file) ||
			path.Dir(path.Dir(input)) == path.Dir(file)
		if a.isKernel() {
			overrides = strings.HasPrefix(file, "include/asm-generic/") && strings.HasPrefix(input, "arch/")
		}
		if overrides && (found == "" || input > found) {
			found = input
		}
	}
	return found
}

// stateOfFileWithoutCode returns the state of a change to a file that is not C or assembly, has no changed code, or was
// deleted.
func (a *analyzer) stateOfFileWithoutCode(file, reason string) result {
	if arch := a.otherArch(file); arch != "" {
		return notBuilt("the file is only for "+arch).forSymbol("", isSource(file) || otherSource.MatchString(file))
	}
	if needed := a.Config.Lacks("CONFIG_RUST"); len(needed) > 0 && path.Ext(file) == ".rs" {
		return notBuilt(a.whyNotSet(needed)).forSymbol("", markUntested)
	}
	return unknown(reason)
}

// nonSourceLines returns the changed lines of a file that is not C or assembly, such as a Makefile, a Kconfig file, a
// script or a linker script.
func (a *analyzer) nonSourceLines(c Change) []report.ChangedLine {
	r := a.stateOfFileWithoutCode(c.Path, "the file is not C or assembly, so it has no machine code")
	if len(c.Hunks) == 0 && c.Path == c.OldPath || bytes.IndexByte(c.New, 0) >= 0 {
		return []report.ChangedLine{a.changedLine(r, c.Path, 0)}
	}

	oldLines, newLines := meaningfulLines(c.Path, c.Old), meaningfulLines(c.Path, c.New)
	var lines []report.ChangedLine
	for _, b := range changeBlocks(c.Hunks) {
		count := len(lines)
		for line := b.added.first; line < b.added.end; line++ {
			if newLines[line] {
				lines = append(lines, a.changedLine(r, c.Path, line))
			}
		}
		for line := b.deleted.first; line < b.deleted.end && len(lines) == count; line++ {
			if oldLines[line] {
				lines = append(lines, a.changedLine(r, c.Path, max(1, b.added.first-1)))
			}
		}
	}
	return slices.CompactFunc(lines, func(a, b report.ChangedLine) bool { return a.Line == b.Line })
}

// meaningfulLines returns the numbers of the lines that are not blank, comments or Kconfig's help text.
func meaningfulLines(file string, content []byte) map[int]bool {
	lines := map[int]bool{}
	if hasCComments.MatchString(file) {
		for _, token := range csource.Scan(string(content), csource.C).Tokens {
			lines[token.Line] = true
		}
		return lines
	}

	helpIndent := -1
	for i, line := range strings.Split(strings.ReplaceAll(string(content), "\t", "        "), "\n") {
		text := strings.TrimSpace(line)
		indent := strings.Index(line, text)
		if text == "" || helpIndent >= 0 && indent > helpIndent {
			continue
		}

		helpIndent = -1
		if text == "help" && strings.HasPrefix(path.Base(file), "Kconfig") {
			helpIndent = indent
		}
		lines[i+1] = helpIndent < 0 && (text[0] != '#' || notAComment.MatchString(text))
	}
	return lines
}
