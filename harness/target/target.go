package target

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Target is one combination of release, kernel architecture, ABI and libc that checks run on.
type Target struct {
	Release Release
	Arch    Arch
	ABI     ABI
	Libc    Libc

	// These fields replace the release's kernel or libc. They are not part of the target's id, so runs with and without
	// a replacement can be compared.
	Kernel             Release // another release's kernel, or empty
	LibcFrom           Release // a release that adds a newer libc to Release, or empty
	OwnKernel, OwnLibc bool    // the user gave their own, with a path as --kernel or --libc
	// CC is not part of the id either.
	CC Compiler
	// OneCPU is set if the user asked for a guest with one CPU.
	OneCPU bool

	// System is set for a target that is not Debian's. Release then says which Debian packages it uses.
	System System
}

// KernelRelease is the release whose kernel runs, unless the user supplied a kernel.
func (t Target) KernelRelease() Release { return cmp.Or(t.Kernel, t.Release) }

// LibcRelease is the release whose libc and other packages are in the guest, unless the user supplied a libc.
func (t Target) LibcRelease() Release { return cmp.Or(t.LibcFrom, t.Release) }

// HasDebianPackages reports whether Debian's binary packages are built for the target's ABI and libc. They are not for
// an ABI that Debian has only as a gcc multilib (x32).
func (t Target) HasDebianPackages() bool {
	return t.Libc == Glibc && !t.OwnLibc && t.Offers(DebianLibc) && t.ABI.Info().Multilib == ""
}

// String returns the target's id, release/arch/abi/libc.
func (t Target) String() string {
	return fmt.Sprintf("%s/%s/%s/%s", t.ReleaseOrSystem(), t.Arch, t.ABI, t.Libc)
}

// ReleaseOrSystem is the first part of the id: the system's name if there is one, and otherwise the release.
func (t Target) ReleaseOrSystem() string { return cmp.Or(t.System.Name, string(t.Release)) }

// Compat reports whether the target is a 32-bit program on a 64-bit kernel.
func (t Target) Compat() bool { return t.ABI != t.Arch.Native() }

// KernelOptions returns the config options without which a guest cannot run the target's programs.
func (t Target) KernelOptions() []string {
	if !t.Compat() || !t.Offers(InGuest) {
		return nil
	}
	return []string{t.ABI.Info().CompatOption}
}

// Validate returns an error if the combination does not exist.
func (t Target) Validate() error {
	if abis := t.Arch.Info().ABIs; !slices.Contains(abis, t.ABI) {
		return fmt.Errorf("an %s kernel does not run %s programs, only %s", t.Arch, t.ABI, Join(abis))
	}
	if t.Libc == Musl && t.ABI.Info().MuslTriple == "" {
		return fmt.Errorf("there is no musl for %s in Debian", t.ABI)
	}
	return nil
}

// Selection is the user's choice of targets. Each field is a comma-separated list or "all". An empty field means trixie
// for Release and "all" for the rest. For Release, "all" means the stable releases.
type Selection struct {
	Release, Arch, ABI, Libc string
}

// Targets returns the selected targets. It returns an error if a value that the user asked for matches no selected
// target, because ignoring that value would report success for something that was never tested.
func (s Selection) Targets() ([]Target, error) {
	if s.Release == "" {
		s.Release = string(Trixie)
	}

	releases, releaseErr := parseList("release", s.Release, AllReleases)
	arches, archErr := parseList("arch", s.Arch, Arches)
	abis, abiErr := parseList("ABI", s.ABI, ABIs)
	libcs, libcErr := parseList("libc", s.Libc, Libcs)
	if err := cmp.Or(releaseErr, archErr, abiErr, libcErr); err != nil {
		return nil, err
	}
	if releases == nil {
		releases = Releases
	}

	var validTargets, invalidTargets []Target
	for _, release := range keepRequested(AllReleases, releases) {
		for _, arch := range keepRequested(Arches, arches) {
			for _, abi := range keepRequested(supportedABIsFirst(arch), abis) {
				for _, libc := range keepRequested(Libcs, libcs) {
					if t := (Target{Release: release, Arch: arch, ABI: abi, Libc: libc}); t.Validate() == nil {
						validTargets = append(validTargets, t)
					} else {
						invalidTargets = append(invalidTargets, t)
					}
				}
			}
		}
	}

	for _, t := range invalidTargets {
		if requestedButUnmatched(t.Arch, arches, validTargets, func(t Target) Arch { return t.Arch }) ||
			requestedButUnmatched(t.ABI, abis, validTargets, func(t Target) ABI { return t.ABI }) ||
			requestedButUnmatched(t.Libc, libcs, validTargets, func(t Target) Libc { return t.Libc }) {
			return nil, fmt.Errorf("impossible target %s: %w", t, t.Validate())
		}
	}
	return validTargets, nil
}

// supportedABIsFirst lists every ABI, beginning with those that arch runs.
func supportedABIsFirst(arch Arch) []ABI {
	abis := slices.Clone(arch.Info().ABIs)
	for _, abi := range ABIs {
		if !slices.Contains(abis, abi) {
			abis = append(abis, abi)
		}
	}
	return abis
}

// requestedButUnmatched reports whether the user named a value that none of the targets has.
func requestedButUnmatched[T comparable](value T, requested []T, targets []Target, field func(Target) T) bool {
	return slices.Contains(requested, value) &&
		!slices.ContainsFunc(targets, func(t Target) bool { return field(t) == value })
}

// keepRequested returns those elements of `all` that are in `requested`. If `requested` is nil, it returns every one.
func keepRequested[T comparable](all, requested []T) []T {
	return slices.DeleteFunc(slices.Clone(all),
		func(v T) bool { return requested != nil && !slices.Contains(requested, v) })
}

// IsAll reports whether a list of arches, ABIs or libcs is empty or "all".
func IsAll(list string) bool { return list == "" || strings.EqualFold(strings.TrimSpace(list), "all") }

// parseList parses a comma-separated list of known values. It returns nil for "all".
func parseList[T ~string](kind, text string, validNames []T) ([]T, error) {
	if IsAll(text) {
		return nil, nil
	}

	var values []T
	for word := range strings.SplitSeq(text, ",") {
		value, err := parse(kind, word, validNames)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}
