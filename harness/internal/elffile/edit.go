package elffile

import (
	"bytes"
	"debug/elf"
	"slices"
)

// Edit is what a rebuild would change for the loader. A zero field changes nothing.
type Edit struct {
	// Model takes the place of initial-exec.
	Model       Model
	Size, Align int64
}

// Block returns a block as the edit leaves it.
func (e Edit) Block(b Block) Block {
	if e.Size > 0 {
		b.Size = e.Size
	}
	if e.Align > 0 {
		b.Align, b.Skew = e.Align, b.Skew%e.Align
	}
	return b
}

// Apply returns a copy of a library that a loader treats as the rebuilt one. Only Classic can stand for a Model.
// The code no longer fits the tables, so the copy has no constructors.
func (e Edit) Apply(library []byte) ([]byte, error) {
	r, err := open(bytes.NewReader(library), int64(len(library)))
	if err != nil {
		return nil, err
	}
	edited := slices.Clone(library)
	put := func(offset, length, value uint64) {
		if r.holds(offset, length) {
			copy(edited[offset:], order.AppendUint64(nil, value)[:length])
		}
	}
	r.readDynamic()
	for _, entry := range r.dynamic {
		if entry.tag == elf.DT_INIT || entry.tag == elf.DT_INIT_ARRAY || entry.tag == elf.DT_INIT_ARRAYSZ {
			put(entry.offset, r.word, uint64(elf.DT_CHECKSUM)) // which loaders ignore
		}
	}
	for _, access := range r.readAccesses() {
		if e.Model != "" && access.Model == InitialExec {
			typeBytes := map[uint64]uint64{4: 1, 8: 4}[r.word]
			put(access.entry+r.word, typeBytes, uint64(RelocationTypes(r.abi.Info().Machine, Classic)[0]))
		}
	}
	if s, ok := r.segment(elf.PT_TLS); ok {
		block := e.Block(Block{Size: int64(s.memorySize), Align: int64(s.align)})
		// In both classes p_filesz and p_memsz are the fifth and sixth words, and p_align is the last.
		put(s.header+4*r.word, r.word, min(s.fileSize, uint64(block.Size)))
		put(s.header+5*r.word, r.word, uint64(block.Size))
		put(s.header+5*r.word+8, r.word, uint64(block.Align))
	}
	return edited, r.err
}
