package history

import (
	"hash/fnv"
	"math/rand/v2"
	"slices"
)

// Target is what the generator must know about the libc under test.
type Target struct {
	Glibc bool
	// HasChunkStartBug is set if the libc has the bug that StaticAtChunkStart reproduces, at the first module id of a
	// slotinfo chunk.
	HasChunkStartBug bool
	// TLSVariant is the ABI's ELF TLS variant, 1 or 2.
	TLSVariant int
}

// Generator makes histories (sequences of loader calls and TLS accesses) from a list of scenarios. A scenario is a
// function that writes one history, and makes its own random choices.
type Generator struct {
	name      string
	scenarios []func(*builder)
}

// Round returns one history for each scenario. Each round number gives other random choices. The same arguments always
// give the same histories.
func (g Generator) Round(target Target, seed uint64, round int) []Script {
	scripts := make([]Script, len(g.scenarios))
	for i, scenario := range g.scenarios {
		hash := fnv.New32a()
		hash.Write([]byte(g.name))

		stream := uint64(hash.Sum32())<<32 ^ uint64(round)<<8 ^ uint64(i)
		b := &builder{Target: target, random: rand.New(rand.NewPCG(seed, stream)), round: round}
		scenario(b)
		scripts[i] = b.script
	}
	return scripts
}

// builder writes one history. It tracks the threads and the open libraries only so that it can choose steps that have
// an effect.
type builder struct {
	Target
	random *rand.Rand
	round  int

	script         Script
	lastLibrary    int
	startupBytes   int    // an upper bound of the size of the preloaded libraries' TLS
	libraryPool    []int  // the libraries that random steps choose from
	unclosedOpens  []Step // the open steps that have no close step yet
	threads        []int  // the running threads, except the main thread
	namespaceCount int    // random steps use this many namespaces of dlmopen
	nesting        int    // how many calls of captureBody are in progress
}

func pick[T any](b *builder, choices ...T) T { return choices[b.random.IntN(len(choices))] }

func shuffled[T any](b *builder, items []T) []T {
	items = slices.Clone(items)
	b.random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

func (b *builder) oneIn(n int) bool { return b.random.IntN(n) == 0 }

func (b *builder) randomBetween(low, high int) int { return low + b.random.IntN(high-low+1) }

// randomSubset selects each flag with a chance of one in n.
func (b *builder) randomSubset(n int, flags ...Flag) []Flag {
	return slices.DeleteFunc(slices.Clone(flags), func(Flag) bool { return !b.oneIn(n) })
}

func (b *builder) add(step Step) { b.script = append(b.script, step) }

// captureBody calls write, and returns the steps that it added instead of leaving them in the history. They become the
// body of another step, such as the steps to run in a constructor.
func (b *builder) captureBody(write func()) Script {
	outer := b.script
	b.script = nil
	b.nesting++
	write()
	b.nesting--

	body := b.script
	b.script = outer
	return body
}

func (b *builder) anyThread() int { return pick(b, append([]int{0}, b.threads...)...) }

func (b *builder) open(library int, flags ...Flag) {
	b.addOpen(Step{Library: library, Flags: flags})
}

// addOpen adds an open step, with a random thread and a random binding mode.
func (b *builder) addOpen(step Step) {
	step.Verb, step.Thread, step.Flags = Open, b.anyThread(), append(b.randomSubset(3, Lazy), step.Flags...)
	b.add(step)
	b.unclosedOpens = append(b.unclosedOpens, step)
}

// openBroken opens a library with immediate binding, so that an undefined function makes the dlopen fail.
func (b *builder) openBroken(library int, flags ...Flag) {
	b.add(Step{Verb: Open, Thread: b.anyThread(), Library: library, Flags: flags})
}

func (b *builder) close(library int) { b.addClose(Step{Library: library}) }

func (b *builder) addClose(step Step) {
	step.Verb, step.Thread = Close, b.anyThread()
	b.add(step)

	index := slices.IndexFunc(b.unclosedOpens,
		func(o Step) bool { return o.Library == step.Library && o.Namespace == step.Namespace })
	if index >= 0 {
		b.unclosedOpens = slices.Delete(b.unclosedOpens, index, index+1)
	}
}

// accessMethods chooses how a step finds the address of a thread-local variable. It usually chooses only one or two
// methods. Only a thread's first access makes the loader allocate the block, so each method must sometimes come first.
func (b *builder) accessMethods() []Flag {
	return pick(b, []Flag{ByExport}, []Flag{ByExport}, []Flag{ByLocal, ByImport}, []Flag{ByImport, ByExport},
		[]Flag{ByDlsym, ByIteratePhdr}, []Flag{ByTLSGetAddr}, []Flag{ByIteratePhdr}, []Flag{ByAllMethods})
}

// touch makes a thread access one library's TLS block.
func (b *builder) touch(thread, library int, methods ...Flag) {
	if len(methods) == 0 {
		methods = b.accessMethods()
	}
	b.add(Step{Verb: Touch, Thread: thread, Library: library, Flags: methods})
}

// touchAll makes a thread access the TLS block of every library.
func (b *builder) touchAll(thread int, methods ...Flag) {
	b.add(Step{Verb: TouchAll, Thread: thread, Flags: methods})
}

// touchAllInAllThreads makes every thread access every library's TLS block. One of the threads uses every access
// method.
func (b *builder) touchAllInAllThreads() {
	for _, thread := range shuffled(b, append([]int{0}, b.threads...)) {
		b.touchAll(thread, pick(b, ByExport, ByLocal), ByImport)
	}
	b.touchAll(b.anyThread(), ByAllMethods)
}

// startThread starts a thread with a random kind of stack, and returns it.
func (b *builder) startThread() int {
	step := Step{Flags: b.randomSubset(4, UserStack, Detached, NoGuard, LibcState), StackUsed: 2048}
	if b.oneIn(2) || slices.Contains(step.Flags, UserStack) {
		step.StackSize = b.smallStack() + pick(b, 0, 0, 16, 48, 4096, 1<<16)
	}
	return b.addStart(step)
}

// smallStack is a stack size that is enough for any step. It is larger for glibc, because only glibc subtracts the
// static TLS from a thread's stack size.
func (b *builder) smallStack() int {
	if b.Glibc {
		return 128<<10 + (b.startupBytes+4095)&^4095
	}
	return 32 << 10
}

// startDefaultThread starts a thread with default attributes. On glibc it reuses the cached stack of the last such
// thread that ended.
func (b *builder) startDefaultThread() int { return b.addStart(Step{}) }

func (b *builder) addStart(step Step) int {
	step.Verb, step.Thread, step.TargetThread = StartThread, b.anyThread(), 1
	for slices.Contains(b.threads, step.TargetThread) {
		step.TargetThread++
	}
	if step.TargetThread == maxThreads {
		return 0
	}

	b.add(step)
	b.threads = append(b.threads, step.TargetThread)
	return step.TargetThread
}

func (b *builder) stopThread(thread int) { b.stopThreadWith(thread, nil) }

func (b *builder) stopThreadWith(thread int, keyDestructor Script) {
	b.threads = slices.DeleteFunc(b.threads, func(t int) bool { return t == thread })
	b.add(Step{Verb: StopThread, Thread: b.anyThread(), TargetThread: thread, Body: keyDestructor})
}

// touchInNewThread starts a thread that accesses some libraries and ends.
func (b *builder) touchInNewThread(libraries ...int) {
	thread := b.startDefaultThread()
	for _, library := range libraries {
		b.touch(thread, library, ByImport, ByExport)
	}
	b.stopThread(thread)
}

func (b *builder) fork(thread int, child func()) {
	unclosedOpens, threads := slices.Clone(b.unclosedOpens), b.threads
	// The child has only the forking thread. A step that names any other thread runs in the current thread instead.
	b.threads = slices.DeleteFunc(slices.Clone(threads), func(t int) bool { return t != thread })
	body := b.captureBody(child)
	b.unclosedOpens, b.threads = unclosedOpens, threads

	b.add(Step{Verb: Fork, Thread: thread, Body: body})
}

func (b *builder) repeat(count int, cycle func()) {
	b.add(Step{Verb: Repeat, Count: count, Body: b.captureBody(cycle)})
}
