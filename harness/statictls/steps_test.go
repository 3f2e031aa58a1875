package statictls_test

import (
	"debug/elf"
	"fmt"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/elfwriter"
	"github.com/abilab-dev/abilab/harness/statictls"
)

func TestDlcloseFreesSpaceOnlyAtTheEndOfTheUsedPart(t *testing.T) {
	r := newTestRoot(t, glibc236)
	for _, name := range []string{"a.so", "b.so", "c.so"} {
		r.add("/lib/"+name, libraryWithTLS(elffile.InitialExec, 700))
	}

	r.Expect(r.predict(scenarioLoading("a.so", "b.so", "dlclose:b.so", "c.so")).FreeBytes).To(BeEquivalentTo(312))
	p := r.predict(scenarioLoading("a.so", "b.so", "dlclose:a.so", "c.so"))
	r.Expect(p.String()).To(ContainSubstring("used by    b.so (700 bytes)\n  lost       700 bytes"))

	r.Expect(r.predict(scenarioLoading("a.so", "a.so", "dlclose:a.so")).FreeBytes).To(BeEquivalentTo(1012))
	for _, steps := range [][]string{{"dlclose:a.so"}, {"a.so", "dlclose:a.so", "dlclose:a.so"}, {"use:a.so"}} {
		r.Expect(r.rootFS().Predict(scenarioLoading(steps...))).Error().
			To(MatchError(ContainSubstring("a.so cannot be")))
	}
}

func TestABindingKeepsAClosedLibraryLoaded(t *testing.T) {
	r, definer := newTestRoot(t, glibc236), libraryWithTLS(elffile.InitialExec, 700)
	variable := elfwriter.Variable{Name: "f", Binding: elf.STB_GLOBAL, NonTLS: true}
	definer.Variables = []elfwriter.Variable{variable}
	r.add("/lib/definer.so", definer)
	variable.Undefined = true
	r.add("/lib/user.so", elfwriter.File{Variables: []elfwriter.Variable{variable}})

	s := scenarioLoading("definer.so", "user.so", "dlclose:definer.so", "dlclose:user.so")
	s.Loads[0].Global = true
	loads := r.predict(s).Loads
	r.Expect(loads[3].ReclaimedBytes).To(BeZero())
	r.Expect(loads[4].ReclaimedBytes).To(BeEquivalentTo(700))
}

func TestEachNamespaceHasItsOwnCopy(t *testing.T) {
	r, s := newTestRoot(t, glibc236), scenarioLoading()
	r.add("/lib/a.so", libraryWithTLS(elffile.InitialExec, 144))
	r.add("/lib/empty.so", elfwriter.File{})
	for i := range 20 {
		s.Loads = append(s.Loads, statictls.Step{Name: "a.so", Namespace: 1 + i})
	}

	p := r.predict(s)
	r.Expect(p.Loads).To(HaveLen(1 + 12))
	r.Expect(p.Fixes).To(BeEmpty())
	r.Expect(p.Failure.WhyNoTunable).To(ContainSubstring("only 16 link-map namespaces"))

	for i := range s.Loads {
		s.Loads[i].Name = "empty.so"
	}
	r.Expect(r.rootFS().Predict(s)).Error().To(MatchError(ContainSubstring("only 16 link-map namespaces")))
}

func TestABlockInUseCannotBecomeStatic(t *testing.T) {
	r := newTestRoot(t, glibc236)
	r.add("/lib/definer.so", libraryWithTLS(elffile.Traditional, 8))
	r.add("/lib/user.so", initialExecUser("definer.so"))

	p := r.predict(scenarioLoading("definer.so", "use:definer.so", "user.so"))
	r.Expect(p.Failure.Cause).To(BeEquivalentTo("in use"))
	r.Expect(adviceByKind(p)).To(And(HaveLen(3), HaveKey(statictls.Rebuild),
		HaveKeyWithValue(statictls.Preload, HaveSuffix("=/lib/definer.so")),
		HaveKeyWithValue(statictls.Reorder, "load user.so first, before definer.so")))

	s := scenarioLoading("definer.so", "user.so")
	r.Expect(r.predict(s).String()).To(And(
		ContainSubstring("They do not show whether the TLS of /lib/definer.so is used before it has to be static."),
		ContainSubstring("To prevent that, start the program with LD_PRELOAD=/lib/definer.so")))

	s.HasEveryStep = true
	r.Expect(r.predict(s)).To(And(HaveField("RunTimeUnknowns", BeNil()), HaveField("Risks", BeEmpty())))
}

func TestLazyBindingDefersTLSDESCOnlyInOldGlibc(t *testing.T) {
	for loader, verdict := range map[string]statictls.Verdict{glibc228: statictls.Fits, glibc236: statictls.Fails} {
		r, lazy := newTestRoot(t, loader), libraryWithTLS(elffile.Descriptor, 500)
		lazy.Lazy = true
		r.add("/lib/lazy.so", lazy)
		r.add("/lib/large.so", libraryWithTLS(elffile.InitialExec, 1500))

		s := scenarioLoading("lazy.so", "large.so")
		s.Loads[0].Lazy = true
		p := r.predict(s)
		r.Expect(p.Verdict).To(Equal(verdict))
		if verdict == statictls.Fits {
			r.Expect(p.Risks).To(ConsistOf(HaveField("FailsIf", ContainSubstring("RTLD_LAZY"))))
		}
	}
}

func TestCallerAndKnownFilesDecideWhichFileIsLoaded(t *testing.T) {
	r := newTestRoot(t, glibc236)
	r.add("/lib/caller.so", elfwriter.File{RunPath: "/private"})
	for _, folder := range []string{"/lib", "/private", "/known"} {
		r.add(folder+"/a.so", libraryWithTLS(elffile.InitialExec, 9000))
	}

	s := scenarioLoading("caller.so", "a.so")
	s.Loads[1].Caller = "caller.so"
	r.Expect(r.predict(s).Failure.LibraryInError).To(Equal("/private/a.so"))
	s.Loads[1].Files = []string{"/known/a.so"}
	r.Expect(r.predict(s).Failure.LibraryInError).To(Equal("/known/a.so"))
}

func TestHWCapsFoldersDependOnTheCPU(t *testing.T) {
	r, s := newTestRoot(t, glibc236+" x86-64-v4:x86-64-v3:x86-64-v2"), scenarioLoading("a.so")
	paths := []string{"/lib/a.so", "/lib/glibc-hwcaps/x86-64-v2/a.so", "/lib/glibc-hwcaps/x86-64-v3/a.so"}
	for _, name := range paths {
		r.add(name, libraryWithTLS(elffile.InitialExec, 9000))
	}

	for s.X86Level = 1; s.X86Level <= statictls.MaxX86Level; s.X86Level++ {
		r.Expect(r.predict(s).Failure.LibraryInError).To(Equal(paths[min(s.X86Level-1, 2)]), fmt.Sprint(s.X86Level))
	}

	s.Tunables = "glibc.cpu.hwcaps=-AVX2"
	r.Expect(r.predict(s).Failure.LibraryInError).To(Equal(paths[1]))
}

func TestInheritedSettingsAreIgnoredWhereTheLoaderIgnoresThem(t *testing.T) {
	r, s := newTestRoot(t, glibc241), scenarioLoading()
	s.Preload, s.Tunables = []string{"absent.so"}, "typo:glibc.rtld.nns=99:glibc.rtld.optional_static_tls=1024"
	r.Expect(r.rootFS().Predict(s)).Error().To(HaveOccurred())

	s.Inherited = []string{statictls.PreloadVariable, statictls.TunablesVariable}
	r.Expect(r.predict(s)).To(And(HaveField("FreeBytes", BeEquivalentTo(1664+512)),
		HaveField("Environment", ConsistOf("GLIBC_TUNABLES=glibc.rtld.optional_static_tls=1024"))))
}
