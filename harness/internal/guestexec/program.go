package guestexec

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/target"
)

var origin = regexp.MustCompile(`\$(ORIGIN\b|\{ORIGIN\})`)

// Program is a C file, a binary or script on the host, or else a command of busybox's.
type Program struct {
	Args []string
	// File is the absolute path of the first, if that is the host's.
	File string
	// ABI is set for a binary, and Libc for one that names a loader.
	ABI  target.ABI
	Libc target.Libc

	loader string
	// runpath is also the last resort for the needs of its libraries.
	runpath    []string
	usesOrigin bool
}

// ParseProgram takes a word with a slash, or one that ends in .c, for a file of the host's.
func ParseProgram(args []string) (p Program, err error) {
	if p.Args = args; !strings.Contains(args[0], "/") && path.Ext(args[0]) != ".c" {
		return p, nil
	}
	if p.File, err = hostpath.Abs(args[0]); err != nil {
		return p, err
	}
	if info, err := os.Stat(p.File); err != nil {
		return p, fmt.Errorf("%w; a command of the guest's goes by its bare name", err)
	} else if !info.Mode().IsRegular() {
		return p, fmt.Errorf("%s is not a file", args[0])
	}
	if path.Ext(p.File) == ".c" {
		return p, nil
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
	opened, err := os.Open(p.File)
	if err != nil {
		return err
	}
	defer opened.Close()
	info, err := opened.Stat()
	if err != nil {
		return err
	}
	file, err := elffile.Read(opened, info.Size())
	if err != nil {
		return fmt.Errorf("%s %w", p.File, err)
	}

	if p.loader = file.Interpreter; strings.Contains(p.loader, "musl") {
		p.Libc = target.Musl
	} else if p.loader != "" {
		p.Libc = target.Glibc
	}

	runpath := cmp.Or(file.RunPath, file.RPath)
	p.usesOrigin = slices.ContainsFunc(append(file.Needed, runpath), origin.MatchString)
	p.runpath = filepath.SplitList(origin.ReplaceAllLiteralString(runpath, filepath.Dir(realPath(p.File))))
	return nil
}

// ChooseTarget chooses the one target to visit: the program's or the host's arch, its own ABI, and glibc.
func (p Program) ChooseTarget(targets []target.Target, selection target.Selection) (target.Target, error) {
	for _, list := range []string{selection.Release, selection.Arch, selection.ABI} {
		if strings.Contains(list, ",") || list != "" && target.IsAll(list) {
			return target.Target{}, fmt.Errorf("a guest is of one target, and %q names several", list)
		}
	}
	for _, t := range targets {
		if selection.Libc != "" && t.Libc != targets[0].Libc {
			return t, fmt.Errorf("a guest is of one target, and %q names several", selection.Libc)
		}
		if t.System.Name != targets[0].System.Name {
			return t, fmt.Errorf("a guest is of one target, and --system names %s and %s", targets[0].Origin(), t.Origin())
		} else if !t.Offers(target.InGuest) {
			return t, fmt.Errorf("the system %s runs through a command, and has no guest to visit", t.Origin())
		}
	}
	fitting := slices.DeleteFunc(slices.Clone(targets), func(t target.Target) bool {
		return !t.ABI.Accepts(cmp.Or(p.ABI, t.ABI)) || t.Offers(target.DebianLibc) && t.Libc != cmp.Or(p.Libc, t.Libc)
	})
	if len(fitting) == 0 {
		return target.Target{}, fmt.Errorf("%s is a program for %s, which %s cannot run: leave out --arch, --abi and --libc, or give a command of the guest's by its bare name",
			p.Args[0], strings.TrimSpace(fmt.Sprint(p.ABI, " ", p.Libc)), targets[0])
	}
	host, _ := target.Host()
	rank := func(t target.Target) string { return fmt.Sprint(t.Compat(), t.Arch != host, t.Libc != target.Glibc) }
	return slices.MinFunc(fitting, func(a, b target.Target) int { return strings.Compare(rank(a), rank(b)) }), nil
}
