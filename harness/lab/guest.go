package lab

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/target"
)

// The limits of a Guest.
const (
	maxCPUs      = 64
	minMemoryMiB = 32
	maxMemoryMiB = 16 << 10
	// An armv7 kernel cuts its command line after 1024 bytes, and abilab's own arguments need some of them.
	maxAppendBytes = 640
)

// Guest holds the user's flags that configure the QEMU guests, such as --cpus. The zero value is the default guest.
type Guest struct {
	// Packages are names of Debian's binary packages. Each element may be a comma-separated list.
	Packages []string
	// CPU is a value for QEMU's -cpu. A check that requires a particular CPU model overrides it.
	CPU  string
	CPUs int
	// Memory is a size such as 512M or 2G. A number alone counts MiB.
	Memory string
	// Append is added to the kernel's command line.
	Append []string
	// Disks are sizes of blank disks, or paths of images. A path may end with :ro, :rw or :snapshot.
	Disks []string
	// QEMUArgs are added to QEMU's command line.
	QEMUArgs []string
}

// ResolvedGuest is a Guest that has been validated, with absolute paths.
type ResolvedGuest struct {
	Packages        []string
	CPU             string
	CPUs, MemoryMiB int
	KernelArgs      []string
	Disks           []qemu.Disk
	// QEMUFiles are the host's files that QEMUArgs name.
	QEMUArgs, QEMUFiles []string
}

// packageName is the syntax of Debian Policy, section 5.6.1.
var packageName = regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]+$`)

func (g Guest) resolve() (resolved ResolvedGuest, err error) {
	resolved.CPU, resolved.CPUs = strings.TrimSpace(g.CPU), g.CPUs
	if g.CPUs < 0 || g.CPUs > maxCPUs {
		return resolved, ErrCPUs
	}

	resolved.Packages = strutil.SortedSet(strutil.Split(strings.ToLower(strings.Join(g.Packages, ",")), ", \t\r\n"))
	for _, name := range resolved.Packages {
		if !packageName.MatchString(name) {
			return resolved, fmt.Errorf("--package %q is not the name of a Debian package", name)
		}
	}

	if g.Memory != "" {
		bytes, _ := parseSize(g.Memory)
		resolved.MemoryMiB = int(bytes >> 20)
		if resolved.MemoryMiB < minMemoryMiB || resolved.MemoryMiB > maxMemoryMiB {
			return resolved, fmt.Errorf("--memory must be a size from %dM to %dG, such as 512M",
				minMemoryMiB, maxMemoryMiB>>10)
		}
	}

	if resolved.KernelArgs, err = parseKernelArgs(strings.Join(g.Append, " ")); err != nil {
		return resolved, fmt.Errorf("--append %w", err)
	}

	resolved.QEMUArgs, resolved.QEMUFiles = findQEMUFiles(g.QEMUArgs)
	resolved.Disks, err = parseDisks(g.Disks)
	return resolved, err
}

// ErrCPUs is the error for a number of CPUs that is out of range.
var ErrCPUs = fmt.Errorf("--cpus must be a whole number from 1 to %d", maxCPUs)

var sizePattern = regexp.MustCompile(`^(\d{1,7}(?:\.\d+)?)(?:([KMGT])(?:I?B)?)?$`)

// parseSize reads a size such as 64M, 1.5GiB or 512. Units are powers of 1024, and the default is MiB.
func parseSize(text string) (bytes int64, ok bool) {
	match := sizePattern.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if match == nil {
		return 0, false
	}

	number, err := strconv.ParseFloat(match[1], 64)
	unit := map[string]float64{"K": 1 << 10, "M": 1 << 20, "": 1 << 20, "G": 1 << 30, "T": 1 << 40}[match[2]]
	return int64(min(number*unit, 1<<62)), err == nil
}

// kernelArg matches one argument of a kernel command line, in which double quotes protect spaces.
var kernelArg = regexp.MustCompile(`(?:[^\s"]|"[^"]*")+`)

func parseKernelArgs(text string) ([]string, error) {
	args := kernelArg.FindAllString(text, -1)
	switch {
	case len(text) > maxAppendBytes:
		return nil, fmt.Errorf("may have %d bytes at most", maxAppendBytes)
	case strings.Count(text, `"`)%2 != 0:
		return nil, errors.New(`has a " that is not closed`)
	case slices.Contains(args, "--") || strutil.Lookup(args, "rdinit") != "":
		return nil, errors.New("cannot have rdinit= or --, because abilab needs its own init process")
	}
	return args, nil
}

// possiblePath matches text with a dot or a slash in a QEMU argument, such as "a.img" in "if=none,file=a.img".
var possiblePath = regexp.MustCompile(`[^=,]*[./][^=,]*`)

// findQEMUFiles returns the existing files that QEMU's arguments name, and the arguments with those paths absolute.
func findQEMUFiles(args []string) (absoluteArgs, files []string) {
	for _, arg := range args {
		absoluteArgs = append(absoluteArgs, possiblePath.ReplaceAllStringFunc(arg, func(value string) string {
			file, err := hostpath.Real(value)
			if err != nil || !hostpath.IsRegular(file) {
				return value
			}
			files = append(files, file)
			return file
		}))
	}
	return absoluteArgs, strutil.SortedSet(files)
}

// checkTargets returns an error if one of the targets cannot have this guest.
func (r ResolvedGuest) checkTargets(targets []target.Target) error {
	for _, t := range targets {
		if flags := r.Flags(); len(flags) > 0 && !t.Offers(target.InGuest) {
			return fmt.Errorf("%s needs a guest, and the system %s runs through a command",
				flags[0], t.ReleaseOrSystem())
		}

		model, _, _ := strings.Cut(r.CPU, ",")
		if model != "" && model != "max" && t.Arch.Info().QEMUPackage != targets[0].Arch.Info().QEMUPackage {
			return fmt.Errorf("--cpu %s cannot be both an %s and an %s CPU: give --arch",
				model, targets[0].Arch, t.Arch)
		}
	}
	return nil
}

// requiredKconfig returns the config options that this guest needs, for a kernel that abilab builds.
func (r ResolvedGuest) requiredKconfig() (options []string) {
	if len(r.Disks) > 0 {
		options = append(options, "CONFIG_VIRTIO_BLK=y")
	}
	if r.CPUs > 2 {
		options = append(options, fmt.Sprint("CONFIG_NR_CPUS=", r.CPUs))
	}
	return options
}

// Flags returns the command-line flags that reproduce this guest configuration.
func (r ResolvedGuest) Flags() (flags []string) {
	add := func(name, value string, isSet bool) {
		if isSet {
			flags = append(flags, name, value)
		}
	}

	add("--package", strings.Join(r.Packages, ","), len(r.Packages) > 0)
	add("--cpu", r.CPU, r.CPU != "")
	add("--cpus", strconv.Itoa(r.CPUs), r.CPUs > 0)
	add("--memory", fmt.Sprint(r.MemoryMiB, "M"), r.MemoryMiB > 0)
	add("--append", strings.Join(r.KernelArgs, " "), len(r.KernelArgs) > 0)
	for _, disk := range r.Disks {
		add("--disk", formatDisk(disk), true)
	}
	add("--qemu-arg", shellword.Quote(r.QEMUArgs...), len(r.QEMUArgs) > 0)
	return flags
}
