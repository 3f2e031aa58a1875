package history

// FailedLoads generates test cases that make dlopen fail at each of its stages. The loader must undo all that it has
// done.
var FailedLoads = Generator{"failed-dlopen", []func(*builder){
	failAtEachStage, failFirstDlopen, failWithLoadedDependency, refuseObjects,
}}

func failAtEachStage(b *builder) {
	b.startThread()
	gapLibrary, higherIDLibrary := b.writeLibrary(b.anyTLSSpec()), b.writeLibrary(b.anyTLSSpec())
	b.open(gapLibrary)
	b.open(higherIDLibrary)

	for cause := range failureCauseCount {
		// If there is a gap in the module ids, the failing libraries are assigned ids both below and above that of a
		// loaded library.
		if b.oneIn(2) {
			b.close(gapLibrary)
		}

		dependency := b.writeLibrary(b.anyTLSSpec(), b.randomSubset(3, LinkedNodelete, Unique)...)
		broken := b.writeBroken(cause, dependency, b.randomSubset(3, LinkedNodelete)...)
		b.openBroken(broken, b.randomSubset(3, Nodelete, Global)...)
		b.reuseFreedIDsAndTLS(dependency, broken)
		b.open(gapLibrary)
	}
	b.touchAllInAllThreads()
}

// reuseFreedIDsAndTLS loads a library that reuses the module ids and the static TLS that a failed dlopen has freed.
func (b *builder) reuseFreedIDsAndTLS(dependency, broken int) {
	if b.oneIn(2) {
		b.touchInNewThread(mainProgram)
	}

	next := dependency
	if b.oneIn(2) {
		next = broken
		b.rewriteLibrary(broken, b.anyTLSSpec().importingFrom(dependency))
	}

	b.open(next)
	b.touch(b.anyThread(), next, ByAllMethods)
	b.touchInNewThread(next)
	b.close(next)
}

// failFirstDlopen makes a dlopen fail before any other has succeeded. The failed dlopen may have a block with a larger
// alignment and size than the blocks that are loaded later.
func failFirstDlopen(b *builder) {
	dependency := b.writeLibrary(b.tlsSpecOfSize(b.dynamicModel(), pick(b, 100, 9000), pick(b, 8, 4096)))
	broken := b.writeBroken(b.anyFailureCause(), dependency)

	b.openBroken(broken)
	b.touchInNewThread(mainProgram)
	b.openBroken(broken)
	b.startThread()

	b.open(b.writeDepChain(2, b.anyTLSSpec))
	b.reuseFreedIDsAndTLS(dependency, broken)
	b.touchAllInAllThreads()
}

// failWithLoadedDependency makes a dlopen fail after it has applied relocations against a library that stays loaded.
// Those relocations may have moved that library's block to static TLS.
func failWithLoadedDependency(b *builder) {
	b.startThread()

	for _, model := range []Model{Traditional, Descriptor, InitialExec} {
		definer := b.writeLibrary(b.smallTLSSpec(Traditional))
		user := b.writeLibrary(Spec{Model: model}.importingFrom(definer))
		broken := b.writeBroken(pick(b, missingVariable, missingFunction), definer)
		b.rewriteLibrary(broken, Spec{Model: Traditional, Size: 8, Needs: []int{user}, ImportsFrom: absentLibrary})

		b.open(definer)
		if b.oneIn(3) {
			b.touch(b.anyThread(), definer, ByExport)
		}
		b.openBroken(broken, b.randomSubset(2, Nodelete)...)

		b.open(b.writeLibrary(b.smallTLSSpec(pick(b, b.loadableModels()...))))
		b.open(user)
		b.touchAllInAllThreads()
	}
	b.startThread()
	b.touchAllInAllThreads()
}

// refuseObjects makes the loader refuse a library that has TLS, both when it is opened directly and as a dependency.
// After each refusal, it loads more libraries than ever before, so that a leaked module id is detected.
func refuseObjects(b *builder) {
	defects := []Defect{"relocatable_file", "no_dynamic_section", "huge_segment", "unknown_relocation"}
	if b.Glibc {
		defects = append(defects, "other_machine", "executable", "pie_flag", "noopen_flag")
	}
	b.startThread()

	for _, defect := range defects {
		spec := b.smallTLSSpec(b.dynamicModel())
		spec.Defect = defect
		refusedLibrary, gapLibrary := b.writeLibrary(spec), b.writeLibrary(b.smallTLSSpec(Traditional))

		b.openBroken(refusedLibrary)
		b.open(gapLibrary)
		b.open(b.writeLibrary(b.smallTLSSpec(Traditional)))
		b.close(gapLibrary)

		b.openBroken(refusedLibrary)
		b.openBroken(b.writeLibrary(b.smallTLSSpec(Traditional).importingFrom(refusedLibrary)))
		b.touchInNewThread(mainProgram)
		b.open(gapLibrary)
	}
	b.touchAllInAllThreads()
}
