package target

import (
	"fmt"
	"slices"
	"strings"
)

// Feature is something that a check needs of a system, as a bit.
type Feature uint

// The features that a system's file names. Debian's targets have all that are not Windows's.
const (
	// POSIX is POSIX.1-2008's threads with barriers and semaphores, signals and fork.
	POSIX Feature = 1 << iota
	// Cancel is pthread_cancel.
	Cancel
	// Linux is libc's wrappers of Linux's own calls, such as clone and syscall, in one of our guests.
	Linux
	// StaticLinking is linking both statically and dynamically.
	StaticLinking
	// Dlopen is ELF shared libraries, by dlopen and LD_PRELOAD.
	Dlopen
	// TLS is __thread variables in ELF's TLS.
	TLS
	// TLSDESC is both dialects of dynamic TLS, chosen with -mtls-dialect.
	TLSDESC
	// Constructors is running them before main.
	Constructors
	// OtherCRT is building a Windows library on a second C run-time library. No Debian target has it.
	OtherCRT

	// InGuest, like those below, follows from the rest of the file. It is one of our guests, where programs run as root.
	InGuest
	// TwoCPUs is a guest with two.
	TwoCPUs
	// DebianLibc is glibc or musl, built and run as on Debian's targets.
	DebianLibc
	// Windows is the Win32 API and its C run-time libraries. No Debian target has it.
	Windows
)

// System is what checks know of a system that is not one of Debian's targets.
type System struct {
	Name     string
	Features Feature
	// ErrnoAccessor is the function behind the errno macro, or empty if there is none.
	ErrnoAccessor string
	// ErrnoHome is where errno is said to be kept, or empty.
	ErrnoHome string
	// ReserveBytes of initial-exec TLS are said to fit in a dlopened library, and
	// Refusal to be in dlerror's text for much more. It is empty if nothing is said.
	ReserveBytes int
	Refusal      string
}

// Offers reports whether the target has every one of the features.
func (t Target) Offers(features Feature) bool {
	if t.System.Name == "" {
		return features&(Windows|OtherCRT) == 0
	}
	return t.System.Features&features == features
}

// Among narrows systems' targets by arch, ABI and libc. As in Targets, each value that was named must be part of at least one.
func (s Selection) Among(all []Target) ([]Target, error) {
	fields := []struct {
		flag, list string
		of         func(Target) string
	}{
		{"--arch", s.Arch, func(t Target) string { return string(t.Arch) }},
		{"--abi", s.ABI, func(t Target) string { return string(t.ABI) }},
		{"--libc", s.Libc, func(t Target) string { return string(t.Libc) }},
	}
	named := func(list string) []string {
		words, _ := parseList(list, func(word string) (string, error) { return canonical(word), nil })
		return words
	}
	kept := slices.Clone(all)
	for _, field := range fields {
		words := named(field.list)
		kept = slices.DeleteFunc(kept, func(t Target) bool { return words != nil && !slices.Contains(words, field.of(t)) })
	}
	for _, field := range fields {
		for _, word := range named(field.list) {
			if unused(word, []string{word}, kept, field.of) {
				return nil, fmt.Errorf("%s %q, with the other flags, picks none of %s", field.flag, word, strings.Trim(fmt.Sprint(all), "[]"))
			}
		}
	}
	return kept, nil
}
