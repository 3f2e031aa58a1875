package history

// FailedLoads makes dlopen fail at each of its stages. The loader must undo all that it has done.
var FailedLoads = Theme{"failed-dlopen", []func(*builder){
	failAtEachStage, failFirst, failWithLoadedDependency, refuseObjects,
}}

func failAtEachStage(b *builder) {
	b.start()
	gap, above := b.write(b.anyBlock()), b.write(b.anyBlock())
	b.open(gap)
	b.open(above)

	for why := range faults {
		// If there is a gap in the module ids, the failing libraries get ids both below and above that of a loaded
		// library.
		if b.oneIn(2) {
			b.close(gap)
		}

		needed := b.write(b.anyBlock(), b.someOf(3, LinkedNodelete, Unique)...)
		broken := b.broken(why, needed, b.someOf(3, LinkedNodelete)...)
		b.openBroken(broken, b.someOf(3, Nodelete, Global)...)
		b.afterFailure(needed, broken)
		b.open(gap)
	}
	b.checkAll()
}

// afterFailure loads a library that reuses the module ids and the static TLS that a failed dlopen has freed.
func (b *builder) afterFailure(needed, broken int) {
	if b.oneIn(2) {
		b.visit(program)
	}

	next := needed
	if b.oneIn(2) {
		next = broken
		b.rewrite(broken, b.anyBlock().using(needed))
	}

	b.open(next)
	b.touch(b.anyThread(), next, EveryWay)
	b.visit(next)
	b.close(next)
}

// failFirst makes a dlopen fail before any other has succeeded. The failed dlopen may have a block with a larger
// alignment and size than the blocks that are loaded later.
func failFirst(b *builder) {
	needed := b.write(b.shaped(b.dynamicModel(), pick(b, 100, 9000), pick(b, 8, 4096)))
	broken := b.broken(b.anyFault(), needed)

	b.openBroken(broken)
	b.visit(program)
	b.openBroken(broken)
	b.start()

	b.open(b.chain(2, b.anyBlock))
	b.afterFailure(needed, broken)
	b.checkAll()
}

// failWithLoadedDependency makes a dlopen fail after it has applied relocations against a library that stays loaded.
// Those relocations may have moved that library's block to static TLS.
func failWithLoadedDependency(b *builder) {
	b.start()

	for _, model := range []Model{Classic, Descriptor, InitialExec} {
		definer := b.write(b.small(Classic))
		user := b.write(Spec{Model: model}.using(definer))
		broken := b.broken(pick(b, missingVariable, missingFunction), definer)
		b.rewrite(broken, Spec{Model: Classic, Size: 8, Needs: []int{user}, Uses: absent})

		b.open(definer)
		if b.oneIn(3) {
			b.touch(b.anyThread(), definer, ByCode)
		}
		b.openBroken(broken, b.someOf(2, Nodelete)...)

		b.open(b.write(b.small(pick(b, b.loadableModels()...))))
		b.open(user)
		b.checkAll()
	}
	b.start()
	b.checkAll()
}

// refuseObjects makes the loader refuse a library that has TLS, both when it is opened directly and as a dependency.
// After each refusal, it loads more libraries than ever before, so that a leaked module id is detected.
func refuseObjects(b *builder) {
	defects := []Defect{"relocatable_file", "no_dynamic_section", "huge_segment", "unknown_relocation"}
	if b.Glibc {
		defects = append(defects, "other_machine", "executable", "pie_flag", "noopen_flag")
	}
	b.start()

	for _, defect := range defects {
		spec := b.small(b.dynamicModel())
		spec.Defect = defect
		refused, gap := b.write(spec), b.write(b.small(Classic))

		b.openBroken(refused)
		b.open(gap)
		b.open(b.write(b.small(Classic)))
		b.close(gap)

		b.openBroken(refused)
		b.openBroken(b.write(b.small(Classic).using(refused)))
		b.visit(program)
		b.open(gap)
	}
	b.checkAll()
}
