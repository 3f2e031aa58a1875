package history

import "math/rand/v2"

// FailBeyondChunk is a dlopen that fails after its libraries have been assigned module ids beyond the last chunk of
// glibc's slotinfo list. The first dlopen allocates a chunk with malloc, so that the bytes after the chunk are the same
// in every run.
func FailBeyondChunk() Script {
	b := &builder{random: rand.New(rand.NewPCG(0, 0))}
	blockSpec := func() Spec { return Spec{Model: Traditional, Size: 8} }

	b.open(b.writeDepChain(64, blockSpec))
	dependency := b.writeDepChain(66, blockSpec)
	b.openBroken(b.writeLibrary(Spec{Model: Traditional, Needs: []int{dependency}, ImportsFrom: absentLibrary}))
	b.startDefaultThread()
	return b.script
}

// UnalignedSegment accesses a block in dynamic TLS whose p_vaddr is not a multiple of p_align.
func UnalignedSegment() Script {
	return Script{
		{Verb: WriteLibrary, Library: 1, Spec: Spec{Model: Traditional, Size: 100, Align: 64, AlignOffset: 24},
			Flags: []Flag{CheckAlignOffset}},
		{Verb: Open, Library: 1},
		{Verb: Touch, Library: 1, Flags: []Flag{ByExport}},
	}
}

// StaticAtChunkStart starts a thread while the highest module id is the first id in the second chunk of glibc's
// slotinfo. That id belongs to an initial-exec block.
func StaticAtChunkStart() Script {
	b := &builder{random: rand.New(rand.NewPCG(0, 0))}

	b.open(b.writeDepChain(60, func() Spec { return Spec{Model: Traditional, Size: 8} }))
	for range 5 {
		library := b.writeLibrary(Spec{Model: InitialExec, Size: 8, TdataSize: 8})
		b.open(library)
		b.touchInNewThread(library)
	}
	return b.script
}

// FillGapAfterFailure closes two libraries to leave a gap in the module ids, and makes a dlopen fail. It then loads the
// two libraries again in one dlopen.
func FillGapAfterFailure() Script {
	b := &builder{random: rand.New(rand.NewPCG(0, 0))}
	blockSpec := func() Spec { return Spec{Model: Traditional, Size: 8} }
	pair := b.writeDepChain(2, blockSpec)

	b.open(pair)
	b.open(b.writeLibrary(blockSpec()))
	b.close(pair)
	b.openBroken(b.writeLibrary(blockSpec().importingFrom(absentLibrary)))
	b.open(pair, DespiteKnownBugs)
	return b.script
}

// FailInDestructor is a dlopen, inside a destructor, of a library whose dependency is missing.
func FailInDestructor() Script {
	return Script{
		{Verb: WriteLibrary, Library: 1, Spec: Spec{Model: Traditional, Size: 8}},
		{Verb: WriteLibrary, Library: 2, Spec: Spec{Model: Traditional, Size: 8, Needs: []int{absentLibrary}}},
		{Verb: Open, Library: 1},
		{Verb: Close, Library: 1, BodyLibrary: 1,
			Body: Script{{Verb: Open, Library: 2, Flags: []Flag{DespiteKnownBugs}}}},
	}
}

// StaticBeyondChunk is a dlopen that moves a dependency's block into static TLS, in a thread whose DTV is out of date.
// The dependency's module id is beyond the last chunk of glibc's slotinfo.
func StaticBeyondChunk() Script {
	b := &builder{random: rand.New(rand.NewPCG(0, 0))}
	blockSpec := Spec{Model: Traditional, Size: 8}

	b.add(Step{Verb: Open, Thread: b.startDefaultThread(), Library: b.writeLibrary(blockSpec)})
	last := b.writeLibrary(Spec{Model: InitialExec, Size: 8}.importingFrom(b.writeLibrary(blockSpec)))
	for range 66 {
		last = b.writeLibrary(blockSpec.importingFrom(last))
	}
	b.add(Step{Verb: Open, Library: last})
	return b.script
}

// ReloadDescriptors repeatedly loads and unloads a library whose TLS descriptors refer to dynamic TLS.
func ReloadDescriptors() Script {
	return Script{
		{Verb: WriteLibrary, Library: 1, Spec: Spec{Model: Descriptor, Size: 600}},
		{Verb: Repeat, Count: 7, Flags: []Flag{DespiteKnownBugs}, Body: Script{
			{Verb: Open, Library: 1},
			{Verb: Close, Library: 1},
		}},
	}
}
