package history

import "slices"

// Threads reuses the stacks of threads that have ended, and forks from any thread.
var Threads = Generator{"threads", []func(*builder){reuseStacks, manyThreads, forkFromThreads}}

// reuseStacks changes the set of libraries while a stack, with its old DTV and blocks, is in glibc's stack cache.
func reuseStacks(b *builder) {
	for _, model := range slices.Concat(b.loadableModels(), b.loadableModels()) {
		b.pool = append(b.pool, b.writeLibrary(b.block(model)))
	}

	for _, flags := range [][]Flag{{LibcState}, {LibcState, Detached}, {UserStack},
		b.randomSubset(2, NoGuard, LibcState)} {
		stack := pick(b, 0, b.smallStack())
		for range 2 {
			if len(b.opens) > 2 {
				b.close(pick(b, b.opens...).Library)
			}
			b.open(pick(b, b.pool...))

			thread := b.addStart(Step{Flags: flags, Stack: stack})
			b.open(pick(b, b.pool...))
			b.check(thread, ByExport, ByPhdr)
			b.stopThread(thread)
		}
	}
	b.checkAll()
}

// manyThreads loads libraries while many threads exist. When the threads end, they free more stacks than glibc's stack
// cache can hold.
func manyThreads(b *builder) {
	for range b.between(7, 10) {
		pick(b, b.startDefaultThread, b.startDefaultThread, b.startThread)()
	}

	b.open(b.writeChain(3, b.anyBlock))
	b.open(b.writeLibrary(b.blockOfSize(b.dynamicModel(), b.between(1, 300), pick(b, 64, 256, 4096))))
	b.checkAll()

	for _, thread := range shuffled(b, b.threads)[1:] {
		b.stopThread(thread)
	}
	b.open(b.writeLibrary(b.anyBlock()))
	b.startThread()
	b.startDefaultThread()
	b.checkAll()
}

// forkFromThreads forks from each kind of thread. New threads in the child reuse the stacks of the parent's other
// threads, which do not exist in the child.
func forkFromThreads(b *builder) {
	var later []int
	for _, model := range b.loadableModels() {
		b.open(b.writeLibrary(b.block(model)))
		later = append(later, b.writeLibrary(b.block(model)))
	}

	forking := []int{0, b.addStart(Step{Flags: []Flag{LibcState}}), b.addStart(Step{Flags: []Flag{UserStack}})}
	b.addStart(Step{Flags: []Flag{LibcState}})
	b.checkAll()
	b.open(b.writeLibrary(b.anyBlock()))

	for _, thread := range forking {
		b.fork(thread, func() {
			actions := []func(){
				func() { b.addStart(Step{Flags: []Flag{LibcState}}) },
				func() { b.close(pick(b, b.opens...).Library) },
			}
			for _, library := range later {
				actions = append(actions, func() { b.open(library) })
			}
			for _, action := range shuffled(b, actions) {
				action()
			}

			b.checkAll()
			if b.oneIn(3) {
				b.fork(b.anyThread(), func() { b.check(b.startDefaultThread(), ByExport) })
			}
		})
	}
	b.checkAll()
}
