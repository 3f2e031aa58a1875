// Package system reads system files: TOML files, selected with --system, that say how to compile and run programs for a
// system other than Debian's targets.
package system

import (
	"path"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/tomlfile"
	"github.com/abilab-dev/abilab/harness/target"
)

// Description is the content of one system file. docs/systems.md explains each key.
type Description struct {
	Format      int           `toml:"format"`
	Name        string        `toml:"name"`
	Arch        target.Arch   `toml:"arch"`
	ABI         target.ABI    `toml:"abi"`
	Libcs       []target.Libc `toml:"libcs"`
	LibcVersion string        `toml:"libc_version"`
	Offers      []string      `toml:"offers"` // the features that checks may use: keys of the features map

	Debian  Debian  `toml:"debian"`
	Compile Compile `toml:"compile"`
	Run     Run     `toml:"run"`
	Expect  Expect  `toml:"expect"`

	// File is the file's name for messages. Dir is its folder, and is empty for a built-in system.
	File string `toml:"-"`
	Dir  string `toml:"-"`
	// Source records which keys are set, and on which lines.
	Source tomlfile.File `toml:"-"`
}

// Debian lists the Debian packages that a system uses, and the script that builds its libc from them.
type Debian struct {
	Release        target.Release `toml:"release"`
	Sysroot        []string       `toml:"sysroot"`
	Tools          []string       `toml:"tools"`      // packages for the toolbox
	ToolsNoDepends []string       `toml:"bare_tools"` // packages to install without their dependencies
	Source         string         `toml:"source"`     // NAME or NAME/RELEASE
	Setup          string         `toml:"setup"`      // a shell script that builds the libc
	VersionOf      string         `toml:"version_of"` // the package that gives the libc's version
	KernelSource   string         `toml:"kernel_source"`
}

// SourcePackage returns the name of the source package that debian.setup reads, and the release that has it.
func (d Debian) SourcePackage() (name string, release target.Release, err error) {
	name, releaseName, hasRelease := strings.Cut(normalize(d.Source), "/")
	if release = d.Release; hasRelease {
		release, err = target.ParseRelease(releaseName)
	}
	return name, release, err
}

// Compile says how the C test programs and libraries are built.
type Compile struct {
	Command  []string `toml:"command"`
	Sysroot  string   `toml:"sysroot"`
	Flags    []string `toml:"flags"`
	Link     []string `toml:"link"`      // linker flags
	OtherCRT []string `toml:"other_crt"` // replaces Flags for a DLL that uses a second C runtime
	Threads  string   `toml:"threads"`
	Errno    string   `toml:"errno"` // the function that the errno macro calls
	Macro    string   `toml:"macro"` // a macro that only this libc's <stdio.h> defines
}

// Run says how programs are run: through Command if there is one, and else in a guest.
type Run struct {
	Command []string `toml:"command"`
	Remote  bool     `toml:"remote"` // Command takes a command line for a remote shell, as ssh does
	Folder  string   `toml:"folder"` // the temporary folder on the remote machine
	Env     []string `toml:"env"`
	Prepare string   `toml:"prepare"` // a shell script to run first in each new working folder

	Kernel    string `toml:"kernel"`
	Machine   string `toml:"machine"`
	CPU       string `toml:"cpu"`
	Libraries string `toml:"libraries"`
	// Files maps a path in the guest to a file on the host, or to a folder of shared objects.
	Files map[string]string `toml:"files"`
	// KernelNeeds lists the options, such as CONFIG_ANON_VMA_NAME, that the libc expects of its kernel.
	KernelNeeds []string `toml:"kernel_needs"`
}

// Expect is the behaviour that the system's documentation or source specifies. Checks compare these values with what
// they observe.
type Expect struct {
	LibcFile         string `toml:"libc_file"`
	ErrnoLocation    string `toml:"errno_home"`    // where errno is stored: one of errnoLocations
	StaticTLSSurplus int    `toml:"reserve_bytes"` // the bytes of initial-exec TLS that dlopen accepts
	StaticTLSError   string `toml:"refusal"`       // the dlerror text if initial-exec TLS does not fit
}

// The values of compile.threads.
const (
	pthreads     = "pthread"
	Win32Threads = "win32"
	cloneThreads = "clone"
)

// glibcMacro is the value of compile.macro that declares the libc to be glibc, whatever its name in libcs.
const glibcMacro = "__GLIBC__"

var (
	threadAPIs     = []string{pthreads, Win32Threads, cloneThreads}
	errnoLocations = []string{"global", "static-tls", "thread-descriptor", "tls-slot"}
	// These commands pass their last argument to a shell on another machine.
	remoteShells = []string{"ssh", "adb"}

	features = map[string]target.Feature{
		"posix": target.POSIX, "cancel": target.Cancel, "linux": target.Linux, "static": target.StaticLinking,
		"dlopen": target.Dlopen, "tls": target.TLS, "tlsdesc": target.TLSDESC, "constructors": target.Constructors,
		"other-crt": target.OtherCRT,
	}
)

// IsBuiltIn reports whether the system file comes with abilab.
func (s *Description) IsBuiltIn() bool { return s.Dir == "" }

// InGuest reports whether programs run in a QEMU guest that abilab starts.
func (s *Description) InGuest() bool { return !s.hasKey("run.command") }

// DebianLibc reports whether the libcs are Debian's glibc and musl, as on the default targets.
func (s *Description) DebianLibc() bool { return !s.hasKey("compile") }

// RemoteShell reports whether run.command takes a command line for a remote shell, instead of a program to run.
func (s *Description) RemoteShell() bool {
	if s.hasKey("run.remote") {
		return s.Run.Remote
	}
	// Check every word of the command, because sshpass, timeout or env may come before ssh or adb.
	return slices.ContainsFunc(s.Run.Command, isRemoteShell)
}

func isRemoteShell(command string) bool {
	return slices.Contains(remoteShells, strings.TrimSuffix(normalize(path.Base(command)), ".exe"))
}

func (s *Description) hasKey(key string) bool { return s.Source.Keys[key] }

// Targets returns one target for each libc.
func (s *Description) Targets() (targets []target.Target) {
	description := target.System{
		Name: s.Name, Features: s.features(), ErrnoAccessor: s.Compile.Errno,
		ErrnoHome: s.Expect.ErrnoLocation, ReserveBytes: s.Expect.StaticTLSSurplus, Refusal: s.Expect.StaticTLSError,
	}
	for _, libc := range s.Libcs {
		targets = append(targets, target.Target{
			Release: s.Debian.Release, Arch: s.Arch, ABI: s.ABI, Libc: libc, System: description,
		})
	}
	return targets
}

func (s *Description) features() (featureBits target.Feature) {
	for _, name := range s.Offers {
		featureBits |= features[name]
	}
	for feature, isOffered := range map[target.Feature]bool{
		target.InGuest:    s.InGuest(),
		target.TwoCPUs:    s.InGuest() && !s.Arch.Info().OneCPU,
		target.Windows:    s.Compile.Threads == Win32Threads,
		target.DebianLibc: s.DebianLibc(),
	} {
		if isOffered {
			featureBits |= feature
		}
	}
	return featureBits
}
