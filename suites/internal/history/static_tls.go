package history

import "slices"

// StaticTLS generates test cases that allocate and free blocks in glibc's static TLS surplus.
var StaticTLS = Generator{"static-tls", []func(*builder){freeSurplus, exhaustSurplus, moveToStaticTLS}}

// unpaddedTLSSpec describes a TLS block whose static TLS glibc frees completely at dlclose. In TLS variant II, glibc
// does not free the alignment padding, so there the block has an alignment of 1.
func (b *builder) unpaddedTLSSpec() Spec {
	spec := b.smallTLSSpec(pick(b, InitialExec, InitialExec, Descriptor))
	if b.TLSVariant == 2 {
		spec.Align, spec.AlignOffset = 1, 0
	}
	return spec
}

// freeSurplus closes libraries in reverse load order, because glibc then frees all their static TLS.
func freeSurplus(b *builder) {
	staysLoaded := b.writeLibrary(b.smallTLSSpec(InitialExec))
	roots := []int{b.writeDepChain(1, b.unpaddedTLSSpec), b.writeDepChain(2, b.unpaddedTLSSpec),
		b.writeDepChain(3, b.unpaddedTLSSpec)}
	dependency := b.writeDepChain(b.randomBetween(1, 2), b.unpaddedTLSSpec)
	broken := b.writeLibrary(b.unpaddedTLSSpec().importingFrom(dependency), CallsUndefined)

	b.addStart(Step{Flags: []Flag{UserStack}})
	b.startDefaultThread()
	b.open(staysLoaded)

	b.add(Step{Verb: CheckSurplus, Body: b.captureBody(func() {
		b.repeat(2, func() {
			order := shuffled(b, roots)
			for _, root := range order {
				b.open(root)
			}
			b.openBroken(broken, b.randomSubset(2, Nodelete, Global)...)
			b.touchAllInAllThreads()

			for _, root := range slices.Backward(order) {
				b.close(root)
			}
		})
	})})
}

// exhaustSurplus loads more static TLS than fits, and then closes libraries in random order. A new block must never
// overlap the block of a library that is still loaded.
func exhaustSurplus(b *builder) {
	if b.oneIn(2) {
		b.add(Step{Verb: SetOptionalTLS, Count: pick(b, 0, 1, 100, 2000)})
	}

	blockSpec := func() Spec {
		return b.tlsSpecOfSize(pick(b, InitialExec, InitialExec, Descriptor), b.randomBetween(1, 330),
			pick(b, 1, 1, 4, 16, 32, 64))
	}
	for range 8 {
		b.libraryPool = append(b.libraryPool, b.writeDepChain(pick(b, 1, 1, 2), blockSpec))
	}

	// Closing a library with several dependencies frees blocks that are not next to each other.
	dependencies := shuffled(b, b.libraryPool)[:maxNeeded]
	b.libraryPool = append(b.libraryPool, b.writeLibrary(Spec{Model: Traditional, Needs: dependencies}))
	b.startThread()
	b.touchInNewThread(mainProgram)

	for range 3 {
		for _, library := range shuffled(b, b.libraryPool)[:5] {
			b.open(library)
		}
		b.touchAllInAllThreads()
		for _, opened := range shuffled(b, b.unclosedOpens)[:4] {
			b.close(opened.Library)
		}
	}
	b.startThread()
	b.touchAllInAllThreads()
}

// moveToStaticTLS first loads a library that defines a variable, and then a library whose access to that variable moves
// its block to static TLS. If a thread has accessed the block in between, the block cannot move: glibc then refuses an
// initial-exec access, and resolves a TLS descriptor to dynamic TLS.
func moveToStaticTLS(b *builder) {
	b.startThread()
	b.touchInNewThread(mainProgram)

	for _, model := range []Model{InitialExec, Descriptor} {
		for _, accessed := range []bool{false, true} {
			definer := b.writeLibrary(b.tlsSpecOfSize(Traditional, pick(b, 24, 150), 8))
			user := b.writeLibrary(Spec{Model: model}.importingFrom(definer))

			b.open(definer, b.randomSubset(2, Global)...)
			threadBetweenLoads := b.startThread()
			if accessed {
				b.touch(b.anyThread(), definer, pick(b, ByExport, ByDlsym))
			}

			b.open(user)
			b.touch(threadBetweenLoads, pick(b, user, definer), ByImport, ByIteratePhdr)
			b.touchInNewThread(user, definer)
			b.touchAllInAllThreads()

			b.close(pick(b, user, definer))
			b.stopThread(threadBetweenLoads)
		}
	}
	b.touchAllInAllThreads()
}
