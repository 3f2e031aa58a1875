package history

// Constructors generates test cases that call the loader and access TLS inside constructors and destructors, or in
// other threads for which a constructor or destructor waits. A Step's Body runs in the constructor or destructor of the
// library BodyLibrary.
var Constructors = Generator{"constructors", []func(*builder){
	insideConstructors, insideDestructors, insideThreadExit, nestRandomSteps, keepNodelete,
}}

// touchInOldAndNewThread makes an existing thread and a newly started thread access a library for the first time.
func (b *builder) touchInOldAndNewThread(library int) {
	b.touch(b.anyThread(), library, ByExport, ByImport)
	b.touchInNewThread(library)
}

func insideConstructors(b *builder) {
	b.startThread()
	broken := b.writeBroken(b.anyFailureCause(), b.writeLibrary(b.anyTLSSpec()))

	for _, model := range b.loadableModels() {
		// The dependency's constructor runs first. The two libraries depend on each other, so that constructor can
		// access the TLS of the root library, whose constructor has not run yet.
		root := b.lastLibrary + 2
		dependency := b.writeLibrary(b.smallTLSSpec(pick(b, model, Traditional)).importingFrom(root))
		b.writeLibrary(b.smallTLSSpec(model).importingFrom(dependency))
		unrelated, closedInConstructor := b.writeLibrary(b.anyTLSSpec()), b.writeLibrary(b.anyTLSSpec())

		b.open(closedInConstructor)
		b.addOpen(Step{Library: root, BodyLibrary: pick(b, dependency, dependency, root), Body: b.captureBody(func() {
			b.touchAll(b.anyThread(), ByExport, ByImport)
			for _, action := range shuffled(b, []func(){
				func() { b.touchInOldAndNewThread(dependency) },
				func() { b.open(root) },
				func() { b.open(unrelated) },
				func() { b.openBroken(broken) },
				func() { b.close(closedInConstructor) },
			}) {
				action()
			}
			b.touchAllInAllThreads()
		})})
		b.touchAllInAllThreads()
	}
}

func insideDestructors(b *builder) {
	b.startThread()

	for _, model := range b.loadableModels() {
		root := b.writeDepChain(2, func() Spec { return b.loadableTLSSpec(model) })
		unrelated, openedInDestructor := b.writeLibrary(b.anyTLSSpec()), b.writeLibrary(b.anyTLSSpec())

		b.open(root)
		b.open(unrelated)
		b.touch(b.anyThread(), root)
		b.addClose(Step{Library: root, BodyLibrary: pick(b, root, root-1), Body: b.captureBody(func() {
			for _, action := range shuffled(b, []func(){
				func() { b.touchInOldAndNewThread(root - 1) },
				func() { b.close(unrelated) },
				func() { b.open(openedInDestructor) },
				func() { b.touchAll(b.anyThread(), ByExport, ByImport) },
			}) {
				action()
			}
		})})
		b.touchAllInAllThreads()
	}
}

// insideThreadExit runs steps in the destructors of pthread keys and of thread_local objects. A thread_local object
// keeps its library loaded after the last dlclose.
func insideThreadExit(b *builder) {
	for _, model := range b.loadableModels() {
		library := b.writeDepChain(2, func() Spec { return b.loadableTLSSpec(model) })
		openedInDestructor := b.writeLibrary(b.anyTLSSpec())
		b.open(library)

		threads := []int{b.startThread(), b.startThread()}
		for _, thread := range threads {
			b.touch(thread, library, ByExport)
			b.add(Step{Verb: ThreadLocal, Thread: thread, Library: library, Body: b.captureBody(func() {
				b.touchAll(thread, ByExport, ByImport)
			})})
		}
		b.close(library)

		for _, thread := range threads {
			b.stopThreadWith(thread, b.captureBody(func() {
				b.open(openedInDestructor)
				b.touchAll(thread, ByExport, ByImport)
				b.close(openedInDestructor)
			}))
		}
	}
	b.touchAllInAllThreads()
}

// keepNodelete closes NODELETE libraries after each event that takes and releases a reference to them.
func keepNodelete(b *builder) {
	threadLocalDestructor := func(library int) {
		thread := b.startDefaultThread()
		b.add(Step{Verb: ThreadLocal, Thread: thread, Library: library})
		b.stopThread(thread)
	}
	loadDependent := func(library int) {
		user := b.writeLibrary(Spec{Model: Traditional, Size: 8}.importingFrom(library))
		b.open(user)
		b.close(user)
	}
	failToLoadDependent := func(library int) {
		b.openBroken(b.writeLibrary(Spec{Model: Traditional, Needs: []int{library}, ImportsFrom: absentLibrary}))
	}

	for _, takeAndReleaseReference := range []func(int){threadLocalDestructor, loadDependent, failToLoadDependent} {
		nodeleteByDlopen := b.writeLibrary(b.smallTLSSpec(b.dynamicModel()))
		nodeleteByLinker := b.writeLibrary(b.smallTLSSpec(b.dynamicModel()), LinkedNodelete)
		b.open(nodeleteByDlopen, Nodelete)
		b.open(nodeleteByLinker)

		for _, library := range []int{nodeleteByDlopen, nodeleteByLinker} {
			takeAndReleaseReference(library)
			b.close(library)
		}
	}
	b.touchAllInAllThreads()
}

func nestRandomSteps(b *builder) {
	b.writeDepGraph(6)
	b.startThread()
	b.addRandomSteps(16, 1)
	b.touchAllInAllThreads()
}
