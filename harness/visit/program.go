package visit

import (
	"bytes"
	"cmp"
	"context"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/guest"
	"github.com/abilab-dev/abilab/harness/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
)

const (
	programDir      = "/abilab"
	maxProgramBytes = 96 << 20 // a guest's files live in its memory
)

// Program is a C file, a binary or script on the host, or else a command of busybox's.
type Program struct {
	Args []string
	// File is the absolute path of the first, if that is the host's.
	File string
	// ABI is set for a binary, and Libc for one that names a loader.
	ABI  target.ABI
	Libc target.Libc

	runpath []string
}

// Recognise takes a word with a slash, or one that ends in .c, for a file of the host's.
func Recognise(args []string) (p Program, err error) {
	if p.Args = args; !strings.Contains(args[0], "/") && path.Ext(args[0]) != ".c" {
		return p, nil
	}
	if p.File, err = filepath.Abs(args[0]); err != nil {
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
	file, err := os.Open(p.File)
	if err != nil {
		return p, err
	}
	defer file.Close()
	if start, _ := io.ReadAll(io.LimitReader(file, 2)); string(start) == "#!" {
		return p, nil
	}
	if p.ABI, err = target.ABIOfFile(p.File); err != nil {
		return p, err
	}
	err = p.readDynamic(file)
	return p, err
}

func (p *Program) readDynamic(from io.ReaderAt) error {
	file, err := elf.NewFile(from)
	if err != nil {
		return err
	}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			loader, _ := io.ReadAll(segment.Open())
			if p.Libc = target.Glibc; bytes.Contains(loader, []byte("musl")) {
				p.Libc = target.Musl
			}
		}
	}
	for _, tag := range []elf.DynTag{elf.DT_RUNPATH, elf.DT_RPATH} {
		lists, _ := file.DynString(tag) // a static program has none
		for _, list := range lists {
			origin := filepath.Dir(p.File)
			p.runpath = append(p.runpath, filepath.SplitList(strings.NewReplacer("$ORIGIN", origin, "${ORIGIN}", origin).Replace(list))...)
		}
	}
	return nil
}

// Pick chooses the one target to visit: the program's or the host's arch, its own ABI, and glibc.
func (p Program) Pick(targets []target.Target, selection target.Selection) (target.Target, error) {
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
		return !t.ABI.Takes(cmp.Or(p.ABI, t.ABI)) || t.Offers(target.DebianLibc) && t.Libc != cmp.Or(p.Libc, t.Libc)
	})
	if len(fitting) == 0 {
		return target.Target{}, fmt.Errorf("%s is a program for %s, which %s cannot run: leave out --arch, --abi and --libc, or give a command of the guest's by its bare name",
			p.Args[0], strings.TrimSpace(fmt.Sprint(p.ABI, " ", p.Libc)), targets[0])
	}
	host, _ := target.Host()
	rank := func(t target.Target) string { return fmt.Sprint(t.Compat(), t.Arch != host, t.Libc != target.Glibc) }
	return slices.MinFunc(fitting, func(a, b target.Target) int { return strings.Compare(rank(a), rank(b)) }), nil
}

// install puts the program in the guest and returns its command line there.
func (v Visit) install(ctx context.Context, vm *guest.VM, file string, libc sysroot.Libc) ([]string, error) {
	p := v.Program
	if file == "" {
		return slices.Concat([]string{path.Join("/usr/bin", p.Args[0])}, p.Args[1:]), nil
	}
	// A shared program runs in place, and sees its neighbours.
	inPlace := file == p.File && v.shared(file) && v.shared(filepath.Dir(file))
	inGuest := path.Join(programDir, path.Base(file))
	var err error
	if inPlace {
		inGuest = filepath.Join(realPath(filepath.Dir(file)), filepath.Base(file))
	} else if info, statErr := os.Stat(file); statErr == nil && info.Size() > maxProgramBytes {
		err = fmt.Errorf("%s is over %d MiB, too large to copy into a guest: --share its folder", file, maxProgramBytes>>20)
	} else {
		err = vm.Install(ctx, inGuest, file)
	}
	if isScript := p.ABI == "" && file == p.File; err == nil && !isScript {
		err = vm.InstallNeeded(ctx, file, libc, v.libraryDirs())
	}
	return slices.Concat([]string{inGuest}, p.Args[1:]), err
}

// libraryDirs are where the host may have a foreign program's libraries. The libc's own come before them all.
func (v Visit) libraryDirs() []string {
	dirs := slices.Clone(v.Program.runpath)
	for _, entry := range v.Env {
		if list, ok := strings.CutPrefix(entry, "LD_LIBRARY_PATH="); ok {
			dirs = append(dirs, filepath.SplitList(list)...)
		}
	}
	info := v.Target.ABI.Info()
	dirs = append(dirs, filepath.Dir(v.Program.File))
	if v.Target.Libc == target.Glibc {
		dirs = append(dirs, info.GlibcDir, path.Join("/usr", info.Configure, "lib"), "/usr/lib64", "/usr/lib", "/usr/lib32")
	}
	return dirs
}
