package system

import (
	"bytes"
	"debug/elf"
	"debug/pe"
	"io"
	"os"
	"path"
	"regexp"
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

var (
	// A dynamic glibc program contains glibc's symbol versions, and a static one the string GLIBC_TUNABLES.
	glibcMarker = regexp.MustCompile(`GLIBC_(2\.\d|TUNABLES)`)

	windowsMachines = map[target.ABI]uint16{
		target.AMD64: pe.IMAGE_FILE_MACHINE_AMD64, target.I386: pe.IMAGE_FILE_MACHINE_I386,
		target.ARM64: pe.IMAGE_FILE_MACHINE_ARM64, target.ARMv7: pe.IMAGE_FILE_MACHINE_ARMNT,
	}
	loaderDirs = []string{"/lib", "/lib64", "/usr/lib", "/usr/lib64"}
)

// CheckProgram verifies that a program built by the system's compiler matches the system file. guestFiles are the paths
// of the system's files in the guest.
func (s *Description) CheckProgram(file string, guestFiles []string) error {
	program, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := s.checkABI(file, program); err != nil {
		return err
	}

	// Look for glibc in the program, because a misconfigured gcc silently falls back to it.
	if glibcMarker.Match(program) && s.Compile.Macro != glibcMacro {
		return s.Errorf("compile.command", "the compiler links glibc, and the file says %s: if that is a glibc, "+
			"give %s as compile.macro", s.Libcs[0], glibcMacro)
	}
	if !s.InGuest() {
		return nil // the loader is tested later, by running the program through run.command
	}

	loader, err := loaderOf(program)
	switch {
	case loader == "":
		return err
	case slices.Contains(guestFiles, loader):
		return nil
	case !slices.Contains(loaderDirs, path.Dir(loader)):
		return s.Errorf("compile.link", "programs need %s, and a guest has libraries only in /lib and /lib64: "+
			"add it to run.files, or link with -static or -Wl,-dynamic-linker,/lib/%s", loader, path.Base(loader))
	case !slices.Contains(guestFiles, "/usr/lib/"+path.Base(loader)):
		return s.Errorf("run.libraries", "programs need %s, which is not installed in the guest: link with -static, "+
			"or give its folder as run.libraries", loader)
	default:
		return nil
	}
}

func (s *Description) checkABI(file string, program []byte) error {
	if !s.InGuest() && !bytes.HasPrefix(program, []byte(elf.ELFMAG)) {
		peFile, _ := pe.NewFile(bytes.NewReader(program))
		if peFile != nil && peFile.Machine != windowsMachines[s.ABI] {
			return s.Errorf("compile.command",
				"the compiler makes Windows programs for the machine %#x, and the file says %s", peFile.Machine, s.ABI)
		}
		return nil // run.command may run any executable format
	}
	switch abi, err := target.ABIOfFile(file); {
	case err != nil:
		return s.Errorf("compile.command", "the compiler does not make %s programs: %w", s.ABI, err)
	case !s.ABI.Accepts(abi):
		return s.Errorf("compile.command", "the compiler makes %s programs, and the file says %s", abi, s.ABI)
	default:
		return nil
	}
}

// loaderOf returns a program's PT_INTERP, or "" for a static program.
func loaderOf(program []byte) (string, error) {
	file, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return "", err
	}

	var name []byte
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			name, err = io.ReadAll(segment.Open())
		}
	}
	return string(bytes.TrimRight(name, "\x00")), err
}
