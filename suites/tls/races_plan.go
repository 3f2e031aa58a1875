package tls

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// operation names one side of a race. A race pauses its first operation at many points, called stops, and starts second
// operations in other threads during those pauses. The names are those of tls/races/first.h and tls/races/second.h.
type operation string

const (
	opDlopen           operation = "dlopen"
	opDlopenStatic     operation = "dlopen_static"
	opDlopenStaticUser operation = "dlopen_static_user"
	opDlopenSame       operation = "dlopen_same"
	opDlopenFailing    operation = "dlopen_failing"
	opDlclose          operation = "dlclose"
	opCreate           operation = "create"
	opCreateOwnStack   operation = "create_own_stack"
	opCreateCached     operation = "create_cached_stack"
	opExit             operation = "exit"
	opJoin             operation = "join"
	opFirstAccess      operation = "first_access"
	opFirstDescriptor  operation = "first_descriptor"
	opAllocateBlock    operation = "allocate_block"
	opOldAccess        operation = "old_access"
	opDlsym            operation = "dlsym"
	opIteratePhdr      operation = "dl_iterate_phdr"
	opKey              operation = "key"
	opFork             operation = "fork"
	opSignal           operation = "signal"
)

// stopKind says at which accesses to shared memory the first operation stops.
type stopKind string

const (
	atStores   stopKind = "stores"
	atAccesses stopKind = "all"
)

// contender is a second operation, which another thread starts while the first operation is stopped. It starts once in
// every `period` stops, unless its previous run is still blocked.
type contender struct {
	operation operation
	period    int
}

// oneRunPerStop is a special period. The race is run again for each stop, and in each run the contender starts only at
// that one stop.
const oneRunPerStop = 0

func every(period int, operations ...operation) (contenders []contender) {
	for _, second := range operations {
		contenders = append(contenders, contender{second, period})
	}
	return contenders
}

// race is one run of a first operation, with all its contenders.
type race struct {
	first      operation
	stops      stopKind
	contenders []contender
	// loopIterations limits the stops in a loop: only the stops in its first loopIterations iterations count towards
	// the contenders' periods.
	loopIterations int
	// skippedStops is the number of stops before any contender starts.
	skippedStops int
	// extraModules are loaded after the threads have started.
	extraModules int
}

func newRace(first operation, stops stopKind, contenders ...[]contender) race {
	return race{first: first, stops: stops, contenders: slices.Concat(contenders...), loopIterations: 1}
}

func (r race) withExtraModules(count int) race {
	r.extraModules = count
	return r
}

// has reports whether the first operation or a contender is one of the given operations.
func (r race) has(operations ...operation) bool {
	return slices.Contains(operations, r.first) || len(r.without(operations...).contenders) < len(r.contenders)
}

// without returns the race without the contenders that run the given operations.
func (r race) without(operations ...operation) race {
	r.contenders = slices.DeleteFunc(slices.Clone(r.contenders), func(second contender) bool {
		return slices.Contains(operations, second.operation)
	})
	return r
}

// argument describes the race for tls/races/interleave.c. Each contender starts within its first period, at a random
// stop.
func (r race) argument(random *rand.Rand) string {
	words := []string{fmt.Sprint(r.first, " ", r.stops, " ", r.loopIterations, " ", r.extraModules)}
	for _, second := range r.contenders {
		firstStop := 1 + r.skippedStops + random.IntN(max(second.period, 1))
		words = append(words, fmt.Sprint(second.operation, " ", firstStop, " ", second.period))
	}
	return strings.Join(words, " ")
}

const (
	// slotinfoEntries is about the number of modules that fit in the first chunk of glibc's slotinfo list.
	slotinfoEntries = 64
	// almostFullChunk is a number of extra modules that leaves a few entries of that chunk for the race's libraries.
	almostFullChunk = slotinfoEntries - 12
)

// varied returns a random variation of the race, for runs with a higher effort. The variation may have fewer contenders
// (so that they cannot hide each other's effects), other periods, stops at memory reads as well as writes, or a number
// of modules at which the DTV or glibc's slotinfo list has to grow.
func (r race) varied(random *rand.Rand) race {
	if r.contenders[0].period == oneRunPerStop {
		return r
	}

	r.contenders = slices.Clone(r.contenders)
	random.Shuffle(len(r.contenders), func(i, j int) {
		r.contenders[i], r.contenders[j] = r.contenders[j], r.contenders[i]
	})
	r.contenders = r.contenders[:1+random.IntN(len(r.contenders))]
	for i := range r.contenders {
		r.contenders[i].period = 1 + random.IntN(r.contenders[i].period+1)
	}

	r.loopIterations = 1 + random.IntN(8)

	switch random.IntN(6) {
	case 0:
		r.stops, r.loopIterations = atAccesses, 1
		for i := range r.contenders {
			r.contenders[i].period *= 4 // there are many more memory reads than writes
		}
	case 1:
		r.extraModules = dtvSurplus - 6 + random.IntN(8)
	case 2:
		r.extraModules = almostFullChunk + random.IntN(10)
	case 3:
		r.contenders, r.skippedStops = every(oneRunPerStop, r.contenders[0].operation), random.IntN(100)
	}
	return r
}
