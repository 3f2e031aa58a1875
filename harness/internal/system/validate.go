package system

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/target"
)

var (
	// A system's or libc's name becomes part of target ids, file names and the labels of the Ginkgo test framework.
	wellFormedName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,39}$`)
	identifier     = regexp.MustCompile(`^([A-Za-z_]\w*)?$`)
	envAssignment  = regexp.MustCompile(`^[A-Za-z_]\w*=`)
	kconfigOption  = regexp.MustCompile(`^CONFIG_\w+$`)
	// guestPathSyntax matches a path that may be in run.files, unless it also matches underDevProcOrSys.
	guestPathSyntax   = regexp.MustCompile(`^(/[\w.+-]+)+$`)
	underDevProcOrSys = regexp.MustCompile(`^/(dev|proc|sys)(/|$)`)
	versionSyntax     = regexp.MustCompile(`^(\d[\w.+~-]*)?$`)
)

// rule is one validation of a system file. If violated is true, the message is reported for the key.
type rule struct {
	violated     bool
	key, message string
}

func (s *Description) validate() error {
	for _, r := range slices.Concat(
		s.identityRules(), s.libcRules(), s.debianRules(), s.compileRules(), s.runRules(), s.guestRules(),
		s.offerRules(),
	) {
		if r.violated {
			return s.Errorf(r.key, "%s %s", r.key, r.message)
		}
	}
	return nil
}

func oneOf(choices []string) string { return "one of " + strings.Join(choices, ", ") }

func (s *Description) identityRules() []rule {
	const nameSyntax = "up to 40 letters, digits, dots, hyphens and underscores"
	illFormed := func(libc target.Libc) bool { return !wellFormedName.MatchString(string(libc)) || libc == "kernel" }
	return []rule{
		{s.Format != fileFormat, "format", "must be given, as 1"},
		{!wellFormedName.MatchString(s.Name), "name",
			"must be " + nameSyntax + "; it is the file's name unless it is given"},
		{slices.Contains(target.AllReleases, target.Release(s.Name)), "name",
			"is the name of a Debian release, so the results could be mistaken for Debian's"},
		{s.Arch == "", "arch", "must be given: one of " + target.Join(target.AllArches)},
		{!slices.Contains(s.Arch.Info().ABIs, s.ABI), "abi", "is not one that an " + string(s.Arch) + " kernel runs"},
		{len(s.Libcs) == 0 || slices.ContainsFunc(s.Libcs, illFormed), "libcs",
			`must name the C library, as in ["bionic"], with ` + nameSyntax},
		{len(strutil.SortedSet(s.Libcs)) < len(s.Libcs), "libcs", "names a libc twice"},
		{!versionSyntax.MatchString(s.LibcVersion), "libc_version", `must be like "1.2.5"`},
	}
}

func (s *Description) libcRules() []rule {
	if !s.DebianLibc() {
		return []rule{{len(s.Libcs) > 1, "libcs", "must name only one libc, because [compile] describes only one"}}
	}

	d := s.Debian
	notInDebian := func(libc target.Libc) bool {
		return !slices.Contains(target.Libcs, libc) || libc == target.Musl && s.ABI.Info().MuslTriple == ""
	}

	return []rule{
		{slices.ContainsFunc(s.Libcs, notInDebian), "libcs",
			"names a libc that Debian does not have for this ABI, so the file needs a [compile] table"},
		{!s.InGuest(), "run.command", "needs a [compile] table: Debian's libcs run only in guests"},
		{len(d.Sysroot)+len(d.Tools) > 0 || d.Setup != "" || s.hasKey("run.libraries"), "debian",
			"has packages or libraries that nothing uses without a [compile] table"},
		{s.hasKey("run.files"), "run.files", "needs a [compile] table"},
		{s.hasKey("offers"), "offers",
			"needs a [compile] table: the features of Debian's libcs are fixed"},
		{s.hasKey("libc_version"), "libc_version",
			"needs a [compile] table: Debian's libcs have the version of their packages"},
		{s.hasKey("expect.libc_file"), "expect.libc_file",
			"needs a [compile] table: the files of Debian's libcs are known"},
	}
}

func (s *Description) debianRules() []rule {
	d, c := s.Debian, s.Compile
	hasTools := len(d.Tools) > 0
	textWithPlaceholders := strings.Join(slices.Concat(
		c.Command, c.Flags, c.Link, c.OtherCRT, s.Run.Command, s.Run.Env, []string{c.Sysroot, s.Run.Libraries},
		slices.Collect(maps.Values(s.Run.Files)),
	), " ")
	source, _, sourceErr := d.SourcePackage()

	return []rule{
		{d.VersionOf != "" && !slices.Contains(slices.Concat(d.Sysroot, d.Tools, d.ToolsNoDepends), d.VersionOf),
			"debian.version_of", "must be one of the packages that the file names"},
		{s.hasKey("debian.source") && (source == "" || sourceErr != nil), "debian.source",
			`must name a source package and perhaps its release, as in "musl" or "musl/bookworm"`},
		{s.hasKey("debian.source") && d.Setup == "", "debian.source", "needs debian.setup, which reads it"},
		{len(d.ToolsNoDepends) > 0 && !hasTools, "debian.bare_tools", "needs debian.tools"},
		{len(d.Sysroot) == 0 && strings.Contains(textWithPlaceholders, "{sysroot}"), "debian.sysroot",
			"must be given, as {sysroot} is used"},
		{d.Setup == "" && strings.Contains(textWithPlaceholders, "{built}"), "debian.setup",
			"must be given, as {built} is used"},
		{d.Setup != "" && s.hasKey("compile.command"), "debian.setup",
			"builds with Debian's gcc, and cannot be used with compile.command"},
		{hasTools && !s.hasKey("compile.command"), "debian.tools",
			"needs compile.command, to select the compiler among them"},
		{hasTools && s.RemoteShell(), "debian.tools",
			"have no network, so they cannot be used with a remote shell"},
		{hasTools && (strings.Contains(textWithPlaceholders, "{here}") || c.Sysroot != ""), "debian.tools",
			"cannot see the host's files, so they cannot be used with {here} or compile.sysroot"},
	}
}

func (s *Description) compileRules() []rule {
	c, expect := s.Compile, s.Expect
	_, patternErr := path.Match(expect.LibcFile, "")
	flags := strings.Join(slices.Concat(c.Flags, c.Link, c.OtherCRT), " ")
	return []rule{
		{s.hasKey("compile.command") && isBlankCommand(c.Command), "compile.command", "is empty"},
		{!s.hasKey("compile.command") && c.Sysroot != "", "compile.sysroot",
			"needs compile.command: Debian's gcc cannot see the host's files"},
		{!s.hasKey("compile.command") && strings.Contains(flags, "{here}"), "compile.command",
			"must be given, as {here} is used: Debian's gcc cannot see the host's files"},
		{!slices.Contains(threadAPIs, c.Threads), "compile.threads", "must be " + oneOf(threadAPIs)},
		{c.Threads == cloneThreads && s.ABI != target.AMD64, "compile.threads", `can be "clone" only on amd64`},
		{!identifier.MatchString(c.Errno), "compile.errno", "must be the name of a function, such as __errno_location"},
		{!identifier.MatchString(c.Macro), "compile.macro", "must be the name of a macro, such as __BIONIC__"},
		{patternErr != nil, "expect.libc_file", "is not a pattern such as libc.so.*"},
		{s.hasKey("expect.errno_home") && !slices.Contains(errnoLocations, expect.ErrnoLocation), "expect.errno_home",
			"must be " + oneOf(errnoLocations)},
		{expect.StaticTLSSurplus < 0 || expect.StaticTLSSurplus > maxStaticTLSSurplus, "expect.reserve_bytes",
			"must be from 0 to 4096"},
		{s.hasKey("expect.reserve_bytes") && expect.StaticTLSError == "", "expect.refusal",
			"must be given with reserve_bytes: it is the dlerror text for initial-exec TLS that does not fit"},
		{expect.StaticTLSError != "" && !s.offers("posix", "dlopen", "tls"), "expect.refusal",
			"would never be checked, as offers lacks posix, dlopen or tls"},
		{expect.StaticTLSError != "" && !s.hasKey("expect.reserve_bytes"), "expect.refusal",
			"needs reserve_bytes, which is 0 if dlopen accepts no initial-exec TLS"},
	}
}

const maxStaticTLSSurplus = 4096

func isBlankCommand(command []string) bool {
	return len(command) == 0 || strings.TrimSpace(command[0]) == ""
}

func (s *Description) runRules() []rule {
	r := s.Run
	rules := []rule{
		{!s.InGuest() && isBlankCommand(r.Command), "run.command", "is empty"},
		{s.InGuest() && s.Compile.Threads == Win32Threads, "run.command",
			"must be given: a guest runs only Linux programs"},
		{s.InGuest() && s.Arch.Info().Flavour == "" && cmp.Or(r.Kernel, s.Debian.KernelSource) == "", "run.kernel",
			"or debian.kernel_source must be given: Debian has no kernel for this machine"},
		{r.Kernel != "" && s.Debian.KernelSource != "", "run.kernel", "cannot be used with debian.kernel_source"},
		{s.hasKey("run.remote") && !r.Remote && !isBlankCommand(r.Command) && isRemoteShell(r.Command[0]), "run.remote",
			"cannot be false: this command passes its arguments to a shell"},
		{s.hasKey("run.folder") && !s.RemoteShell(), "run.folder", "is only for a remote shell"},
		{!path.IsAbs(r.Folder), "run.folder", "must be an absolute path"},
		{slices.ContainsFunc(r.Env, func(entry string) bool { return !envAssignment.MatchString(entry) }), "run.env",
			`must be a list of "NAME=VALUE"`},
	}

	for _, key := range []string{"run.remote", "run.env", "run.prepare"} {
		rules = append(rules, rule{s.InGuest() && s.hasKey(key), key, "needs run.command"})
	}
	return rules
}

func (s *Description) guestRules() (rules []rule) {
	for _, key := range []string{
		"run.kernel", "run.machine", "run.cpu", "run.libraries", "run.files", "run.kernel_needs",
		"debian.kernel_source",
	} {
		rules = append(rules, rule{!s.InGuest() && s.hasKey(key), key,
			"is for a guest, and cannot be used with run.command"})
	}

	for _, option := range s.Run.KernelNeeds {
		rules = append(rules, rule{!kconfigOption.MatchString(option), "run.kernel_needs",
			"must list Kconfig options that need to be enabled, such as CONFIG_ANON_VMA_NAME"})
	}

	for _, file := range slices.Sorted(maps.Keys(s.Run.Files)) {
		isValid := guestPathSyntax.MatchString(file) && path.Clean(file) == file &&
			!underDevProcOrSys.MatchString(file)
		rules = append(rules,
			rule{!isValid, "run.files", "has " + file + ", which must be an absolute path with no slash at its end, " +
				"outside /dev, /proc and /sys"},
			rule{strings.TrimSpace(s.Run.Files[file]) == "", "run.files", "names no file of the host for " + file})
	}
	return rules
}

func (s *Description) offers(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(s.Offers, name) })
}

// offerRules validates the key offers, which lists the features of the system that checks may use.
func (s *Description) offerRules() []rule {
	return []rule{
		{slices.ContainsFunc(s.Offers, func(name string) bool { return features[name] == 0 }), "offers",
			"takes only " + strings.Join(slices.Sorted(maps.Keys(features)), ", ")},
		{s.offers("linux") && !s.InGuest(), "offers",
			"can have linux only in a guest: those checks need root, and change the machine"},
		{s.offers("posix") && s.Compile.Threads != pthreads, "offers", "can have posix only with pthread threads"},
		{s.offers("other-crt") != (len(s.Compile.OtherCRT) > 0), "compile.other_crt",
			"must be given if, and only if, offers has other-crt"},
		{s.offers("dlopen") && !s.DebianLibc() && s.Expect.LibcFile == "", "expect.libc_file",
			"must be given with dlopen, to verify which libc the probes load"},
	}
}
