package history

import "slices"

// Threads generates test cases that reuse the stacks of threads that have ended, and fork from any thread.
var Threads = Generator{"threads", []func(*builder){reuseStacks, manyThreads, forkFromThreads}}

// reuseStacks changes the set of libraries while a stack, with its old DTV and blocks, is in glibc's stack cache.
func reuseStacks(b *builder) {
	for _, model := range slices.Concat(b.loadableModels(), b.loadableModels()) {
		b.libraryPool = append(b.libraryPool, b.writeLibrary(b.loadableTLSSpec(model)))
	}

	for _, flags := range [][]Flag{{LibcState}, {LibcState, Detached}, {UserStack},
		b.randomSubset(2, NoGuard, LibcState)} {
		stack := pick(b, 0, b.smallStack())
		for range 2 {
			if len(b.unclosedOpens) > 2 {
				b.close(pick(b, b.unclosedOpens...).Library)
			}
			b.open(pick(b, b.libraryPool...))

			thread := b.addStart(Step{Flags: flags, StackSize: stack})
			b.open(pick(b, b.libraryPool...))
			b.touchAll(thread, ByExport, ByIteratePhdr)
			b.stopThread(thread)
		}
	}
	b.touchAllInAllThreads()
}

// manyThreads loads libraries while many threads exist. When the threads end, they free more stacks than glibc's stack
// cache can hold.
func manyThreads(b *builder) {
	for range b.randomBetween(7, 10) {
		pick(b, b.startDefaultThread, b.startDefaultThread, b.startThread)()
	}

	b.open(b.writeDepChain(3, b.anyTLSSpec))
	b.open(b.writeLibrary(b.tlsSpecOfSize(b.dynamicModel(), b.randomBetween(1, 300), pick(b, 64, 256, 4096))))
	b.touchAllInAllThreads()

	for _, thread := range shuffled(b, b.threads)[1:] {
		b.stopThread(thread)
	}
	b.open(b.writeLibrary(b.anyTLSSpec()))
	b.startThread()
	b.startDefaultThread()
	b.touchAllInAllThreads()
}

// forkFromThreads forks from each kind of thread. New threads in the child reuse the stacks of the parent's other
// threads, which do not exist in the child.
func forkFromThreads(b *builder) {
	var openedInChild []int
	for _, model := range b.loadableModels() {
		b.open(b.writeLibrary(b.loadableTLSSpec(model)))
		openedInChild = append(openedInChild, b.writeLibrary(b.loadableTLSSpec(model)))
	}

	forkingThreads := []int{0, b.addStart(Step{Flags: []Flag{LibcState}}), b.addStart(Step{Flags: []Flag{UserStack}})}
	b.addStart(Step{Flags: []Flag{LibcState}})
	b.touchAllInAllThreads()
	b.open(b.writeLibrary(b.anyTLSSpec()))

	for _, thread := range forkingThreads {
		b.fork(thread, func() {
			actions := []func(){
				func() { b.addStart(Step{Flags: []Flag{LibcState}}) },
				func() { b.close(pick(b, b.unclosedOpens...).Library) },
			}
			for _, library := range openedInChild {
				actions = append(actions, func() { b.open(library) })
			}
			for _, action := range shuffled(b, actions) {
				action()
			}

			b.touchAllInAllThreads()
			if b.oneIn(3) {
				b.fork(b.anyThread(), func() { b.touchAll(b.startDefaultThread(), ByExport) })
			}
		})
	}
	b.touchAllInAllThreads()
}
