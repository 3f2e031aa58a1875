package history

// Namespaces loads libraries with dlmopen. All namespaces share the module ids and the static TLS.
var Namespaces = Theme{"namespaces", []func(*builder){loadInEachNamespace, walkInNamespaces}}

func loadInEachNamespace(b *builder) {
	var libraries []int
	for _, model := range b.loadableModels() {
		libraries = append(libraries, b.chain(2, func() Spec { return b.small(model) }))
	}

	withLibc := b.small(b.anyModel())
	withLibc.Needs = []int{libc}
	libraries = append(libraries, b.write(withLibc))
	broken := b.broken(b.anyFault(), libraries[0])
	b.start()
	b.visit(program)

	for space := range 3 {
		// The first failure leaves a new namespace empty.
		b.add(Step{Verb: Open, Library: broken, Space: space})
		for _, library := range shuffled(b, libraries)[:len(libraries)-space] {
			b.addOpen(Step{Library: library, Space: space})
		}
	}
	b.startPlain()
	b.checkAll()

	// A namespace that has become empty is used again.
	for _, opened := range shuffled(b, b.opens) {
		if opened.Space == 1 || b.oneIn(3) {
			b.addClose(Step{Library: opened.Library, Space: opened.Space})
		}
	}
	b.addOpen(Step{Library: pick(b, libraries...), Space: 3})
	b.start()
	b.checkAll()
}

func walkInNamespaces(b *builder) {
	b.spaces = 2
	b.graph(5)
	b.walk(30, 8)
	b.checkAll()
}
