package history

// AtStartup generates test cases that preload libraries, so that the loader lays out their blocks together with the
// program's.
var AtStartup = Generator{"start-up", []func(*builder){
	layOutBlocks, layOutBlocks, layOutBlocks, preloadMany, preloadLarge, constructAtStartup,
}}

// preload adds libraries that are loaded at start-up, with LD_PRELOAD. Blocks with a large alignment leave holes, which
// later small blocks may fill.
func (b *builder) preload(count int) (libraries []int) {
	for range count {
		spec := b.smallTLSSpec(b.anyModel())
		if b.oneIn(3) {
			spec = b.tlsSpecOfSize(pick(b, InitialExec, b.anyModel()), b.randomBetween(1, 200),
				pick(b, 32, 64, 128, 256, 4096))
		}
		if len(libraries) > 0 && b.oneIn(3) {
			spec.ImportsFrom = pick(b, libraries...)
		}
		libraries = append(libraries, b.writeLibrary(spec, Preloaded))
	}
	return libraries
}

// accessStartupBlocks accesses start-up blocks from dlopened libraries, and from threads with each kind of stack.
func (b *builder) accessStartupBlocks(preloaded []int) {
	b.addStart(Step{Flags: []Flag{UserStack}, StackSize: b.smallStack() + 16*b.randomBetween(0, 255)})

	// The last start-up library is at the boundary between static and dynamic TLS.
	for _, definer := range []int{preloaded[len(preloaded)-1], pick(b, append(preloaded, mainProgram)...)} {
		b.open(b.writeLibrary(Spec{Model: b.anyModel(), ImportsFrom: definer}))
	}
	b.open(b.writeLibrary(b.anyTLSSpec()))
	b.open(pick(b, preloaded...))

	b.startThread()
	b.touchAllInAllThreads()
}

func layOutBlocks(b *builder) { b.accessStartupBlocks(b.preload(b.randomBetween(1, 9))) }

// preloadMany preloads more modules than a DTV has spare entries, and sometimes more than fit in a chunk of slotinfo.
func preloadMany(b *builder) {
	count := b.randomBetween(15, 18)
	if b.round%4 == 1 {
		count = b.randomBetween(60, 66)
	}
	b.accessStartupBlocks(b.preload(count))
}

// preloadLarge preloads TLS that is larger than a small stack. A thread must still be able to use all of its stack.
func preloadLarge(b *builder) {
	preloaded := append(b.preload(1),
		b.writeLibrary(b.tlsSpecOfSize(b.anyModel(), b.randomBetween(33_000, 70_000), 64), Preloaded))

	usableStackBytes := 28 << 10
	for range 2 {
		thread := b.addStart(Step{StackSize: b.smallStack(), StackUsed: usableStackBytes,
			Flags: b.randomSubset(3, NoGuard)})
		b.touchAll(thread, ByExport)
		b.stopThread(thread)
	}
	b.accessStartupBlocks(preloaded)
}

// constructAtStartup calls the loader and accesses TLS in a constructor, before main. On glibc, malloc also accesses a
// start-up library's TLS, so the loader is entered again while it updates or grows a DTV.
func constructAtStartup(b *builder) {
	preloaded := b.preload(3)
	if b.Glibc {
		b.writeLibrary(b.smallTLSSpec(Traditional), Preloaded, UsedByMalloc)
	}

	b.add(Step{Verb: Startup, BodyLibrary: pick(b, preloaded...), Body: b.captureBody(func() {
		b.touchAll(b.startThread(), ByExport, ByImport)
		b.open(pick(b, preloaded...))
		b.writeDepGraph(3)
		b.addRandomSteps(8, 6)
		b.touchAllInAllThreads()
	})})
	b.touchAllInAllThreads()

	longChain := b.writeDepChain(16, func() Spec { return b.smallTLSSpec(Traditional) })
	for range 2 {
		b.open(longChain)
		b.touch(b.anyThread(), longChain, ByExport, ByImport)
		b.touch(0, longChain, ByExport, ByImport)
		b.close(longChain)
		b.touchAll(0, ByExport)
	}
	b.touchAllInAllThreads()
}
