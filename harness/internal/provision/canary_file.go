package provision

import (
	"bytes"
	"debug/elf"
	"debug/pe"
	"io"
	"os"
	"path"
	"regexp"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/internal/system"
	"github.com/abilab-dev/abilab/harness/target"
)

var (
	// A dynamic program names the versions of glibc's symbols, and a static one the variable that tunes it.
	signOfGlibc = regexp.MustCompile(`GLIBC_(2\.\d|TUNABLES)`)

	windowsMachines = map[target.ABI]uint16{
		target.AMD64: pe.IMAGE_FILE_MACHINE_AMD64, target.I386: pe.IMAGE_FILE_MACHINE_I386,
		target.ARM64: pe.IMAGE_FILE_MACHINE_ARM64, target.ARMv7: pe.IMAGE_FILE_MACHINE_ARMNT,
	}
	loaderDirs = []string{"/lib", "/lib64", "/usr/lib", "/usr/lib64"}
)

// inspectCanary holds a program that a system's compiler has built against what the system's file says.
func inspectCanary(s *system.Description, file string, libc sysroot.Libc) error {
	program, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := proveABI(s, file, program); err != nil {
		return err
	}
	// It is what a gcc falls back on, in silence.
	if signOfGlibc.Match(program) && s.Compile.Macro != system.GlibcMacro {
		return s.Errorf("compile.command", "the compiler links glibc, and the file says %s: if that is a glibc, give %s as compile.macro", s.Libcs[0], system.GlibcMacro)
	}
	if !s.InGuest() {
		return nil // the route is proved by running it
	}
	switch loader, err := loaderOf(program); {
	case loader == "":
		return err
	case !slices.Contains(loaderDirs, path.Dir(loader)):
		return s.Errorf("compile.link", "programs need %s, and a guest has libraries only in /lib and /lib64: link with -static, or with -Wl,-dynamic-linker,/lib/%s", loader, path.Base(loader))
	case !slices.ContainsFunc(libc.Libraries, func(file string) bool { return path.Base(file) == path.Base(loader) }):
		return s.Errorf("run.libraries", "programs need %s, which the guest would lack: link with -static, or give its folder as run.libraries", loader)
	default:
		return nil
	}
}

func proveABI(s *system.Description, file string, program []byte) error {
	if !s.InGuest() && !bytes.HasPrefix(program, []byte(elf.ELFMAG)) {
		if windows, _ := pe.NewFile(bytes.NewReader(program)); windows != nil && windows.Machine != windowsMachines[s.ABI] {
			return s.Errorf("compile.command", "the compiler makes Windows programs for the machine %#x, and the file says %s", windows.Machine, s.ABI)
		}
		return nil // behind a command it may be of any format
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

// loaderOf returns "" for a static program.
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
