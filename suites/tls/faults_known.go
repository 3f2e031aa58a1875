package tls

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// knownFaultBug is a bug that fault injection finds in stock glibc. A sweep (see faults_sweep.go) makes each allocation
// or system call inside a libc call fail in turn. The bug has a check of its own, and the other checks ignore it.
type knownFaultBug struct {
	// These are the id of that check, what it asserts, and what it cites.
	check, claim, source string
	triggeredBy          sweep
	// patterns match the descriptions that tls/faults/sweep.h prints for the failures that this bug causes.
	patterns []string
	// ignoredByOtherSweeps is set if every other sweep must ignore the patterns. The patterns must then include the
	// call's error, so that they match no other bug.
	ignoredByOtherSweeps bool
	// exceptSituation names a test case of the probe that cannot have the bug. Its sweeps do not ignore the patterns.
	exceptSituation string
	// needsNewProcess is set if an earlier failure in the same process hides the bug.
	needsNewProcess bool
	// The glibc versions that added and fixed the bug. Either may be empty.
	addedIn, fixedIn string
	exceptABIs       []target.ABI
}

var knownFaultBugs = []knownFaultBug{
	{
		check: "failed-dlopen-unmaps", claim: "a dlopen that cannot map a later segment unmaps the earlier ones",
		source:      "glibc, elf/dl-load.c, _dl_map_object_from_fd",
		triggeredBy: sweep{dlopenFaultsProbe, "id_gap", systemCalls}, ignoredByOtherSweeps: true,
		patterns: []string{
			"*leaves a mapping*failed to map segment*", "*leaves a mapping*cannot map zero-fill*",
			"*leaves a mapping*cannot change memory protections*",
		},
	},
	{
		check: "failed-dlopen-search-list", claim: "after a dlopen could not allocate its search list, a retry works",
		source:      "glibc, elf/dl-deps.c, _dl_map_object_deps",
		triggeredBy: sweep{dlopenFaultsProbe, "loaded_dependency", allocations}, ignoredByOtherSweeps: true,
		patterns: []string{
			"*the call*fails*cannot allocate symbol search list*", "*the call*fails*cannot allocate dependency list*",
			"*the call*fails*'out of memory', when allocation*and all later ones*",
		},
	},
	{
		check: "failed-dlopen-nodelete", claim: "a failed dlopen does not leave a NODELETE library loaded",
		source:      "glibc, elf/dl-open.c, dl_open_worker_begin",
		triggeredBy: sweep{dlopenFaultsProbe, "id_gap", allocations}, ignoredByOtherSweeps: true,
		patterns: []string{"*left a library loaded*cannot allocate address lookup data*"},
	},
	{
		check: "failed-dlopen-rollback", claim: "a failed dlopen unloads its libraries even if no memory is left",
		source:      "glibc, elf/dl-close.c, _dl_close_worker",
		triggeredBy: sweep{dlopenFaultsProbe, "shared_dependency", allocations}, ignoredByOtherSweeps: true,
		patterns:        []string{"*left a library loaded*'out of memory', when allocation*and all later ones*"},
		needsNewProcess: true,
	},
	{
		check: "failed-dlopen-frees-message", claim: "dlerror does not leak its message about a lack of memory",
		source:      "glibc, dlfcn/dlerror.c",
		triggeredBy: sweep{dlopenFaultsProbe, "id_gap", allocations}, ignoredByOtherSweeps: true, fixedIn: "2.34",
		patterns: []string{"*leaves a heap block*'out of memory'*"},
	},
	{
		check: "failed-dlopen-descriptor", claim: "a dlopen that cannot allocate for a TLS descriptor does not crash",
		source:      "glibc, elf/tlsdeschtab.h, _dl_make_tlsdesc_dynamic",
		triggeredBy: sweep{dlopenFaultsProbe, "descriptors", allocations}, patterns: []string{"signal 11 *"},
		exceptABIs: []target.ABI{target.X32}, // TLSDESC is broken there: see the check tlsdesc-finds-block
	},
	{
		check: "failed-dlclose-unlocks", claim: "a dlclose that cannot allocate releases the loader's lock",
		source:      "glibc, elf/dl-close.c, _dl_close_worker",
		triggeredBy: sweep{dlopenFaultsProbe, "dlclose", allocations},
		patterns:    []string{"deadlock*cannot create scope list*"},
	},
	{
		check: "failed-pthread-create-defaults", claim: "pthread_create returns EAGAIN if it cannot copy the defaults",
		source:      "POSIX.1-2017, pthread_create, ERRORS",
		triggeredBy: sweep{threadFaultsProbe, "default_attributes", allocations},
		patterns:    []string{"*pthread_create returns 12 *"},
	},
	{
		check: "failed-pthread-create-frees-stack", claim: "if clone fails, pthread_create frees or reuses the stack",
		source:      "glibc, nptl/pthread_create.c, __pthread_create_2_1",
		triggeredBy: sweep{threadFaultsProbe, "new_stack", systemCalls}, ignoredByOtherSweeps: true, addedIn: "2.43",
		patterns: []string{"*each failure of clone leaves*with error '11 in step*"}, exceptSituation: "own_stack",
	},
}

// firstAccessSetsErrno matches the bug that errno/first-tls-access-preserves tests for.
const firstAccessSetsErrno = "*the first access left errno 12*when system_call*"

func init() {
	for _, bug := range knownFaultBugs {
		scope := withFaultInjection(Glibc, Except(ABI(bug.exceptABIs...)))
		suite.Check(bug.check, bug.claim, ImplementationDefined, scope, Cites(bug.source), func(g *Guest) {
			const seed = 0
			mode := "find" // stop at the first failure that matches a pattern
			if bug.needsNewProcess {
				mode = "find-alone"
			}

			facts := bug.triggeredBy.run(g, mode, seed, bug.patterns...)
			Expect(facts).To(HaveFacts(Want{"injected": Yes, "known_bug": No}))
			if !bug.ignoredByOtherSweeps {
				Expect(facts).To(HaveFact("problem", Equal("none")))
			}
		})
	}
}

func (bug knownFaultBug) isInLibcOf(g *Guest) bool {
	return (bug.addedIn == "" || g.LibcAtLeast(bug.addedIn)) && (bug.fixedIn == "" || !g.LibcAtLeast(bug.fixedIn))
}

// knownFaultPatterns returns patterns for the known problems that a sweep must ignore.
func (s sweep) knownFaultPatterns(g *Guest) []string {
	if !g.Is(Glibc) {
		return nil
	}

	patterns := []string{firstAccessSetsErrno}
	for _, bug := range knownFaultBugs {
		if bug.ignoredByOtherSweeps && bug.isInLibcOf(g) && bug.exceptSituation != s.situation {
			patterns = append(patterns, bug.patterns...)
		}
	}
	return patterns
}
