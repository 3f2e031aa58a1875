package kernel

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/target"
)

// Config is the text of a .config. It is empty if the kernel came without one.
type Config string

// CompilerOption holds the first line of the compiler's --version, since Linux 5.8.
const CompilerOption = "CONFIG_CC_VERSION_TEXT"

// Value returns an option's value without quotes, or "" if it is not set.
func (c Config) Value(option string) string {
	rest, onFirstLine := strings.CutPrefix(string(c), option+"=")
	if !onFirstLine {
		_, rest, _ = strings.Cut(string(c), "\n"+option+"=")
	}
	return strings.Trim(strutil.FirstLine(rest), "\"\r")
}

// GCCVersion returns the major version of the gcc that the kernel was configured with. It is "0" for clang.
func (c Config) GCCVersion() string {
	const perMajorVersion = 1_00_00
	version, _ := strconv.Atoi(c.Value("CONFIG_GCC_VERSION"))
	return strconv.Itoa(version / perMajorVersion)
}

// Has reports whether an option, such as CONFIG_COMPAT, is built in or is a module. For an option that was renamed,
// "A|B" is true if either name is set.
func (c Config) Has(option string) bool {
	return slices.ContainsFunc(strings.Split(option, "|"), func(name string) bool {
		value := c.Value(name)
		return value == "y" || value == "m"
	})
}

// Lacks returns the given options that are not set. It returns none if the config is unknown.
func (c Config) Lacks(options ...string) []string {
	return slices.DeleteFunc(slices.Clone(options), func(option string) bool { return c == "" || c.Has(option) })
}

var moduleOptionLine = regexp.MustCompile(`(?m)^CONFIG_\w+=m\r?$`)

// builtInOnly removes the options set to m. It is used for an image that came without its modules.
func (c Config) builtInOnly() Config { return Config(moduleOptionLine.ReplaceAllString(string(c), "")) }

func (c Config) arch() (target.Arch, bool) {
	// Test for ARMv5 first: armv7 is detected by CONFIG_ARM, which ARMv5 kernels also set.
	arches := append([]target.Arch{target.ArchARMv5}, target.Arches...)
	i := slices.IndexFunc(arches, func(a target.Arch) bool { return c.Has(a.Info().KernelOption) })
	return arches[max(i, 0)], i >= 0
}

// RequiredOptions returns the options that every check needs. CONFIG_BUG is among them because, although a guest runs
// without it, kernel warnings would go unnoticed.
func RequiredOptions(arch target.Arch) []string {
	options := []string{
		"CONFIG_BLK_DEV_INITRD", "CONFIG_BINFMT_ELF", "CONFIG_DEVTMPFS", "CONFIG_SYSCTL", "CONFIG_SYSFS",
		"CONFIG_PRINTK", "CONFIG_BUG", "CONFIG_SMP", "CONFIG_FUTEX", "CONFIG_SIGNALFD", "CONFIG_MULTIUSER",
		"CONFIG_POSIX_TIMERS", "CONFIG_VIRTIO_CONSOLE", "CONFIG_" + strings.ToUpper(arch.Info().Transport),
	}
	return slices.DeleteFunc(options, func(option string) bool { return option == "CONFIG_SMP" && arch.Info().OneCPU })
}
