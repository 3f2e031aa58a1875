package history

import "slices"

// writeLibrary adds a step that writes a new library's file, and returns the library's number.
func (b *builder) writeLibrary(spec Spec, flags ...Flag) int {
	b.lastLibrary++
	b.rewriteLibrary(b.lastLibrary, spec, flags...)
	return b.lastLibrary
}

func (b *builder) rewriteLibrary(library int, spec Spec, flags ...Flag) {
	if slices.Contains(flags, Preloaded) {
		b.startupBytes += spec.Size + 3*spec.Align
	}
	b.add(Step{Verb: WriteLibrary, Library: library, Spec: spec, Flags: flags})
}

func (b *builder) dynamicModel() Model { return pick(b, Traditional, Descriptor) }

func (b *builder) anyModel() Model { return pick(b, Traditional, Descriptor, InitialExec) }

// loadableModels returns the TLS access models that a dlopened library may use. musl has no static TLS for dlopen.
func (b *builder) loadableModels() []Model {
	if b.Glibc {
		return []Model{Traditional, Descriptor, InitialExec}
	}
	return []Model{Traditional, Descriptor}
}

// tlsSpecOfSize returns the Spec of a library whose TLS block has the given size and alignment. The block may be all
// .tdata, all .tbss, or both. If the .tdata image extends beyond byte maxAlignOffset, it contains a relocation.
func (b *builder) tlsSpecOfSize(model Model, size, align int) Spec {
	tdataSize := min(pick(b, 0, 1, size, size, size-1, b.randomBetween(0, size)), maxTdataSize)
	spec := Spec{Model: model, Size: size, TdataSize: tdataSize, Align: align}
	if b.oneIn(3) {
		spec.AlignOffset = b.randomBetween(0, min(align, maxAlignOffset)-1)
	}
	return spec
}

// smallTLSSpec describes a TLS block that also fits in static TLS.
func (b *builder) smallTLSSpec(model Model) Spec {
	return b.tlsSpecOfSize(model, pick(b, 1, 3, 8, 15, 16, 17, 24, 33, 64, 150, 161), pick(b, 1, 2, 4, 8, 16))
}

// loadableTLSSpec describes a TLS block that dlopen accepts. Its size is often near a limit: the size of glibc's
// optional static TLS, the page size, or malloc's mmap threshold.
func (b *builder) loadableTLSSpec(model Model) Spec {
	if model == InitialExec || b.oneIn(2) {
		return b.smallTLSSpec(model)
	}

	size := pick(b, 1, 7, 40, 140, 200, 511, 512, 513, 1000, 4095, 4097)
	if b.oneIn(24) {
		size = 140_000
	}
	return b.tlsSpecOfSize(model, size, pick(b, 1, 8, 16, 32, 64, 128, 256, 4096))
}

func (b *builder) anyTLSSpec() Spec { return b.loadableTLSSpec(pick(b, b.loadableModels()...)) }

// using returns a copy of the Spec that has `definer` in DT_NEEDED, and imports that library's thread-local variable.
func (s Spec) importingFrom(definer int) Spec {
	s.Needs, s.ImportsFrom = append(slices.Clone(s.Needs), definer), definer
	return s
}

// writeDepChain writes `length` libraries, each of which uses the one before it. It returns the last library, whose
// dlopen loads them all.
func (b *builder) writeDepChain(length int, spec func() Spec) int {
	last := b.writeLibrary(spec())
	for range length - 1 {
		last = b.writeLibrary(spec().importingFrom(last))
	}
	return last
}

// writeDepGraph writes libraries with random dependencies, and adds them to b.libraryPool. Several libraries may share
// a dependency, and sometimes the dependencies form a cycle.
func (b *builder) writeDepGraph(count int) {
	first := b.lastLibrary + 1
	for library := first; library < first+count; library++ {
		spec, flags := b.anyTLSSpec(), b.randomSubset(14, LinkedNodelete, Unique, Protected)
		if b.oneIn(5) {
			spec, flags = Spec{Model: b.anyModel(), Align: 8}, b.randomSubset(2, EmptySegment)
		}

		for range b.randomBetween(0, maxNeeded) {
			needed := b.randomBetween(first, first+count-1)
			if (needed < library || b.oneIn(5)) && needed != library && !slices.Contains(spec.Needs, needed) {
				spec.Needs = append(spec.Needs, needed)
			}
		}

		spec.ImportsFrom = b.definerFor(spec, library)
		if b.Glibc && b.oneIn(12) {
			spec.ImportsFrom, flags = absentLibrary, append(flags, WeakImport)
		}
		b.libraryPool = append(b.libraryPool, b.writeLibrary(spec, flags...))
	}
}

// definerFor chooses the library that defines the variable that `library` imports. That is usually one of its
// dependencies. The loader finds the variable in any other library only if that library is in the global scope.
func (b *builder) definerFor(spec Spec, library int) int {
	candidates := spec.Needs
	if b.oneIn(10) {
		candidates = b.libraryPool
	}

	for _, candidate := range shuffled(b, candidates) {
		hasBlock := func(s Step) bool { return s.Verb == WriteLibrary && s.Library == candidate && s.Spec.Size > 0 }
		if candidate > library || slices.ContainsFunc(b.script, hasBlock) {
			return candidate
		}
	}
	return pick(b, 0, 0, mainProgram)
}

// failureCause is a reason why dlopen fails. The constants are in the order in which the loader detects the failures.
type failureCause int

const (
	missingFile failureCause = iota
	badFile
	missingVariable
	missingFunction
	noStaticTLS
	failureCauseCount
)

// writeBroken writes a library that fails to load, after the loader has mapped `needed` and assigned it a module id.
func (b *builder) writeBroken(cause failureCause, needed int, flags ...Flag) int {
	spec := b.smallTLSSpec(pick(b, b.loadableModels()...)).importingFrom(needed)

	switch cause {
	case missingFile:
		spec.Needs = append(spec.Needs, absentLibrary)
	case badFile:
		spec.Needs = append(spec.Needs, b.writeLibrary(Spec{Model: Traditional}, Truncated))
	case missingVariable:
		spec.ImportsFrom = absentLibrary
	case missingFunction:
		flags = append(flags, CallsUndefined)
	default:
		tooLarge := b.writeLibrary(Spec{Model: Traditional, Size: 1 << 16, TdataSize: 8})
		spec.Needs = append(spec.Needs, b.writeLibrary(Spec{Model: InitialExec}.importingFrom(tooLarge)))
	}
	return b.writeLibrary(spec, flags...)
}

func (b *builder) anyFailureCause() failureCause {
	return failureCause(b.random.IntN(int(failureCauseCount)))
}
