package target

import (
	"fmt"
	"slices"
	"strings"
)

// Feature is a bit mask of capabilities that a check needs from a system.
type Feature uint

// The features. A --system file can list those from POSIX to OtherCRT. The rest are derived from its other keys.
const (
	// POSIX means POSIX.1-2008 threads with barriers and semaphores, signals and fork.
	POSIX Feature = 1 << iota
	// Cancel means that libc has pthread_cancel.
	Cancel
	// Linux means that libc wraps Linux-specific calls, such as clone and syscall, and runs in a guest.
	Linux
	// StaticLinking means that programs can be linked statically as well as dynamically.
	StaticLinking
	// Dlopen means that ELF shared libraries can be loaded by dlopen and LD_PRELOAD.
	Dlopen
	// TLS means that __thread variables use ELF TLS.
	TLS
	// TLSDESC means that -mtls-dialect can choose either dialect of dynamic TLS.
	TLSDESC
	// Constructors means that constructor functions run before main.
	Constructors
	// OtherCRT means that a DLL can be built against a second C run-time library. No Debian target has this.
	OtherCRT

	// InGuest means that programs run as root in a guest that abilab boots.
	InGuest
	// TwoCPUs means that the guest has two CPUs or more.
	TwoCPUs
	// DebianLibc means glibc or musl, built and run as on Debian's targets.
	DebianLibc
	// Windows means the Win32 API and its C run-time libraries. No Debian target has this.
	Windows
)

// System holds what checks need to know about a libc or operating system that --system selects, such as Bionic or Wine.
type System struct {
	Name     string
	Features Feature
	// ErrnoAccessor is the function behind the errno macro, or empty if there is none.
	ErrnoAccessor string
	// ErrnoHome is the system file's errno_home, which says where errno is stored, such as "static-tls". It may be
	// empty.
	ErrnoHome string
	// ReserveBytes is the static TLS surplus: how much initial-exec TLS a dlopened library can have.
	ReserveBytes int
	// Refusal is the text that dlerror must contain after dlopen rejects a TLS block far larger than ReserveBytes. It
	// is empty if the system file sets neither refusal nor reserve_bytes.
	Refusal string
}

// Offers reports whether the target has every one of the features.
func (t Target) Offers(features Feature) bool {
	if t.OneCPU && features&TwoCPUs != 0 || features&t.compilerLacks() != 0 {
		return false
	} else if t.System.Name == "" {
		return features&(Windows|OtherCRT) == 0
	}
	return t.System.Features&features == features
}

// Filter returns the candidates that match --arch, --abi and --libc. The candidates are the targets that --system files
// define. It returns an error if a requested value matches none of them.
func (s Selection) Filter(candidates []Target) ([]Target, error) {
	fields := []struct {
		flag, list string
		valueOf    func(Target) string
	}{
		{"--arch", s.Arch, func(t Target) string { return string(t.Arch) }},
		{"--abi", s.ABI, func(t Target) string { return string(t.ABI) }},
		{"--libc", s.Libc, func(t Target) string { return string(t.Libc) }},
	}

	requestedNames := func(list string) (words []string) {
		if IsAll(list) {
			return nil
		}
		for word := range strings.SplitSeq(list, ",") {
			words = append(words, canonical(word))
		}
		return words
	}

	matches := slices.Clone(candidates)
	for _, field := range fields {
		if words := requestedNames(field.list); words != nil {
			isUnwanted := func(t Target) bool { return !slices.Contains(words, field.valueOf(t)) }
			matches = slices.DeleteFunc(matches, isUnwanted)
		}
	}

	for _, field := range fields {
		for _, word := range requestedNames(field.list) {
			if requestedButUnmatched(word, []string{word}, matches, field.valueOf) {
				return nil, fmt.Errorf("%s %q, with the other flags, matches none of %s",
					field.flag, word, strings.Trim(fmt.Sprint(candidates), "[]"))
			}
		}
	}
	return matches, nil
}
