package history

// Namespaces generates test cases that load libraries with dlmopen. All namespaces share the module ids and the static
// TLS.
var Namespaces = Generator{"namespaces", []func(*builder){loadInEachNamespace, randomStepsInNamespaces}}

func loadInEachNamespace(b *builder) {
	var libraries []int
	for _, model := range b.loadableModels() {
		libraries = append(libraries, b.writeDepChain(2, func() Spec { return b.smallTLSSpec(model) }))
	}

	withLibc := b.smallTLSSpec(b.anyModel())
	withLibc.Needs = []int{libc}
	libraries = append(libraries, b.writeLibrary(withLibc))
	broken := b.writeBroken(b.anyFailureCause(), libraries[0])
	b.startThread()
	b.touchInNewThread(mainProgram)

	for namespace := range 3 {
		// The first failure leaves a new namespace empty.
		b.add(Step{Verb: Open, Library: broken, Namespace: namespace})
		for _, library := range shuffled(b, libraries)[:len(libraries)-namespace] {
			b.addOpen(Step{Library: library, Namespace: namespace})
		}
	}
	b.startDefaultThread()
	b.touchAllInAllThreads()

	// A namespace that has become empty is used again.
	for _, opened := range shuffled(b, b.unclosedOpens) {
		if opened.Namespace == 1 || b.oneIn(3) {
			b.addClose(Step{Library: opened.Library, Namespace: opened.Namespace})
		}
	}
	b.addOpen(Step{Library: pick(b, libraries...), Namespace: 3})
	b.startThread()
	b.touchAllInAllThreads()
}

func randomStepsInNamespaces(b *builder) {
	b.namespaceCount = 2
	b.writeDepGraph(5)
	b.addRandomSteps(30, 8)
	b.touchAllInAllThreads()
}
