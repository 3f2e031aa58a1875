package history

import "slices"

// StaticTLS takes and gives back the static TLS that glibc keeps for dlopen.
var StaticTLS = Theme{"static-tls", []func(*builder){returnReserve, exhaustReserve, moveToStaticTLS}}

// unpadded returns a block whose static TLS glibc frees completely at dlclose. In TLS variant II, glibc does not free
// the alignment padding, so there the block has an alignment of 1.
func (b *builder) unpadded() Spec {
	spec := b.small(pick(b, InitialExec, InitialExec, Descriptor))
	if b.TLSVariant == 2 {
		spec.Align, spec.Skew = 1, 0
	}
	return spec
}

// returnReserve closes libraries in reverse load order, because glibc then frees all their static TLS.
func returnReserve(b *builder) {
	stay := b.write(b.small(InitialExec))
	roots := []int{b.chain(1, b.unpadded), b.chain(2, b.unpadded), b.chain(3, b.unpadded)}
	needed := b.chain(b.between(1, 2), b.unpadded)
	broken := b.write(b.unpadded().using(needed), CallsAbsent)

	b.addStart(Step{Flags: []Flag{OwnStack}})
	b.startPlain()
	b.open(stay)

	b.add(Step{Verb: Reserve, Body: b.body(func() {
		b.repeat(2, func() {
			order := shuffled(b, roots)
			for _, root := range order {
				b.open(root)
			}
			b.openBroken(broken, b.someOf(2, Nodelete, Global)...)
			b.checkAll()

			for _, root := range slices.Backward(order) {
				b.close(root)
			}
		})
	})})
}

// exhaustReserve loads more static TLS than fits, and then closes libraries in random order. A new block must never
// overlap the block of a library that is still loaded.
func exhaustReserve(b *builder) {
	if b.oneIn(2) {
		b.add(Step{Verb: Optional, Count: pick(b, 0, 1, 100, 2000)})
	}

	block := func() Spec {
		return b.shaped(pick(b, InitialExec, InitialExec, Descriptor), b.between(1, 330), pick(b, 1, 1, 4, 16, 32, 64))
	}
	for range 8 {
		b.pool = append(b.pool, b.chain(pick(b, 1, 1, 2), block))
	}

	// A library with several dependencies frees blocks that are not next to each other.
	group := shuffled(b, b.pool)[:maxNeeded]
	b.pool = append(b.pool, b.write(Spec{Model: Classic, Needs: group}))
	b.start()
	b.visit(program)

	for range 3 {
		for _, library := range shuffled(b, b.pool)[:5] {
			b.open(library)
		}
		b.checkAll()
		for _, opened := range shuffled(b, b.opens)[:4] {
			b.close(opened.Library)
		}
	}
	b.start()
	b.checkAll()
}

// moveToStaticTLS first loads a library that defines a variable, and then a library whose access to that variable moves
// its block to static TLS. If a thread has accessed the block in between, the block cannot move: glibc then refuses an
// initial-exec access, and resolves a TLS descriptor to dynamic TLS.
func moveToStaticTLS(b *builder) {
	b.start()
	b.visit(program)

	for _, model := range []Model{InitialExec, Descriptor} {
		for _, accessed := range []bool{false, true} {
			definer := b.write(b.shaped(Classic, pick(b, 24, 150), 8))
			user := b.write(Spec{Model: model}.using(definer))

			b.open(definer, b.someOf(2, Global)...)
			between := b.start()
			if accessed {
				b.touch(b.anyThread(), definer, pick(b, ByCode, ByDlsym))
			}

			b.open(user)
			b.touch(between, pick(b, user, definer), ByImport, ByPhdr)
			b.visit(user, definer)
			b.checkAll()

			b.close(pick(b, user, definer))
			b.stop(between)
		}
	}
	b.checkAll()
}
