// Package target contains the table of releases, architectures and ABIs, and converts a user's selection into targets.
//
// A system file is a TOML file, given with --system, that describes another libc or operating system.
package target

import (
	"debug/elf"
	"fmt"
	"runtime"
)

// Arch is a kernel's architecture.
type Arch string

// ABI is what a program is compiled for.
type ABI string

// Libc is a C library's name.
type Libc string

// The architectures.
const (
	ArchAMD64 Arch = "amd64"
	ArchARMv7 Arch = "armv7"
	ArchARM64 Arch = "arm64"
	ArchARMv5 Arch = "armv5" // only with --system: Debian has no ARMv5 kernel for a machine that QEMU emulates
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

// The values that Debian's targets have, in display order.
var (
	Arches = []Arch{ArchAMD64, ArchARMv7, ArchARM64}
	ABIs   = []ABI{AMD64, I386, X32, ARMv7, ARM64}
	Libcs  = []Libc{Glibc, Musl}
)

// AllArches and AllABIs also include the values that only --system can select.
var (
	AllArches = append(Arches, ArchARMv5)
	AllABIs   = append(ABIs, ARMv5)
)

// The 64-bit architectures that run 32-bit programs, and the ABIs of those programs.
var (
	CompatArches = []Arch{ArchAMD64, ArchARM64}
	CompatABIs   = []ABI{I386, X32, ARMv7}
)

// ArchInfo describes how to fetch, build and boot an architecture's kernel.
type ArchInfo struct {
	ABIs    []ABI  // the native ABI comes first
	Debian  string // Debian's name for it
	Flavour string // Debian's kernel flavour
	Kbuild  string // kbuild's ARCH
	Triple  string // its target triple, which is the prefix of its compiler's name
	// KernelOption identifies the architecture in a kernel config. KernelImage is the file that kbuild builds.
	KernelOption, KernelImage string

	QEMU        string // the emulator's command
	QEMUPackage string
	Machine     string // QEMU's machine type
	CPU         string // QEMU's CPU model
	VirtioBus   string // the end of QEMU's virtio device names, such as "pci" in virtio-blk-pci
	Transport   string // the guest's driver for that bus
	KernelArgs  []string
	// Parallel selects QEMU's multi-threaded TCG, with a host thread for each virtual CPU. It is set for an
	// architecture where running the CPUs in turn on one thread is too slow.
	Parallel bool
	// OneCPU is set if the machine supports only one CPU.
	OneCPU bool
	// DeviceTree names the .dtb that is appended to a kernel that abilab builds. It is set only if QEMU does not
	// generate a device tree for the machine.
	DeviceTree string
	QEMUArgs   []string
}

var archTable = map[Arch]ArchInfo{
	ArchAMD64: {
		ABIs: []ABI{AMD64, I386, X32}, Debian: "amd64", Flavour: "amd64", Kbuild: "x86", Triple: "x86_64-linux-gnu",
		KernelOption: "CONFIG_X86_64", KernelImage: "arch/x86/boot/bzImage",
		QEMU: "qemu-system-x86_64", QEMUPackage: "qemu-system-x86", Machine: "q35",
		// With fsgsbase a program can set its thread pointer without a system call, and the kernel uses another context
		// switch path.
		CPU:       "qemu64,+fsgsbase",
		VirtioBus: "pci", Transport: "virtio_pci",
		// syscall.x32=y enables x32, which Debian's kernels disable by default. no_timer_check skips a boot test that
		// fails spuriously on a busy host.
		KernelArgs: []string{"console=ttyS0", "syscall.x32=y", "no_timer_check"},
	},
	ArchARMv7: {
		ABIs: []ABI{ARMv7}, Debian: "armhf", Flavour: "armmp", Kbuild: "arm", Triple: "arm-linux-gnueabihf",
		KernelOption: "CONFIG_ARM", KernelImage: "arch/arm/boot/zImage",
		QEMU: "qemu-system-arm", QEMUPackage: "qemu-system-arm", Machine: "virt", CPU: "cortex-a15",
		// This kernel busy-waits for the other CPU without yielding, so with both CPUs on one QEMU thread each wait
		// would last a whole time slice.
		Parallel:  true,
		VirtioBus: "device", Transport: "virtio_mmio", KernelArgs: []string{"console=ttyAMA0"},
	},
	ArchARM64: {
		ABIs: []ABI{ARM64, ARMv7}, Debian: "arm64", Flavour: "arm64", Kbuild: "arm64", Triple: "aarch64-linux-gnu",
		KernelOption: "CONFIG_ARM64", KernelImage: "arch/arm64/boot/Image",
		// cortex-a72 can run 32-bit programs. It also lacks pointer authentication, a feature that is slow to emulate.
		QEMU: "qemu-system-aarch64", QEMUPackage: "qemu-system-arm", Machine: "virt", CPU: "cortex-a72",
		VirtioBus: "device", Transport: "virtio_mmio",
		// With KPTI, QEMU flushes its TLB at every system call. The checks that need KPTI enable it.
		KernelArgs: []string{"console=ttyAMA0", "kpti=0"},
	},
	ArchARMv5: {
		ABIs: []ABI{ARMv5}, Debian: "armel", Kbuild: "arm", Triple: "arm-linux-gnueabi",
		KernelOption: "CONFIG_CPU_32v5", KernelImage: "arch/arm/boot/zImage",
		QEMU: "qemu-system-arm", QEMUPackage: "qemu-system-arm", Machine: "versatilepb", CPU: "arm926",
		OneCPU: true, DeviceTree: "versatile-pb.dtb",
		// The board has a sound chip, and QEMU does not start without an audio driver for it.
		QEMUArgs:  []string{"-audiodev", "none,id=silence", "-global", "pl041.audiodev=silence"},
		VirtioBus: "pci", Transport: "virtio_pci", KernelArgs: []string{"console=ttyAMA0"},
	},
}

// CPUs is the number of CPUs in a guest: two if possible, so that checks can migrate threads.
func (a ArchInfo) CPUs() int {
	if a.OneCPU {
		return 1
	}
	return 2
}

// BootModules are the modules that the guest's init process needs to talk to the host over a virtio port.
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

// ABIInfo describes how to compile for an ABI, and where its libcs are installed.
type ABIInfo struct {
	LongBytes int // the size of a long and of a pointer
	Machine   elf.Machine
	Compiler  Arch // the architecture whose compiler builds for this ABI
	Flags     []string
	Debian    string // the Debian architecture that has its packages
	Multiarch string // its folder under /usr/include
	Multilib  string // its subfolder in gcc's library folder; set only if Debian has no architecture for it
	Configure string // its target triple, for a configure script
	// CompatOption is the config option that a 64-bit kernel needs to run this ABI. "A|B" means either option.
	CompatOption string
	// Macros are predefined by a compiler for this ABI. If a compiler defines the macros of several ABIs, the ABI with
	// the longest list is chosen.
	Macros []string

	// TLSVariant is 1 if TLS blocks are above the thread pointer, and 2 if they are below it.
	TLSVariant int
	// TraditionalDialect and DescriptorDialect are the values of -mtls-dialect for __tls_get_addr and for TLSDESC.
	TraditionalDialect, DescriptorDialect string

	GlibcDir    string
	GlibcLoader string
	MuslTriple  string // empty where Debian has no musl
	MuslLoader  string
	MuslFlags   []string
}

var abiTable = map[ABI]ABIInfo{
	AMD64: {
		LongBytes: 8, Machine: elf.EM_X86_64, Macros: []string{"__x86_64__"},
		Compiler: ArchAMD64, Configure: "x86_64-linux-gnu",
		Debian: "amd64", Multiarch: "x86_64-linux-gnu",
		TLSVariant: 2, TraditionalDialect: "gnu", DescriptorDialect: "gnu2",
		GlibcDir: "/usr/lib/x86_64-linux-gnu", GlibcLoader: "/lib64/ld-linux-x86-64.so.2",
		MuslTriple: "x86_64-linux-musl", MuslLoader: "/lib/ld-musl-x86_64.so.1",
	},
	I386: {
		LongBytes: 4, Machine: elf.EM_386, Macros: []string{"__i386__"},
		Compiler: ArchAMD64, Flags: []string{"-m32"}, Configure: "i686-linux-gnu",
		Debian: "i386", Multiarch: "i386-linux-gnu",
		CompatOption: "CONFIG_IA32_EMULATION",
		TLSVariant:   2, TraditionalDialect: "gnu", DescriptorDialect: "gnu2",
		GlibcDir: "/usr/lib/i386-linux-gnu", GlibcLoader: "/lib/ld-linux.so.2",
		MuslTriple: "i386-linux-musl", MuslLoader: "/lib/ld-musl-i386.so.1",
	},
	X32: {
		LongBytes: 4, Machine: elf.EM_X86_64, Macros: []string{"__x86_64__", "__ILP32__"},
		Compiler: ArchAMD64, Flags: []string{"-mx32"}, Configure: "x86_64-linux-gnux32",
		Debian: "amd64", Multiarch: "x86_64-linux-gnu", Multilib: "x32",
		CompatOption: "CONFIG_X86_X32_ABI|CONFIG_X86_X32", // the option was renamed in Linux 5.18
		TLSVariant:   2, TraditionalDialect: "gnu", DescriptorDialect: "gnu2",
		GlibcDir: "/usr/libx32", GlibcLoader: "/libx32/ld-linux-x32.so.2",
	},
	ARMv7: {
		LongBytes: 4, Machine: elf.EM_ARM, Macros: []string{"__arm__", "__ARM_PCS_VFP"},
		Compiler: ArchARMv7, Configure: "arm-linux-gnueabihf",
		Debian: "armhf", Multiarch: "arm-linux-gnueabihf",
		CompatOption: "CONFIG_COMPAT",
		TLSVariant:   1, TraditionalDialect: "gnu", DescriptorDialect: "gnu2",
		GlibcDir: "/usr/lib/arm-linux-gnueabihf", GlibcLoader: "/lib/ld-linux-armhf.so.3",
		MuslTriple: "arm-linux-musleabihf", MuslLoader: "/lib/ld-musl-armhf.so.1",
	},
	ARM64: {
		LongBytes: 8, Machine: elf.EM_AARCH64, Macros: []string{"__aarch64__"},
		Compiler: ArchARM64, Configure: "aarch64-linux-gnu",
		Debian: "arm64", Multiarch: "aarch64-linux-gnu",
		TLSVariant: 1, TraditionalDialect: "trad", DescriptorDialect: "desc",
		GlibcDir: "/usr/lib/aarch64-linux-gnu", GlibcLoader: "/lib/ld-linux-aarch64.so.1",
		MuslTriple: "aarch64-linux-musl", MuslLoader: "/lib/ld-musl-aarch64.so.1",
		MuslFlags: []string{"-mno-outline-atomics"}, // libgcc's outline atomics call into glibc
	},
	ARMv5: {
		LongBytes: 4, Machine: elf.EM_ARM, Macros: []string{"__arm__"},
		Compiler: ArchARMv5, Configure: "arm-linux-gnueabi",
		Debian: "armel", Multiarch: "arm-linux-gnueabi",
		TLSVariant: 1, TraditionalDialect: "gnu", DescriptorDialect: "gnu2",
		GlibcDir: "/usr/lib/arm-linux-gnueabi", GlibcLoader: "/lib/ld-linux.so.3",
		MuslTriple: "arm-linux-musleabi", MuslLoader: "/lib/ld-musl-arm.so.1",
	},
}

// Info returns the ABI's row of the table.
func (a ABI) Info() ABIInfo { return abiTable[a] }

// PerABI is a table of a check's expected values, with a row for each ABI that the check runs on.
type PerABI[V any] map[ABI]V

// Row panics if the ABI has no row. The check then ends as an error, instead of using a zero value.
func (p PerABI[V]) Row(abi ABI) V {
	row, ok := p[abi]
	if !ok {
		panic("this check's table of expected values has no row for " + string(abi) + ": add one")
	}
	return row
}
