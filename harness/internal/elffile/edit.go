package elffile

import (
	"bytes"
	"debug/elf"
	"slices"
)

// Edit describes how a rebuild would change a library's TLS, as the loader sees it. A zero field changes nothing.
type Edit struct {
	// Model is the TLS access model that replaces initial-exec.
	Model       Model
	Size, Align int64
}

// Block returns a TLS block with the edit applied.
func (e Edit) Block(b Block) Block {
	if e.Size > 0 {
		b.Size = e.Size
	}
	if e.Align > 0 {
		b.Align, b.AlignOffset = e.Align, b.AlignOffset%e.Align
	}
	return b
}

// Apply returns a patched copy of a library, which needs the same static TLS as a real rebuild would.
//
// Any Model turns the initial-exec relocations into DTPMOD ones, as for __tls_get_addr. The copy's code then no longer
// matches its relocations and must not run, so Apply disables its constructors.
func (e Edit) Apply(library []byte) ([]byte, error) {
	r, err := open(bytes.NewReader(library), int64(len(library)))
	if err != nil {
		return nil, err
	}

	edited := slices.Clone(library)
	put := func(offset, length, value uint64) {
		if r.checkBounds(offset, length) {
			copy(edited[offset:], byteOrder.AppendUint64(nil, value)[:length])
		}
	}

	r.readDynamic()
	for _, entry := range r.dynamic {
		if entry.tag == elf.DT_INIT || entry.tag == elf.DT_INIT_ARRAY || entry.tag == elf.DT_INIT_ARRAYSZ {
			put(entry.offset, r.wordBytes, uint64(elf.DT_CHECKSUM)) // loaders ignore this tag
		}
	}

	for _, access := range r.readAccesses() {
		if e.Model != "" && access.Model == InitialExec {
			typeBytes := map[uint64]uint64{4: 1, 8: 4}[r.wordBytes] // the size of the type field in r_info
			dtpmod := RelocationTypes(r.abi.Info().Machine, Traditional)[0]
			put(access.entryOffset+r.wordBytes, typeBytes, uint64(dtpmod))
		}
	}

	if s, ok := r.segment(elf.PT_TLS); ok {
		block := e.Block(Block{Size: int64(s.memorySize), Align: int64(s.align)})
		// In both ELF32 and ELF64, p_filesz and p_memsz are the fifth and sixth words, and p_align is the last.
		put(s.headerOffset+4*r.wordBytes, r.wordBytes, min(s.fileSize, uint64(block.Size)))
		put(s.headerOffset+5*r.wordBytes, r.wordBytes, uint64(block.Size))
		put(s.headerOffset+5*r.wordBytes+8, r.wordBytes, uint64(block.Align))
	}
	return edited, r.err
}
