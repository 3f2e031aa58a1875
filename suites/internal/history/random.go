package history

// maxNesting limits how deeply random steps are nested. A step's body is the list of steps that run inside it, for
// example in the constructor of the library that it opens.
const maxNesting = 2

// addRandomSteps adds random steps (dlopen, dlclose, TLS accesses and thread operations) on b.libraryPool. Of the steps
// that can have a body, one in bodyOneIn has one.
func (b *builder) addRandomSteps(steps, bodyOneIn int) {
	body := func() Script {
		if b.nesting >= maxNesting || !b.oneIn(bodyOneIn) {
			return nil
		}
		return b.captureBody(func() { b.addRandomSteps(b.randomBetween(2, 5), bodyOneIn) })
	}

	for range steps {
		switch choice := b.random.IntN(40); {
		case choice < 9 || len(b.unclosedOpens) == 0:
			b.randomOpen(body)
		case choice < 16:
			opened := pick(b, b.unclosedOpens...)
			b.addClose(Step{Library: opened.Library, Namespace: opened.Namespace,
				BodyLibrary: opened.Library, Body: body()})
		case choice < 26:
			opened := pick(b, b.unclosedOpens...)
			b.add(Step{
				Verb: Touch, Thread: b.anyThread(), Library: opened.Library, Namespace: opened.Namespace,
				Flags: b.accessMethods(),
			})
		case choice < 29:
			b.touch(b.anyThread(), pick(b, b.libraryPool...))
		case choice < 31:
			b.touchAll(b.anyThread(), b.accessMethods()...)
		default:
			b.randomThreadStep(body)
		}
	}
}

func (b *builder) randomOpen(body func() Script) {
	step := Step{Library: pick(b, b.libraryPool...), Namespace: b.randomBetween(0, b.namespaceCount),
		Flags: b.randomSubset(16, Nodelete, Noload)}
	if step.Namespace == 0 && b.oneIn(4) {
		step.Flags = append(step.Flags, Global)
	}
	if b.Glibc && b.oneIn(10) {
		step.Flags = append(step.Flags, Deepbind)
	}

	// The body may run in a dependency's constructor, before the library's own constructor has run.
	step.BodyLibrary, step.Body = pick(b, step.Library, step.Library, max(1, step.Library-1)), body()
	b.addOpen(step)
}

func (b *builder) randomThreadStep(body func() Script) {
	switch choice := b.random.IntN(12); {
	case choice == 0 && b.nesting < maxNesting:
		b.fork(b.anyThread(), func() {
			b.addRandomSteps(b.randomBetween(3, 8), 4)
			b.touchAll(b.anyThread(), ByExport, ByImport)
		})
	case choice == 1 && b.Glibc:
		b.add(Step{Verb: ThreadLocal, Thread: b.anyThread(), Library: pick(b, b.unclosedOpens...).Library,
			Body: body()})
	case len(b.threads) > 0 && (choice < 7 || len(b.threads) > 4):
		thread := pick(b, b.threads...)
		b.stopThreadWith(thread, body())
	default:
		b.startThread()
	}
}

// Random generates only random steps, on a random graph of libraries.
var Random = Generator{"random", []func(*builder){randomSteps, randomSteps}}

func randomSteps(b *builder) {
	b.writeDepGraph(b.randomBetween(4, 9))
	b.libraryPool = append(b.libraryPool, b.writeBroken(b.anyFailureCause(), pick(b, b.libraryPool...)))
	b.addRandomSteps(60, 5)
	b.touchAllInAllThreads()
}
