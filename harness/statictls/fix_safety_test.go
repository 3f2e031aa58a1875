package statictls_test

import (
	"debug/elf"
	"os"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/elfwriter"
	"github.com/abilab-dev/abilab/harness/statictls"
)

// withholdFix matches a prediction that does not offer a kind of fix, and gives the reason.
func withholdFix(kind statictls.FixKind, reason string) types.GomegaMatcher {
	ofKind := HaveField("Kind", kind)
	return And(HaveField("Fixes", Not(ContainElement(ofKind))),
		HaveField("Withheld", ContainElement(And(ofKind, HaveField("Reason", ContainSubstring(reason))))))
}

// The values of withSymbol's last argument.
const defined, undefined = false, true

// withSymbol adds a symbol that is not thread-local, and a reference to it.
func withSymbol(f elfwriter.File, name string, isUndefined bool) elfwriter.File {
	f.Variables = append(f.Variables,
		elfwriter.Variable{Name: name, Binding: elf.STB_GLOBAL, NonTLS: true, Undefined: isUndefined})
	return f
}

func TestFixThatChangesABindingIsWithheld(t *testing.T) {
	r := newTestRoot(t, glibc236)
	r.add("/lib/tlsdesc.so", withSymbol(libraryWithTLS(elffile.Descriptor, 500), "f", defined))
	r.add("/lib/large.so", withSymbol(libraryWithTLS(elffile.InitialExec, 1500), "f", defined))

	s := scenarioLoading("tlsdesc.so", "large.so")
	r.Expect(r.predict(s)).
		To(withholdFix(statictls.Preload, "f in /lib/tlsdesc.so would bind to /lib/large.so instead"))
	r.Expect(adviceByKind(r.predict(s))).To(HaveKey(statictls.Reorder))

	s.Loads[1].Global = true
	r.Expect(r.predict(s)).
		To(withholdFix(statictls.Reorder, "f in /lib/tlsdesc.so would bind to /lib/large.so instead"))
}

func TestSuggestsPreloadingAnotherLibraryIfTheFailingOneCannotBePreloaded(t *testing.T) {
	r := newTestRoot(t, glibc236)
	r.program(withSymbol(elfwriter.File{}, "host_api", defined))
	r.add("/lib/runtime.so", libraryWithTLS(elffile.InitialExec, 1000))
	r.add("/lib/plugin.so", withSymbol(libraryWithTLS(elffile.InitialExec, 1000), "host_api", undefined))
	r.add("/lib/large.so", withSymbol(libraryWithTLS(elffile.InitialExec, 9000), "host_api", undefined))

	r.Expect(r.predict(scenarioLoading("large.so"))).To(withholdFix(statictls.Preload, "needs host_api from /program"))
	r.Expect(adviceByKind(r.predict(scenarioLoading("runtime.so", "plugin.so")))).
		To(HaveKeyWithValue(statictls.Preload, HaveSuffix("=/lib/runtime.so")))
}

func TestPreloadThatAChildProcessCannotLoadIsWithheld(t *testing.T) {
	r := newTestRoot(t, glibc236)
	r.program(elfwriter.File{RPath: "/private"})
	r.add("/private/needed.so", elfwriter.File{})
	r.add("/lib/large.so", libraryWithTLS(elffile.InitialExec, 9000, "needed.so"))

	r.Expect(r.predict(scenarioLoading("large.so"))).To(withholdFix(statictls.Preload, "lacks a dependency: needed.so"))
}

func TestPreloadThatChangesWhatIsLoadedIsWithheld(t *testing.T) {
	r := newTestRoot(t, glibc236)
	r.add("/lib/a.so", libraryWithTLS(elffile.InitialExec, 9000))
	r.add("/private/a.so", elfwriter.File{})
	r.add("/lib/user.so", elfwriter.File{Needed: []string{"a.so"}, RunPath: "/private"})

	r.Expect(r.predict(scenarioLoading("a.so", "dlclose:a.so", "a.so"))).
		To(withholdFix(statictls.Preload, "whether dlclose unloads /lib/a.so"))
	r.Expect(r.predict(scenarioLoading("user.so", "/lib/a.so"))).
		To(withholdFix(statictls.Preload, "in place of /private/a.so"))
}

func TestOnlyFixForASanitizerIsToPutItFirstInLDPreload(t *testing.T) {
	r, s := newTestRoot(t, glibc236), scenarioLoading("libtsan.so.2")
	r.program(withSymbol(elfwriter.File{Needed: []string{"other.so"}}, "malloc", undefined))
	r.add("/lib/other.so", withSymbol(elfwriter.File{}, "malloc", defined))
	r.add("/lib/libtsan.so.2", withSymbol(libraryWithTLS(elffile.InitialExec, 9000), "malloc", defined))

	s.Preload = []string{"other.so"}
	p := r.predict(s)
	r.Expect(p).To(withholdFix(statictls.Tune, "sanitizer"))
	r.Expect(p.Fixes).To(ConsistOf(HaveField("Advice", HaveSuffix("=/lib/libtsan.so.2:other.so"))))
	r.Expect(p.Fixes[0].Caution).To(HavePrefix("a shell that inherits the variable can crash"))
}

func TestFixIsWithheldIfItShrinksStacksOrTheLoaderIgnoresIt(t *testing.T) {
	r := newTestRoot(t, glibc236)
	r.add("/lib/large.so", libraryWithTLS(elffile.InitialExec, 64<<10))
	r.add("/lib/huge.so", libraryWithTLS(elffile.InitialExec, 8<<20))
	r.Expect(r.predict(scenarioLoading("large.so")).Fixes[0].Caution).To(ContainSubstring("each new thread's stack"))
	r.Expect(r.predict(scenarioLoading("huge.so"))).
		To(And(withholdFix(statictls.Tune, "stack"), withholdFix(statictls.Preload, "stack")))

	r.Expect(os.Chmod(r.root+"/program", 0o644|os.ModeSetuid)).To(Succeed())
	r.Expect(r.predict(scenarioLoading("large.so"))).
		To(And(withholdFix(statictls.Tune, "set-user-ID"), withholdFix(statictls.Preload, "set-user-ID")))
}
