package history

// Constructors runs steps inside constructors and destructors. It also makes the constructors and destructors wait for
// other threads that run steps.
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
	broken := b.writeBroken(b.anyFailureCause(), b.writeLibrary(b.anyBlock()))

	for _, model := range b.loadableModels() {
		// The dependency's constructor runs first. The two libraries depend on each other, so that constructor can
		// access the TLS of the root library, whose constructor has not run yet.
		root := b.lastLibrary + 2
		dependency := b.writeLibrary(b.smallBlock(pick(b, model, Traditional)).using(root))
		b.writeLibrary(b.smallBlock(model).using(dependency))
		other, earlier := b.writeLibrary(b.anyBlock()), b.writeLibrary(b.anyBlock())

		b.open(earlier)
		b.addOpen(Step{Library: root, In: pick(b, dependency, dependency, root), Body: b.body(func() {
			b.check(b.anyThread(), ByExport, ByImport)
			for _, action := range shuffled(b, []func(){
				func() { b.touchInOldAndNewThread(dependency) },
				func() { b.open(root) },
				func() { b.open(other) },
				func() { b.openBroken(broken) },
				func() { b.close(earlier) },
			}) {
				action()
			}
			b.checkAll()
		})})
		b.checkAll()
	}
}

func insideDestructors(b *builder) {
	b.startThread()

	for _, model := range b.loadableModels() {
		root := b.writeChain(2, func() Spec { return b.block(model) })
		other, later := b.writeLibrary(b.anyBlock()), b.writeLibrary(b.anyBlock())

		b.open(root)
		b.open(other)
		b.touch(b.anyThread(), root)
		b.addClose(Step{Library: root, In: pick(b, root, root-1), Body: b.body(func() {
			for _, action := range shuffled(b, []func(){
				func() { b.touchInOldAndNewThread(root - 1) },
				func() { b.close(other) },
				func() { b.open(later) },
				func() { b.check(b.anyThread(), ByExport, ByImport) },
			}) {
				action()
			}
		})})
		b.checkAll()
	}
}

// insideThreadExit runs steps in the destructors of pthread keys and of thread_local objects. A thread_local object
// keeps its library loaded after the last dlclose.
func insideThreadExit(b *builder) {
	for _, model := range b.loadableModels() {
		library, later := b.writeChain(2, func() Spec { return b.block(model) }), b.writeLibrary(b.anyBlock())
		b.open(library)

		threads := []int{b.startThread(), b.startThread()}
		for _, thread := range threads {
			b.touch(thread, library, ByExport)
			b.add(Step{Verb: ThreadLocal, Thread: thread, Library: library, Body: b.body(func() {
				b.check(thread, ByExport, ByImport)
			})})
		}
		b.close(library)

		for _, thread := range threads {
			b.stopThreadWith(thread, b.body(func() {
				b.open(later)
				b.check(thread, ByExport, ByImport)
				b.close(later)
			}))
		}
	}
	b.checkAll()
}

// keepNodelete closes NODELETE libraries after each event that takes and releases a reference to them.
func keepNodelete(b *builder) {
	threadLocalDestructor := func(library int) {
		thread := b.startDefaultThread()
		b.add(Step{Verb: ThreadLocal, Thread: thread, Library: library})
		b.stopThread(thread)
	}
	loadedUser := func(library int) {
		user := b.writeLibrary(Spec{Model: Traditional, Size: 8}.using(library))
		b.open(user)
		b.close(user)
	}
	failedUser := func(library int) {
		b.openBroken(b.writeLibrary(Spec{Model: Traditional, Needs: []int{library}, Uses: absent}))
	}

	for _, event := range []func(int){threadLocalDestructor, loadedUser, failedUser} {
		byFlag := b.writeLibrary(b.smallBlock(b.dynamicModel()))
		byLinker := b.writeLibrary(b.smallBlock(b.dynamicModel()), LinkedNodelete)
		b.open(byFlag, Nodelete)
		b.open(byLinker)

		for _, library := range []int{byFlag, byLinker} {
			event(library)
			b.close(library)
		}
	}
	b.checkAll()
}

func nestRandomSteps(b *builder) {
	b.writeGraph(6)
	b.startThread()
	b.addRandomSteps(16, 1)
	b.checkAll()
}
