package elffile

import (
	"debug/elf"
	"io"
	"slices"
)

// Constructors gives access to the machine code of a library's constructors, and of the functions that they call.
type Constructors struct {
	// Addresses are the functions in DT_INIT and DT_INIT_ARRAY.
	Addresses []uint64
	// FunctionsByGOTSlot maps a GOT slot to a function's address, if the file itself defines the function.
	FunctionsByGOTSlot map[uint64]uint64

	reader *reader
}

// ReadConstructors finds a file's constructors. The result reads from the file, which must stay open.
func ReadConstructors(input io.ReaderAt, size int64) (*Constructors, error) {
	r, err := open(input, size)
	if err != nil {
		return nil, err
	}

	r.readDynamic()
	c := &Constructors{FunctionsByGOTSlot: map[uint64]uint64{}, reader: r}
	initArray := r.dynamicValue(elf.DT_INIT_ARRAY)
	pointers := r.bytesAtAddress(initArray, r.dynamicValue(elf.DT_INIT_ARRAYSZ))
	for word := range slices.Chunk(pointers, int(r.wordBytes)) {
		f := r.fields(word)
		c.Addresses = append(c.Addresses, f.word())
	}

	_, table := r.symbolRelocations()
	for rel := range r.relocations(includeRelative) {
		symbol := table.entry(rel.symbolIndex)
		if symbol.defined && elf.ST_TYPE(symbol.info) == elf.STT_FUNC {
			c.FunctionsByGOTSlot[rel.slot] = symbol.value
		}

		i, address := (rel.slot-initArray)/r.wordBytes, symbol.value+rel.addend
		if i < uint64(len(c.Addresses)) && address != 0 {
			c.Addresses[i] = address
		}
	}

	if address := r.dynamicValue(elf.DT_INIT); address != 0 {
		c.Addresses = append(c.Addresses, address)
	}
	return c, r.err
}

// BytesAt returns up to length bytes at an address.
func (c *Constructors) BytesAt(address, length uint64) []byte {
	offset, rest := c.reader.fileOffset(address)
	return c.reader.bytesAt(offset, min(length, rest))
}
