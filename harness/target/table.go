// Package target holds the one table of releases, architectures and ABIs, and
// turns what a user typed into targets.
package target

import (
	"debug/elf"
	"fmt"
	"runtime"
)

// Release is a Debian release: a kernel, libcs and a compiler that belong together.
type Release string

// Arch is a kernel's architecture.
type Arch string

// ABI is what a program is compiled for.
type ABI string

// Libc is a C library's name.
type Libc string

// The releases.
const (
	Bullseye Release = "bullseye"
	Bookworm Release = "bookworm"
	Trixie   Release = "trixie"
)

// The architectures.
const (
	ArchAMD64 Arch = "amd64"
	ArchARMv7 Arch = "armv7"
	ArchARM64 Arch = "arm64"
	ArchARMv5 Arch = "armv5" // only a system has it: Debian ships no kernel for a machine that QEMU has
)

// The ABIs.
const (
	AMD64 ABI = "amd64"
	I386  ABI = "i386"
	X32   ABI = "x32"
	ARMv7 ABI = "armv7"
	ARM64 ABI = "arm64"
	ARMv5 ABI = "armv5"
)

// The libcs.
const (
	Glibc Libc = "glibc"
	Musl  Libc = "musl"
)

// Every value of each kind that Debian's targets have, in the order in which they are shown.
var (
	Releases = []Release{Bullseye, Bookworm, Trixie}
	Arches   = []Arch{ArchAMD64, ArchARMv7, ArchARM64}
	ABIs     = []ABI{AMD64, I386, X32, ARMv7, ARM64}
	Libcs    = []Libc{Glibc, Musl}
)

var releaseTable = map[Release]struct{ gcc, linux string }{
	Bullseye: {"10", "5.10"}, Bookworm: {"12", "6.1"}, Trixie: {"14", "6.12"},
}

// GCC is the major version of the compiler that built the release.
func (r Release) GCC() string { return releaseTable[r].gcc }

// Linux is the series of the release's kernel.
func (r Release) Linux() string { return releaseTable[r].linux }

// ArchInfo says how to fetch, build for and boot an architecture.
type ArchInfo struct {
	ABIs    []ABI  // the native one first
	Debian  string // Debian's name for it
	Flavour string // Debian's kernel flavour
	Kbuild  string // kbuild's ARCH
	Triple  string // the prefix of its compiler
	// KernelOption is set in the config of its kernels, and KernelImage is what kbuild makes of them.
	KernelOption, KernelImage string

	QEMU        string
	QEMUPackage string
	Machine     string
	CPU         string
	VirtioBus   string // the suffix of QEMU's virtio devices
	Transport   string // the guest's driver for that bus
	KernelArgs  []string
	// Parallel is set where the CPUs cannot take turns.
	Parallel bool
	// OneCPU is set where the machine has no room for a second.
	OneCPU bool
	// DeviceTree is appended to a kernel that we build, where QEMU makes none.
	DeviceTree string
	QEMUArgs   []string
}

var archTable = map[Arch]ArchInfo{
	ArchAMD64: {
		ABIs: []ABI{AMD64, I386, X32}, Debian: "amd64", Flavour: "amd64", Kbuild: "x86", Triple: "x86_64-linux-gnu",
		KernelOption: "CONFIG_X86_64", KernelImage: "arch/x86/boot/bzImage",
		QEMU: "qemu-system-x86_64", QEMUPackage: "qemu-system-x86", Machine: "q35",
		// With fsgsbase a program can move its own thread pointer, and the kernel switches it by another path.
		CPU:       "qemu64,+fsgsbase",
		VirtioBus: "pci", Transport: "virtio_pci",
		// Debian builds x32 in and leaves it off. The timer check misfires on a busy host.
		KernelArgs: []string{"console=ttyS0", "syscall.x32=y", "no_timer_check"},
	},
	ArchARMv7: {
		ABIs: []ABI{ARMv7}, Debian: "armhf", Flavour: "armmp", Kbuild: "arm", Triple: "arm-linux-gnueabihf",
		KernelOption: "CONFIG_ARM", KernelImage: "arch/arm/boot/zImage",
		QEMU: "qemu-system-arm", QEMUPackage: "qemu-system-arm", Machine: "virt", CPU: "cortex-a15",
		// Its kernel spins without yielding, so each wait for the other CPU would last a whole turn.
		Parallel:  true,
		VirtioBus: "device", Transport: "virtio_mmio", KernelArgs: []string{"console=ttyAMA0"},
	},
	ArchARM64: {
		ABIs: []ABI{ARM64, ARMv7}, Debian: "arm64", Flavour: "arm64", Kbuild: "arm64", Triple: "aarch64-linux-gnu",
		KernelOption: "CONFIG_ARM64", KernelImage: "arch/arm64/boot/Image",
		// cortex-a72 has a 32-bit EL0, and no pointer authentication, which is slow to emulate.
		QEMU: "qemu-system-aarch64", QEMUPackage: "qemu-system-arm", Machine: "virt", CPU: "cortex-a72",
		VirtioBus: "device", Transport: "virtio_mmio",
		// With KPTI, QEMU flushes its TLB at every system call. The checks that it bears on switch it on.
		KernelArgs: []string{"console=ttyAMA0", "kpti=0"},
	},
	ArchARMv5: {
		ABIs: []ABI{ARMv5}, Debian: "armel", Kbuild: "arm", Triple: "arm-linux-gnueabi",
		KernelOption: "CONFIG_CPU_32v5", KernelImage: "arch/arm/boot/zImage",
		QEMU: "qemu-system-arm", QEMUPackage: "qemu-system-arm", Machine: "versatilepb", CPU: "arm926",
		OneCPU: true, DeviceTree: "versatile-pb.dtb",
		// The board has a sound chip, which does not start without a driver.
		QEMUArgs:  []string{"-audiodev", "none,id=silence", "-global", "pl041.audiodev=silence"},
		VirtioBus: "pci", Transport: "virtio_pci", KernelArgs: []string{"console=ttyAMA0"},
	},
}

// CPUs is two where it can be, so that threads can be moved between them.
func (a ArchInfo) CPUs() int {
	if a.OneCPU {
		return 1
	}
	return 2
}

// BootModules are the drivers of the agent's port.
func (a ArchInfo) BootModules() []string { return []string{a.Transport, "virtio_console"} }

// Info returns the architecture's row of the table.
func (a Arch) Info() ArchInfo { return archTable[a] }

// Native is the ABI that the kernel itself is compiled for.
func (a Arch) Native() ABI { return a.Info().ABIs[0] }

// Host returns the architecture of the machine that abilab runs on.
func Host() (Arch, error) {
	if arch := Arch(runtime.GOARCH); arch == ArchAMD64 || arch == ArchARM64 {
		return arch, nil
	}
	return "", fmt.Errorf("abilab runs on amd64 and arm64 hosts, and this one is %s", runtime.GOARCH)
}

// ABIInfo says how to compile for an ABI and where its libcs live.
type ABIInfo struct {
	LongBytes int // the size of a long and of a pointer
	Machine   elf.Machine
	Compiler  Arch // whose compiler builds for it
	Flags     []string
	Debian    string // the Debian architecture that has its packages
	Multiarch string // its folder under /usr/include
	Multilib  string // its folder inside gcc's, where it has no Debian architecture of its own
	Configure string // its name to a configure script
	// CompatOption is what a 64-bit kernel needs to run it.
	CompatOption string

	GlibcDir    string
	GlibcLoader string
	MuslTriple  string // empty where Debian has no musl
	MuslLoader  string
	MuslFlags   []string
}

var abiTable = map[ABI]ABIInfo{
	AMD64: {
		LongBytes: 8, Machine: elf.EM_X86_64, Compiler: ArchAMD64, Debian: "amd64", Multiarch: "x86_64-linux-gnu",
		Configure: "x86_64-linux-gnu", GlibcDir: "/usr/lib/x86_64-linux-gnu", GlibcLoader: "/lib64/ld-linux-x86-64.so.2",
		MuslTriple: "x86_64-linux-musl", MuslLoader: "/lib/ld-musl-x86_64.so.1",
	},
	I386: {
		LongBytes: 4, Machine: elf.EM_386, Compiler: ArchAMD64, Flags: []string{"-m32"}, Debian: "i386", Multiarch: "i386-linux-gnu",
		Configure: "i686-linux-gnu", GlibcDir: "/usr/lib/i386-linux-gnu", GlibcLoader: "/lib/ld-linux.so.2",
		MuslTriple: "i386-linux-musl", MuslLoader: "/lib/ld-musl-i386.so.1",
		CompatOption: "CONFIG_IA32_EMULATION",
	},
	X32: {
		LongBytes: 4, Machine: elf.EM_X86_64, Compiler: ArchAMD64, Flags: []string{"-mx32"}, Debian: "amd64", Multiarch: "x86_64-linux-gnu",
		Multilib: "x32", Configure: "x86_64-linux-gnux32", GlibcDir: "/usr/libx32", GlibcLoader: "/libx32/ld-linux-x32.so.2",
		CompatOption: "CONFIG_X86_X32_ABI|CONFIG_X86_X32", // renamed in 5.18
	},
	ARMv7: {
		LongBytes: 4, Machine: elf.EM_ARM, Compiler: ArchARMv7, Debian: "armhf", Multiarch: "arm-linux-gnueabihf",
		Configure: "arm-linux-gnueabihf", GlibcDir: "/usr/lib/arm-linux-gnueabihf", GlibcLoader: "/lib/ld-linux-armhf.so.3",
		MuslTriple: "arm-linux-musleabihf", MuslLoader: "/lib/ld-musl-armhf.so.1",
		CompatOption: "CONFIG_COMPAT",
	},
	ARM64: {
		LongBytes: 8, Machine: elf.EM_AARCH64, Compiler: ArchARM64, Debian: "arm64", Multiarch: "aarch64-linux-gnu",
		Configure: "aarch64-linux-gnu", GlibcDir: "/usr/lib/aarch64-linux-gnu", GlibcLoader: "/lib/ld-linux-aarch64.so.1",
		MuslTriple: "aarch64-linux-musl", MuslLoader: "/lib/ld-musl-aarch64.so.1",
		MuslFlags: []string{"-mno-outline-atomics"}, // libgcc's atomics call into glibc
	},
	ARMv5: {
		LongBytes: 4, Machine: elf.EM_ARM, Compiler: ArchARMv5, Debian: "armel", Multiarch: "arm-linux-gnueabi",
		Configure: "arm-linux-gnueabi", GlibcDir: "/usr/lib/arm-linux-gnueabi", GlibcLoader: "/lib/ld-linux.so.3",
		MuslTriple: "arm-linux-musleabi", MuslLoader: "/lib/ld-musl-arm.so.1",
	},
}

// Info returns the ABI's row of the table.
func (a ABI) Info() ABIInfo { return abiTable[a] }
