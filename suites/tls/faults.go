package tls

import (
	"fmt"
	"strings"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/suites/internal/glibcmalloc"
)

const failedDlopenSources = "POSIX.1-2017, dlopen and dlerror; glibc, elf/dl-open.c, _dl_open; " +
	"musl, ldso/dynlink.c, dlopen"

// These checks use fault injection. A sweep (see faults_sweep.go) repeats one libc call, and makes each allocation or
// system call inside it fail in turn. A situation is one test case of the probe: a call, and the state in which it is
// made. Each situationFaults says what is made to fail in one situation, with each libc.
func init() {
	suite.Check("faults-dlopen",
		"whichever allocation or system call fails, dlopen works or changes nothing, and a retry works",
		ImplementationDefined, withFaultInjection(), Cites(failedDlopenSources),
		sweepsFindNoProblem(dlopenFaultsProbe,
			situationFaults{name: "dependency", glibc: allocationsAndSystemCalls, musl: allocationsAndSystemCalls},
			situationFaults{name: "loaded_dependency", glibc: onlyAllocations, musl: allocationsAndSystemCalls},
			situationFaults{name: "descriptors", musl: onlyAllocations},
			situationFaults{name: "made_global", glibc: onlyAllocations},
			situationFaults{name: "id_gap", glibc: onlyAllocations},
			situationFaults{name: "dlclose", glibc: onlySystemCalls},
		))

	// This check skips bullseye. Before glibc 2.34, a new thread's block is not initialised if its module id is both
	// the highest id and the first id of a slotinfo chunk.
	suite.Check("faults-dlopen-growth",
		"whichever allocation fails, a dlopen that must grow the slotinfo list and the DTV corrupts nothing",
		ImplementationDefined, withFaultInjection(Glibc, Since(target.Bookworm)),
		Cites("glibc, elf/dl-tls.c, _dl_add_to_slotinfo and _dl_resize_dtv"),
		sweepsFindNoProblem(dlopenFaultsProbe, situationFaults{name: "growth", glibc: onlyAllocations}))

	suite.Check("faults-generated-dlopen",
		"whichever allocation or system call fails, a dlopen of generated libraries works or changes nothing",
		ImplementationDefined, withFaultInjection(), Cites(failedDlopenSources),
		func(g *Guest) {
			// dlmopen loads another libc for the new namespace, which makes each attempt slow.
			if g.Is(Glibc) && g.Effort() > 1 {
				sweep{dlopenFaultsProbe, "namespace", allocations}.expectNoProblem(g, g.Seed())
			}
			for i := range g.Effort() {
				kind := allocationsAndSystemCalls[i%len(allocationsAndSystemCalls)]
				sweep{dlopenFaultsProbe, "generated", kind}.expectNoProblem(g.As(fmt.Sprint(i)), g.Seed()+uint64(i))
			}
		})

	suite.Check("faults-pthread-create",
		"whichever inner call fails, pthread_create works or returns the right error without a leak, and a retry works",
		ImplementationDefined, withFaultInjection(),
		Cites("POSIX.1-2017, pthread_create; glibc, nptl/allocatestack.c; musl, src/thread/pthread_create.c"),
		sweepsFindNoProblem(threadFaultsProbe,
			situationFaults{name: "first_thread", glibc: onlySystemCalls, musl: onlySystemCalls},
			situationFaults{name: "new_stack", glibc: allocationsAndSystemCalls, musl: onlySystemCalls},
			situationFaults{name: "cached_stack", glibc: allocationsAndSystemCalls},
			situationFaults{name: "own_stack", glibc: allocationsAndSystemCalls, musl: onlySystemCalls},
			situationFaults{name: "tls_storage", glibc: onlyAllocations},
			situationFaults{name: "attributes", glibc: onlySystemCalls, musl: onlySystemCalls},
		))

	suite.Check("faults-fork",
		"a failed fork sets errno, runs the parent's handlers and releases its locks, and a retry works",
		Required, withFaultInjection(), Cites("POSIX.1-2017, fork and pthread_atfork"),
		sweepsFindNoProblem(threadFaultsProbe,
			situationFaults{name: "fork_alone", glibc: onlySystemCalls, musl: onlySystemCalls},
			situationFaults{name: "fork", glibc: onlySystemCalls, musl: onlySystemCalls},
		))

	// This check is only for glibc. musl allocates every thread's block in dlopen, so a first access makes no
	// allocation or system call that could fail.
	suite.Check("faults-first-access",
		"whichever inner call fails, a first TLS access finds an initialised block or exits with glibc's message",
		ImplementationDefined, withFaultInjection(Glibc), Cites(c11ThreadStorage+"; glibc, elf/dl-tls.c, oom"),
		sweepsFindNoProblem(threadFaultsProbe,
			situationFaults{name: "access_classic", glibc: allocationsAndSystemCalls},
			situationFaults{name: "access_descriptor", glibc: allocationsAndSystemCalls},
		))

	suite.Check("faults-error-numbers",
		"a call whose allocation or system call fails reports that error, and free and strerror keep errno",
		ImplementationDefined, withFaultInjection(),
		Cites("POSIX.1-2024, 2.3 Error Numbers, and each function's ERRORS"),
		func(g *Guest) {
			// The probe makes more calls than callsWithFaults lists. Whether the unlisted calls make a system call
			// depends on the state of the heap, so their facts vary and are not recorded.
			facts := g.Unrecorded().Probe("tls/faults/errors.c", glibcmalloc.WithoutHugePages)
			for _, call := range callsWithFaults(g) {
				injected, problem := call+".injected", call+".problem"
				Expect(g.ObserveText(injected, facts.Text(injected))).To(HaveFact(injected, Yes))
				Expect(g.ObserveText(problem, facts.Text(problem))).To(HaveFact(problem, Equal("none")))
			}
		})
}

// callsWithFaults returns a label CALL.KIND for each call of tls/faults/errors.c. KIND is what the probe makes fail
// inside the call: an allocation or a system call.
func callsWithFaults(g *Guest) (labels []string) {
	add := func(kind faultKind, calls string) {
		for call := range strings.FieldsSeq(calls) {
			labels = append(labels, fmt.Sprintf("%s.%s", call, kind))
		}
	}

	add(allocations, "strdup getcwd realpath fopen fmemopen getline opendir scandir dlerror")
	add(systemCalls, "free malloc calloc realloc memalign getcwd realpath fopen getline opendir scandir posix_madvise")
	add(systemCalls, "posix_spawn thrd_create")
	if g.Is(Musl) {
		add(allocations, "pthread_atfork")
	} else {
		add(allocations, "strerror")
	}
	return labels
}
