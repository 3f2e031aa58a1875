package history

import "slices"

// StaticTLS allocates and frees blocks in glibc's static TLS surplus.
var StaticTLS = Generator{"static-tls", []func(*builder){freeSurplus, exhaustSurplus, moveToStaticTLS}}

// unpaddedBlock returns a block whose static TLS glibc frees completely at dlclose. In TLS variant II, glibc does not
// free the alignment padding, so there the block has an alignment of 1.
func (b *builder) unpaddedBlock() Spec {
	spec := b.smallBlock(pick(b, InitialExec, InitialExec, Descriptor))
	if b.TLSVariant == 2 {
		spec.Align, spec.AlignOffset = 1, 0
	}
	return spec
}

// freeSurplus closes libraries in reverse load order, because glibc then frees all their static TLS.
func freeSurplus(b *builder) {
	staysLoaded := b.writeLibrary(b.smallBlock(InitialExec))
	roots := []int{b.writeChain(1, b.unpaddedBlock), b.writeChain(2, b.unpaddedBlock), b.writeChain(3, b.unpaddedBlock)}
	needed := b.writeChain(b.between(1, 2), b.unpaddedBlock)
	broken := b.writeLibrary(b.unpaddedBlock().using(needed), CallsAbsent)

	b.addStart(Step{Flags: []Flag{UserStack}})
	b.startDefaultThread()
	b.open(staysLoaded)

	b.add(Step{Verb: CheckSurplus, Body: b.body(func() {
		b.repeat(2, func() {
			order := shuffled(b, roots)
			for _, root := range order {
				b.open(root)
			}
			b.openBroken(broken, b.randomSubset(2, Nodelete, Global)...)
			b.checkAll()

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

	block := func() Spec {
		return b.blockOfSize(pick(b, InitialExec, InitialExec, Descriptor), b.between(1, 330),
			pick(b, 1, 1, 4, 16, 32, 64))
	}
	for range 8 {
		b.pool = append(b.pool, b.writeChain(pick(b, 1, 1, 2), block))
	}

	// Closing a library with several dependencies frees blocks that are not next to each other.
	group := shuffled(b, b.pool)[:maxNeeded]
	b.pool = append(b.pool, b.writeLibrary(Spec{Model: Traditional, Needs: group}))
	b.startThread()
	b.touchInNewThread(program)

	for range 3 {
		for _, library := range shuffled(b, b.pool)[:5] {
			b.open(library)
		}
		b.checkAll()
		for _, opened := range shuffled(b, b.opens)[:4] {
			b.close(opened.Library)
		}
	}
	b.startThread()
	b.checkAll()
}

// moveToStaticTLS first loads a library that defines a variable, and then a library whose access to that variable moves
// its block to static TLS. If a thread has accessed the block in between, the block cannot move: glibc then refuses an
// initial-exec access, and resolves a TLS descriptor to dynamic TLS.
func moveToStaticTLS(b *builder) {
	b.startThread()
	b.touchInNewThread(program)

	for _, model := range []Model{InitialExec, Descriptor} {
		for _, accessed := range []bool{false, true} {
			definer := b.writeLibrary(b.blockOfSize(Traditional, pick(b, 24, 150), 8))
			user := b.writeLibrary(Spec{Model: model}.using(definer))

			b.open(definer, b.randomSubset(2, Global)...)
			between := b.startThread()
			if accessed {
				b.touch(b.anyThread(), definer, pick(b, ByExport, ByDlsym))
			}

			b.open(user)
			b.touch(between, pick(b, user, definer), ByImport, ByPhdr)
			b.touchInNewThread(user, definer)
			b.checkAll()

			b.close(pick(b, user, definer))
			b.stopThread(between)
		}
	}
	b.checkAll()
}
