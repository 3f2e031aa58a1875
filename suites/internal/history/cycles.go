package history

// Cycles generates test cases that repeat dlopen, dlclose and pthread_create calls that should leave the loader's state
// unchanged, so that any leak accumulates and is detected.
var Cycles = Generator{"cycles", []func(*builder){cycleLoads, cycleFailures, cycleThreads}}

// cycleCount returns a number of repetitions that is enough to show a memory leak. Some test cases repeat more than 256
// times, so that a counter of one byte would overflow.
func (b *builder) cycleCount() int {
	if b.round%8 == 3 {
		return 300
	}
	return 7
}

// cycleLoads keeps one library loaded at all times, so that freed module ids leave gaps below the highest id.
func cycleLoads(b *builder) {
	first := b.writeDepChain(2, func() Spec { return b.loadableTLSSpec(b.dynamicModel()) })
	second := b.writeLibrary(b.tlsSpecOfSize(Descriptor, 600, pick(b, 8, 64)))
	thread := b.startThread()
	b.open(first)

	b.repeat(b.cycleCount(), func() {
		b.open(second, b.randomSubset(2, Global)...)
		b.close(first)
		b.touch(thread, second, ByExport, ByLocal)
		b.open(first)
		b.close(second)
		b.touch(thread, first, ByExport, ByImport)
	})
	b.touchAllInAllThreads()
}

func cycleFailures(b *builder) {
	b.startThread()

	// musl allocates the blocks of all threads together with a library. This block is so large that malloc maps
	// separate pages for it, which makes a leak detectable.
	dependency := b.writeLibrary(b.tlsSpecOfSize(Descriptor, 140_000, 16))
	failsAtMapping := b.writeBroken(pick(b, missingFile, badFile), dependency)
	failsAtRelocation := b.writeBroken(missingFunction, dependency)
	b.repeat(b.cycleCount(), func() {
		b.openBroken(failsAtMapping)
		b.openBroken(failsAtRelocation, b.randomSubset(2, Nodelete, Global)...)
	})

	b.open(b.writeLibrary(b.anyTLSSpec()))
	b.startThread()
	b.touchAllInAllThreads()
}

func cycleThreads(b *builder) {
	library := b.writeDepChain(2, func() Spec { return b.tlsSpecOfSize(b.dynamicModel(), 600, pick(b, 8, 64)) })
	b.open(library)

	b.repeat(b.cycleCount(), func() {
		for _, flags := range [][]Flag{{LibcState, UserStack}, b.randomSubset(2, LibcState, Detached)} {
			thread := b.addStart(Step{Flags: flags})
			b.touch(thread, library, ByExport, ByImport)
			b.add(Step{Verb: ThreadLocal, Thread: thread, Library: library})
			b.stopThread(thread)
		}
	})
	b.touchAllInAllThreads()
}
