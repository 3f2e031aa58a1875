package tls

import (
	. "github.com/abilab-dev/abilab/harness"
)

const threadSafetySources = "POSIX.1-2017, 2.9.1 Thread-Safety; " + c11ThreadStorage

// Each race runs a first operation, and pauses it at accesses to shared memory. Each pause is called a stop. A
// contender is a second operation that another thread starts during a stop. A contender that blocks on a lock takes
// almost no time, so it can start at every stop. A contender that runs to its end takes milliseconds under emulation,
// so it starts less often, unless the bug that it tests for may occur at only one stop.
func init() {
	suite.Check("race-during-dlopen",
		"other threads can use TLS, call the loader and create threads at each step of dlopen",
		Required, withSingleStepping(), Cites(threadSafetySources),
		func(g *Guest) {
			expectNoRaces(g, byLibc(g, []race{
				newRace(opDlopen, atStores, every(1, opOldAccess, opCreate, opDlopenSame),
					every(16, opFirstAccess, opIteratePhdr, opSignal), every(32, opDlclose)),
				newRace(opDlopenStatic, atStores, every(2, opCreate),
					every(32, opDlopenStatic, opFirstAccess, opExit)),
				newRace(opDlopenFailing, atStores, every(3, opCreate, opOldAccess),
					every(32, opFirstAccess, opDlopen, opDlsym, opIteratePhdr)),
			}, []race{
				newRace(opDlopen, atStores, every(1, opOldAccess, opSignal, opCreate, opDlopenSame),
					every(16, opExit, opDlsym, opIteratePhdr)),
				newRace(opDlopenFailing, atStores, every(1, opCreate, opDlopen, opDlsym, opIteratePhdr),
					every(8, opOldAccess, opSignal)),
			}))
		})

	suite.Check("race-during-dlclose",
		"other threads can use TLS, call the loader and create threads at each step of dlclose",
		Required, withSingleStepping(Glibc), Cites(threadSafetySources),
		func(g *Guest) {
			expectNoRaces(g, []race{
				newRace(opDlclose, atStores, every(1, opOldAccess, opCreate), every(4, opIteratePhdr, opDlopenSame),
					every(16, opFirstAccess, opDlsym)),
			})
		})

	suite.Check("race-during-thread-life",
		"other threads can load libraries and start threads at each step of a thread's creation and exit",
		Required, withSingleStepping(), Cites(threadSafetySources),
		func(g *Guest) {
			expectNoRaces(g, byLibc(g, []race{
				newRace(opCreate, atAccesses, every(8, opDlopen), every(32, opDlclose, opCreate, opExit)),
				newRace(opCreateCached, atStores, every(3, opDlopenStatic, opCreate), every(16, opDlclose)),
				newRace(opExit, atStores, every(4, opCreate, opDlopenStatic, opKey)),
				newRace(opCreateOwnStack, atStores, every(4, opDlopen, opCreate)),
				newRace(opJoin, atStores, every(2, opCreate, opDlopenStatic)),
			}, []race{
				newRace(opCreate, atAccesses, every(1, opDlopen, opSignal), every(4, opCreate, opExit, opKey)),
				newRace(opExit, atStores, every(2, opDlopen, opDlsym, opCreate, opKey)),
				newRace(opKey, atAccesses, every(2, opCreate, opExit, opKey)),
			}))
		})

	suite.Check("race-during-access", "other threads can load and unload libraries at each step of a TLS access",
		Required, withSingleStepping(), Cites(threadSafetySources),
		func(g *Guest) {
			expectNoRaces(g, byLibc(g, []race{
				newRace(opFirstAccess, atAccesses, every(12, opDlopen, opFirstAccess), every(32, opDlclose)),
				newRace(opFirstDescriptor, atAccesses, every(16, opDlopenStatic, opDlclose, opFirstAccess)).
					withExtraModules(dtvSurplus),
				newRace(opAllocateBlock, atStores, every(oneRunPerStop, opDlopenStaticUser)),
				newRace(opIteratePhdr, atAccesses, every(32, opDlopen, opDlclose)),
			}, []race{
				newRace(opFirstAccess, atAccesses, every(1, opDlopen, opSignal)),
				newRace(opFirstDescriptor, atAccesses, every(1, opDlopen, opSignal)),
				newRace(opDlsym, atAccesses, every(4, opDlopen, opDlopenFailing, opSignal)),
				newRace(opIteratePhdr, atAccesses, every(4, opDlopen, opDlopenFailing)),
			}))
		})

	suite.Check("race-with-fork",
		"a forked child can use TLS and the loader, whatever another thread was doing at the fork",
		ImplementationDefined, withSingleStepping(), Cites("glibc, posix/fork.c; musl, src/process/fork.c"),
		func(g *Guest) {
			expectNoRaces(g, byLibc(g, []race{
				newRace(opDlopen, atStores, every(48, opFork)),
				newRace(opCreate, atStores, every(1, opFork)),
				newRace(opFork, atStores, every(8, opDlopen, opCreate)),
			}, []race{
				newRace(opDlopen, atStores, every(2, opFork)),
				newRace(opCreate, atStores, every(2, opFork)),
				newRace(opFork, atStores, every(4, opDlopen, opCreate, opExit)),
			}))
		})
}

func byLibc(g *Guest, glibc, musl []race) []race {
	if g.Is(Glibc) {
		return glibc
	}
	return musl
}
