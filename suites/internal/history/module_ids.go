package history

import "slices"

// ModuleIDs generates test cases that load so many libraries that the DTV and glibc's slotinfo list must grow, and that
// make and fill gaps in the module ids.
var ModuleIDs = Generator{"module-ids", []func(*builder){growTables, fillGaps, mixModels}}

// tablesMayGrowAt reports whether the DTV or the slotinfo list may have to grow for the nth library. A DTV of glibc has
// 14 spare entries, and a chunk of its slotinfo has 62. The ranges allow for the modules that are loaded at start-up.
func tablesMayGrowAt(n int) bool {
	return n >= 13 && n <= 16 || n >= 62 && n <= 64 || n >= 124 && n <= 127
}

func growTables(b *builder) {
	libraryCount := 24
	if b.Glibc {
		libraryCount = 128
	}

	models := []Model{Traditional, Traditional, Descriptor}
	if b.HasChunkStartBug {
		models = models[:1] // such a glibc also has the bug that StaticBeyondChunk reproduces
	}
	tinySpec := func() Spec { return b.tlsSpecOfSize(pick(b, models...), b.randomBetween(1, 40), 8) }

	// This library takes only one module id. If a failed dlopen takes two ids beyond the last chunk, it triggers the
	// known glibc bug that FailBeyondChunk reproduces.
	broken := b.writeLibrary(Spec{Model: Traditional, Size: 8, ImportsFrom: absentLibrary})
	idleThread, busyThread := b.startThread(), b.startThread()
	b.touchInNewThread(mainProgram)

	var roots []int
	for loaded := 0; loaded < libraryCount; {
		length := 1
		for length < 20 && loaded+length < libraryCount &&
			!tablesMayGrowAt(loaded+1) && !tablesMayGrowAt(loaded+length+1) {
			length++
		}
		loaded += length

		newSpec := tinySpec
		if loaded > 60 && tablesMayGrowAt(loaded) {
			newSpec = b.chunkStartTLSSpec
		}

		root := b.writeDepChain(length, newSpec)
		roots = append(roots, root)
		if tablesMayGrowAt(loaded) {
			b.loadAndGrowTables(roots, broken, busyThread)
		} else {
			b.open(root)
		}
	}
	b.touchAll(idleThread, ByLocal)

	// Close the libraries with the highest ids first, so that the highest id moves back into an earlier chunk. Then
	// close libraries in any order.
	keptCount := len(roots) - b.randomBetween(3, len(roots)/2)
	closed := slices.Concat(shuffled(b, roots[keptCount:]), shuffled(b, roots[:keptCount])[:3])
	for _, root := range closed[:min(len(closed), 9)] {
		b.close(root)
		if b.oneIn(3) {
			b.touchInNewThread(roots[0])
		}
	}

	for _, root := range shuffled(b, closed)[:4] {
		b.open(root)
		b.touch(pick(b, idleThread, busyThread), root)
	}
	b.touchAll(busyThread, ByLocal)
	b.touch(b.startThread(), roots[keptCount-1], ByAllMethods)
}

// chunkStartTLSSpec describes a TLS block for a module id near the start of a slotinfo chunk. The block is usually in
// static TLS, because a new thread finds such a block only by reading the slotinfo.
func (b *builder) chunkStartTLSSpec() Spec {
	if b.HasChunkStartBug || b.round%3 == 2 {
		return Spec{Model: Traditional, Size: 9, TdataSize: 5}
	}
	return Spec{Model: InitialExec, Size: 9, TdataSize: 5}
}

// loadAndGrowTables loads one more library when the DTV or the slotinfo list may have to grow (see tablesMayGrowAt),
// first in a dlopen that fails and then in one that succeeds. Both existing and new threads access TLS in each state.
func (b *builder) loadAndGrowTables(roots []int, broken, oldThread int) {
	library, previous := roots[len(roots)-1], roots[len(roots)-2]

	b.openBroken(broken)
	b.touchInNewThread(mainProgram)

	b.open(library)
	b.touch(oldThread, library, ByTLSGetAddr, ByIteratePhdr, ByExport)
	b.touchInNewThread(library)

	// Free the highest id, or make the only gap just below it. To find that gap, glibc must search through every full
	// chunk of slotinfo.
	reloaded := []int{library}
	if previousHasNoDependency := len(roots) > 2 && previous == roots[len(roots)-3]+1; previousHasNoDependency {
		reloaded = pick(b, []int{previous}, []int{previous}, []int{previous, library})
	}
	for _, library := range reloaded {
		b.close(library)
	}
	for _, library := range reloaded {
		b.open(library)
		b.touch(oldThread, library, ByExport)
	}
}

// fillGaps loads libraries that reuse the module ids of closed libraries, both one at a time and several in one dlopen.
func fillGaps(b *builder) {
	for range 7 {
		b.libraryPool = append(b.libraryPool, b.writeDepChain(pick(b, 1, 1, 2, 3), b.anyTLSSpec))
	}
	broken := b.writeBroken(b.anyFailureCause(), b.writeLibrary(b.anyTLSSpec()))
	b.startThread()
	b.startThread()

	for _, library := range b.libraryPool[:4] {
		b.open(library)
	}
	b.touchAllInAllThreads()

	notLoaded := slices.Clone(b.libraryPool[4:])
	for range 6 {
		toClose := shuffled(b, b.unclosedOpens)[:b.randomBetween(1, 2)]
		for _, opened := range toClose {
			b.close(opened.Library)
			notLoaded = append(notLoaded, opened.Library)
		}
		if b.oneIn(3) {
			b.openBroken(broken)
		}

		for range toClose {
			b.open(notLoaded[0])
			b.touch(b.anyThread(), notLoaded[0])
			notLoaded = notLoaded[1:]
		}
		b.touchAll(b.anyThread(), ByExport)
	}
	b.touchAllInAllThreads()
}

// mixModels loads two libraries in one dlopen, for each pair of access models. Their module ids are just beyond the end
// of an idle thread's DTV, and are the ids that the previous pair used.
func mixModels(b *builder) {
	idleThread := b.startThread()
	b.open(b.writeDepChain(13, func() Spec { return Spec{Model: Traditional, Size: 8} }))
	busyThread := b.startThread()

	blockSpec := func(model Model) Spec {
		if model == Descriptor {
			return b.tlsSpecOfSize(model, 600, 8) // too large for glibc's optional static TLS
		}
		return b.tlsSpecOfSize(model, 8, 8)
	}

	for _, rootModel := range b.loadableModels() {
		for _, neededModel := range b.loadableModels() {
			spec := blockSpec(rootModel)
			spec.Needs = []int{b.writeLibrary(blockSpec(neededModel))}
			root := b.writeLibrary(spec)

			b.add(Step{Verb: Open, Thread: busyThread, Library: root})
			for _, library := range shuffled(b, []int{root, spec.Needs[0]}) {
				b.touch(busyThread, library, ByExport)
			}
			b.add(Step{Verb: Close, Library: root})
		}
	}
	b.touchAll(idleThread, ByExport)
}
