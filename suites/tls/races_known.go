package tls

import (
	"slices"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// A race pauses a first operation many times. every(n, op) makes another thread start a second operation (a
// "contender") at every nth pause. These pairs of operations fail in some stock libcs. On those libcs, the checks of
// races.go leave the pairs out, so that a known bug does not hide another race.
func init() {
	suite.Check("race-static-tls-of-new-thread",
		"a thread that is being created sees the initial values of a library that is loaded into static TLS",
		Required, withSingleStepping(Glibc), Cites(threadSafetySources),
		func(g *Guest) {
			expectKnownBugPairsPass(g, newRace(opCreateThread, atStores, every(1, opDlopenStaticTLS)))
		})

	// For later releases, the checks of races.go include these pairs.
	suite.Check("race-module-table",
		"thread creation and TLS access work while another thread loads or unloads an unrelated library",
		Required, withSingleStepping(Glibc, Except(Since(target.Bookworm))), Cites(threadSafetySources),
		func(g *Guest) {
			expectKnownBugPairsPass(g,
				newRace(opDlopenStaticTLS, atStores, every(1, opCreateThread)),
				newRace(opCreateThread, atLoadsAndStores, every(32, opDlclose)),
				newRace(opFirstAccess, atLoadsAndStores, every(32, opDlclose)))
		})

	suite.Check("race-keys-with-fork",
		"a forked child can use pthread keys, even if another thread was creating or deleting one",
		ImplementationDefined, withSingleStepping(Musl), Cites("musl, src/process/fork.c"),
		func(g *Guest) {
			expectKnownBugPairsPass(g, newRace(opPthreadKey, atStores, every(1, opFork)))
		})

	suite.Check("race-exit-with-fork", "fork does not deadlock with the exit of a thread that has a dlerror message",
		Required, withSingleStepping(Musl), Cites(threadSafetySources),
		func(g *Guest) {
			expectKnownBugPairsPass(g, newRace(opExitThread, atStores, every(1, opFork)))
		})
}

var loadsAndUnloads = []operation{
	opDlopen, opDlopenStaticTLS, opDlopenInitialExecUser, opDlopenSame, opDlopenFailing, opDlclose,
}

// withoutKnownRaces removes the second operations that would trigger the bug of tls/race-exit-with-fork or
// tls/race-module-table, if the libc has that bug.
func withoutKnownRaces(g *Guest, r race) race {
	if g.Is(Musl) && !g.LibcAtLeast("1.2.4") && r.first == opFork {
		return r.without(opExitThread)
	}
	if !g.Is(Glibc) || g.LibcAtLeast("2.34") {
		return r
	}

	switch r.first {
	case opCreateThread, opCreateOnCachedStack, opCreateOnUserStack:
		return r.without(loadsAndUnloads...)
	case opFirstAccess, opFirstTLSDESCAccess, opRepeatAccess:
		return r.without(opDlclose)
	default:
		if r.has(loadsAndUnloads...) {
			return r.without(opCreateThread)
		}
		return r
	}
}

// splitKnownBugPair splits a race whose second operations both create a thread and load static TLS. Those two
// operations can block on one lock and then overlap, which triggers glibc's bug of tls/race-static-tls-of-new-thread.
func splitKnownBugPair(g *Guest, r race) []race {
	hasContender := func(second operation) bool { return len(r.without(second).contenders) < len(r.contenders) }
	if !g.Is(Glibc) || !hasContender(opCreateThread) || !hasContender(opDlopenStaticTLS) {
		return []race{r}
	}

	onlyCreate := r
	onlyCreate.contenders = slices.DeleteFunc(slices.Clone(r.contenders), func(c contender) bool {
		return c.operation != opCreateThread
	})
	return []race{r.without(opCreateThread), onlyCreate}
}

// avoidFailureAtChunkEnd avoids the glibc bug of tls/failed-dlopen-many-modules, which needs no second thread. That bug
// occurs if a library that fails to load gets the first module id after the first slotinfo chunk. Loading more modules
// before the race moves the library past that id.
func avoidFailureAtChunkEnd(g *Guest, r race) race {
	if g.Is(Glibc) && r.has(opDlopenFailing) && r.extraModules >= almostFullChunk {
		r.extraModules = slotinfoEntries
	}
	return r
}

// knownRaceOptions stops forked children from using pthread keys if the libc has the bug of tls/race-keys-with-fork.
// tls/race-keys-with-fork itself still uses the keys.
func knownRaceOptions(g *Guest, races []race) []Option {
	if g.Is(Musl) && !g.LibcAtLeast("1.2.4") && races[0].first != opPthreadKey {
		return []Option{Env("NO_KEYS_IN_CHILD", "1")}
	}
	return nil
}
