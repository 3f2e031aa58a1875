package qemu

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
)

// DefaultMemoryMiB is the size of a guest's memory, unless Machine.MemoryMiB is set.
const DefaultMemoryMiB = 256

func (m Machine) memorySize() string { return fmt.Sprint(cmp.Or(m.MemoryMiB, DefaultMemoryMiB), "M") }

// Mounts returns the host's folders and files to mount in the toolbox (the root filesystem that QEMU runs in).
func (m Machine) Mounts() []toolbox.Mount {
	mounts := slices.Clone(m.Shares)
	for _, disk := range m.Disks {
		if disk.Image != "" {
			mounts = append(mounts, toolbox.Mount{Dir: disk.Image, Writable: disk.Mode == Writable})
		}
	}

	for _, file := range m.UserFiles {
		mounts = append(mounts, toolbox.Mount{Dir: file})
	}
	return mounts
}

// userArgs returns UserArgs, with the paths that UserFiles have in the toolbox.
func (m Machine) userArgs(shell *toolbox.Shell) []string {
	var replacements []string
	// In reverse order, so that /a/b is replaced before its prefix /a.
	for _, file := range slices.Backward(slices.Sorted(slices.Values(m.UserFiles))) {
		replacements = append(replacements, file, shell.Path(file))
	}

	args := slices.Clone(m.UserArgs)
	for i, arg := range args {
		args[i] = strings.NewReplacer(replacements...).Replace(arg)
	}
	return args
}

// userSettingsKey is a hash of the settings that are not in hardwareArgs, but that a snapshot depends on.
func (m Machine) userSettingsKey() (string, error) {
	parts := append(m.placeholderDrives(), m.Packages.Key)
	for _, file := range m.UserFiles {
		hash, err := cache.HashFile(file)
		if err != nil {
			return "", err
		}
		parts = append(parts, hash)
	}
	return cache.Key(parts...), nil
}

// driverModules returns the modules that the machine's disks and shares (9p mounts of host folders) need.
func (m Machine) driverModules(ctx context.Context) ([]kernel.Module, error) {
	var options, names []string
	if len(m.Shares) > 0 {
		options, names = []string{"CONFIG_9P_FS", "CONFIG_NET_9P_VIRTIO"}, []string{"9pnet_virtio", "9p"}
	}
	if len(m.Disks) > 0 {
		options, names = append(options, "CONFIG_VIRTIO_BLK"), append(names, "virtio_blk")
	}

	if missingOptions := m.Kernel.Config.Lacks(options...); len(missingOptions) > 0 {
		return nil, fmt.Errorf("kernel %s was built without %s", m.Kernel.Name, strings.Join(missingOptions, ", "))
	} else if names == nil {
		return nil, nil
	}
	return m.Kernel.LoadOrder(ctx, names)
}

var (
	cpuCountMessage   = regexp.MustCompile(`smp: Brought up \d+ nodes?, (\d+) CPU`)
	memorySizeMessage = regexp.MustCompile(`Memory: \d+K/(\d+)K available`)
	resourceLimitArg  = regexp.MustCompile(`^(maxcpus=|nr_cpus=|possible_cpus=|nosmp|nosmt|mem=|memmap=)`)
)

// checkResources returns an error if the boot log shows that the kernel uses fewer CPUs or less memory than the machine
// has, although no kernel argument limits them.
func (m Machine) checkResources(bootLog string) error {
	if slices.ContainsFunc(m.KernelArgs, resourceLimitArg.MatchString) {
		return nil
	}

	if count, ok := loggedNumber(cpuCountMessage, bootLog); ok && count < m.CPUs {
		return fmt.Errorf("kernel %s started only %d of the %d CPUs: see its CONFIG_NR_CPUS",
			m.Kernel.Name, count, m.CPUs)
	}

	const firmwareMiB = 16
	if kib, ok := loggedNumber(memorySizeMessage, bootLog); ok && kib>>10 < m.MemoryMiB-firmwareMiB {
		return fmt.Errorf("kernel %s can use only %d of the %d MiB of memory: "+
			"a 32-bit kernel needs CONFIG_HIGHMEM or CONFIG_ARM_LPAE for more", m.Kernel.Name, kib>>10, m.MemoryMiB)
	}
	return nil
}

func loggedNumber(pattern *regexp.Regexp, log string) (number int, ok bool) {
	match := pattern.FindStringSubmatch(log)
	if match == nil {
		return 0, false
	}

	number, err := strconv.Atoi(match[1])
	return number, err == nil
}
