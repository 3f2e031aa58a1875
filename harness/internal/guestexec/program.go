package guestexec

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/target"
)

var originVariable = regexp.MustCompile(`\$(ORIGIN\b|\{ORIGIN\})`)

// Program is a C file, binary or script on the host, or a command of busybox or of a package.
type Program struct {
	Args []string
	// File is the absolute host path of Args[0]. It is empty for a busybox command.
	File string
	// ABI is set for an ELF binary. Libc is set if the binary has a PT_INTERP.
	ABI  target.ABI
	Libc target.Libc

	moreSources, cflags []string

	loader string   // PT_INTERP
	needed []string // DT_NEEDED
	// runpath is the binary's DT_RUNPATH or DT_RPATH. abilab also searches these folders, after all others, for the
	// dependencies of the binary's libraries.
	runpath    []string
	usesOrigin bool
}

// ParseProgram treats args[0] as a host file if it contains a slash or is named like source code, and otherwise as a
// command of the guest.
func ParseProgram(args []string, cflags ...string) (p Program, err error) {
	if p.cflags = cflags; len(cflags) > 0 && !isSource(args[0]) {
		return p, fmt.Errorf("--cflags is for compiling, and %s is not a C file", args[0])
	}
	if p.Args = args; !strings.Contains(args[0], "/") && !isSource(args[0]) {
		return p, nil
	}

	if p.File, err = hostpath.Abs(args[0]); err != nil {
		return p, err
	}

	if info, err := os.Stat(p.File); err != nil {
		return p, fmt.Errorf("%w; to run a busybox command, give its name without a slash", err)
	} else if !info.Mode().IsRegular() {
		return p, fmt.Errorf("%s is not a file", args[0])
	}

	if isSource(p.File) {
		err = p.extractExtraSources()
		return p, err
	}
	if _, isScript := shebang(p.File); isScript {
		return p, nil
	}
	if bytes.Equal(firstBytes(p.File, 5), []byte("\uFEFF#!")) {
		return p, fmt.Errorf("%s has a byte-order mark before its #!, so the kernel cannot run it", args[0])
	}

	if p.ABI, err = target.ABIOfFile(p.File); err != nil {
		return p, err
	}

	err = p.readDynamic()
	return p, err
}

func (p *Program) readDynamic() error {
	osFile, err := os.Open(p.File)
	if err != nil {
		return err
	}
	defer osFile.Close()

	info, err := osFile.Stat()
	if err != nil {
		return err
	}

	file, err := elffile.Read(osFile, info.Size())
	if err != nil {
		return fmt.Errorf("%s %w", p.File, err)
	}

	if p.loader = file.Interpreter; strings.Contains(p.loader, "musl") {
		p.Libc = target.Musl
	} else if p.loader != "" {
		p.Libc = target.Glibc
	}

	p.needed = file.Needed
	runpath := cmp.Or(file.RunPath, file.RPath)
	p.usesOrigin = slices.ContainsFunc(append(file.Needed, runpath), originVariable.MatchString)
	p.runpath = filepath.SplitList(originVariable.ReplaceAllLiteralString(runpath, filepath.Dir(realPath(p.File))))
	return nil
}

// RunsOn reports whether a target has the program's ABI and libc.
func (p Program) RunsOn(t target.Target) bool {
	return t.ABI.Accepts(cmp.Or(p.ABI, t.ABI)) && (!t.Offers(target.DebianLibc) || t.Libc == cmp.Or(p.Libc, t.Libc))
}

// ChooseTarget returns the one target to run the program on. The target must match the program's ABI and libc. Among
// the matches, ChooseTarget prefers a native ABI, then the host's architecture, then glibc.
func (p Program) ChooseTarget(targets []target.Target, selection target.Selection) (target.Target, error) {
	for _, list := range []string{selection.Release, selection.Arch, selection.ABI} {
		if strings.Contains(list, ",") || list != "" && target.IsAll(list) {
			return target.Target{}, fmt.Errorf("this command takes one target, but %q names several", list)
		}
	}

	for _, t := range targets {
		if selection.Libc != "" && t.Libc != targets[0].Libc {
			return t, fmt.Errorf("this command takes one target, but %q names several", selection.Libc)
		}
		if t.System.Name != targets[0].System.Name {
			return t, fmt.Errorf("this command takes one target, but --system names %s and %s",
				targets[0].ReleaseOrSystem(), t.ReleaseOrSystem())
		} else if !t.Offers(target.InGuest) {
			return t, fmt.Errorf("the system %s runs through a command, so it has no guest to start",
				t.ReleaseOrSystem())
		}
	}

	candidates := slices.DeleteFunc(slices.Clone(targets), func(t target.Target) bool { return !p.RunsOn(t) })
	if len(candidates) == 0 {
		return target.Target{}, fmt.Errorf("%s is a program for %s, which %s cannot run: "+
			"leave out --arch, --abi and --libc, or name a busybox command without a slash",
			p.Args[0], strings.TrimSpace(fmt.Sprint(p.ABI, " ", p.Libc)), targets[0])
	}

	host, _ := target.Host()
	// "false" sorts before "true", so the best target has the smallest rank.
	rank := func(t target.Target) string {
		return fmt.Sprint(t.Compat(), t.Arch != host, t.Libc != target.Glibc)
	}
	return slices.MinFunc(candidates, func(a, b target.Target) int { return strings.Compare(rank(a), rank(b)) }), nil
}
