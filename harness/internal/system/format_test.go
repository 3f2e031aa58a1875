package system_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/system"
	"github.com/abilab-dev/abilab/harness/target"
)

// Users have system files like these, so the files must stay readable. Together they use every key and every value of
// offers in format 1. You may add files, but do not change the existing ones.
func TestFormat1FilesStillParse(t *testing.T) {
	debian := system.Debian{Release: target.Trixie}
	for text, want := range map[string]system.Description{
		`format = 1
		name = "phone"
		arch = "arm64"
		abi = "armv7"
		libcs = ["bionic"]
		libc_version = "14"
		offers = ["posix", "cancel", "static", "dlopen", "tls", "tlsdesc", "constructors"]
		compile = { command = ["cc"], sysroot = "root", flags = ["-I{here}"], link = ["-lm"], ` +
			`threads = "pthread", errno = "__errno", macro = "__BIONIC__" }
		run = { command = ["reach"], remote = true, folder = "/data", env = ["A=b"], prepare = "true" }
		expect = { libc_file = "libc.*", errno_home = "thread-descriptor", reserve_bytes = 8, refusal = "no room" }`: {
			Name: "phone", Arch: target.ArchARM64, ABI: target.ARMv7, Libcs: []target.Libc{"bionic"}, LibcVersion: "14",
			Debian: debian,
			Offers: []string{"posix", "cancel", "static", "dlopen", "tls", "tlsdesc", "constructors"},
			Compile: system.Compile{
				Command: []string{"cc"}, Sysroot: "root", Flags: []string{"-I{here}"}, Link: []string{"-lm"},
				Threads: "pthread", Errno: "__errno", Macro: "__BIONIC__",
			},
			Run: system.Run{Command: []string{"reach"}, Remote: true, Folder: "/data", Env: []string{"A=b"},
				Prepare: "true"},
			Expect: system.Expect{LibcFile: "libc.*", ErrnoLocation: "thread-descriptor", StaticTLSSurplus: 8,
				StaticTLSError: "no room"},
		},
		`format = 1
		arch = "amd64"
		libcs = ["ucrt"]
		offers = ["other-crt"]
		debian = { tools = ["mingw"], bare_tools = ["wine"], version_of = "wine" }
		compile = { command = ["cc"], other_crt = ["-mcrtdll=ucrt"], threads = "win32" }
		run.command = ["wine"]
		expect.errno_home = "tls-slot"`: {
			Name: "sample", Arch: target.ArchAMD64, ABI: target.AMD64, Libcs: []target.Libc{"ucrt"},
			Offers: []string{"other-crt"},
			Debian: system.Debian{Release: target.Trixie, Tools: []string{"mingw"}, ToolsNoDepends: []string{"wine"},
				VersionOf: "wine"},
			Compile: system.Compile{Command: []string{"cc"}, OtherCRT: []string{"-mcrtdll=ucrt"}, Threads: "win32"},
			Run:     system.Run{Command: []string{"wine"}, Folder: "/tmp"},
			Expect:  system.Expect{ErrnoLocation: "tls-slot"},
		},
		`format = 1
		arch = "armv5"
		libcs = ["tiny"]
		offers = ["linux"]
		debian = { release = "bookworm", sysroot = ["source"], setup = "make", kernel_source = "linux-source-6.1" }
		compile.flags = ["-I{sysroot}"]
		run = { machine = "versatilepb", cpu = "arm926", libraries = "{built}/lib" }
		expect.errno_home = "static-tls"`: {
			Name: "sample", Arch: target.ArchARMv5, ABI: target.ARMv5, Libcs: []target.Libc{"tiny"},
			Offers: []string{"linux"},
			Debian: system.Debian{Release: target.Bookworm, Sysroot: []string{"source"}, Setup: "make",
				KernelSource: "linux-source-6.1"},
			Compile: system.Compile{Flags: []string{"-I{sysroot}"}, Threads: "pthread"},
			Run:     system.Run{Machine: "versatilepb", CPU: "arm926", Libraries: "{built}/lib", Folder: "/tmp"},
			Expect:  system.Expect{ErrnoLocation: "static-tls"},
		},
		`format = 1
		arch = "amd64"
		libcs = ["tiny"]
		compile.threads = "clone"
		run.kernel = "bzImage"
		expect.errno_home = "global"`: {
			Name: "sample", Arch: target.ArchAMD64, ABI: target.AMD64, Libcs: []target.Libc{"tiny"}, Debian: debian,
			Compile: system.Compile{Threads: "clone"}, Run: system.Run{Kernel: "bzImage", Folder: "/tmp"},
			Expect: system.Expect{ErrnoLocation: "global"},
		},
	} {
		g := NewWithT(t)
		s, err := system.Parse(text, "sample.toml", "/here")
		g.Expect(err).NotTo(HaveOccurred())
		want.Format, want.File, want.Dir, want.Source = 1, "sample.toml", "/here", s.Source
		g.Expect(*s).To(Equal(want))
	}
}
