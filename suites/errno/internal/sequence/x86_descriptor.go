package sequence

const (
	firstTLSEntry = 12
	tlsEntries    = 3
	ldtEntries    = 2

	// basePage is the page that an i386 task maps, so that it can read memory at a segment's base address.
	basePage = 0x9abcd000
)

// The flags of struct user_desc.
const (
	segment32Bit = 1 << iota
	_
	segmentCode
	segmentReadOnly
	segmentLimitInPages
	segmentNotPresent
	segmentUseable
	segmentLongMode

	emptyFlags = segmentReadOnly | segmentNotPresent
	// A 32-bit program's struct user_desc lacks the lm flag and the bits after it, so those bits may be uninitialised.
	ignoredFlags = 0xffffff00 | segmentLongMode
)

// descriptor is an entry of the GDT or LDT. The zero value is an empty entry.
type descriptor struct{ base, limit, flags uint64 }

func (d descriptor) isEmpty() bool { return d == descriptor{} }

// byteLimit is what the lsl instruction reads.
func (d descriptor) byteLimit() uint64 {
	if d.flags&segmentLimitInPages != 0 {
		return d.limit<<12 | 0xfff
	}
	return d.limit
}

// flagsIndex is the index of the flags in the result of userDesc.
const flagsIndex = 3

// userDesc returns the struct user_desc that the kernel returns for the entry.
func (d descriptor) userDesc(entry int) []namedValue {
	if d.isEmpty() {
		d.flags = emptyFlags
	}
	return []namedValue{
		{name: "entry_number", value: uint64(uint32(entry))}, {name: "base_addr", value: d.base},
		{name: "limit", value: d.limit}, {name: "flags", value: d.flags},
	}
}

// randomDescriptor returns a random descriptor, and a struct user_desc that sets it.
func (c *stepContext) randomDescriptor(entry int, mayBeEmpty bool) (descriptor, []namedValue) {
	var d descriptor
	if !mayBeEmpty || !c.oneIn(4) {
		d = descriptor{
			base: basePage + 4*c.random.Uint64N(1024), limit: 4 + c.random.Uint64N(1<<20-4),
			flags: segment32Bit | c.random.Uint64()&(segmentReadOnly|segmentLimitInPages|segmentUseable),
		}
	}

	input := d.userDesc(entry)
	input[flagsIndex].value |= pick(c.random, 0, c.random.Uint64()&ignoredFlags)
	return d, input
}

// randomTLSDescriptor is like randomDescriptor, for the GDT. The kernel must refuse the descriptor if isValid is false.
func (c *stepContext) randomTLSDescriptor(entry int, mayBeEmpty bool) (d descriptor, input []namedValue, isValid bool) {
	d, input = c.randomDescriptor(entry, mayBeEmpty)
	switch {
	case d.isEmpty() && c.oneIn(2):
		input[flagsIndex].value &^= emptyFlags // all zeros also means empty
	case !d.isEmpty() && c.oneIn(6):
		input[flagsIndex].value ^= pick[uint64](c.random, segment32Bit, segmentCode, segmentNotPresent)
		return d, input, false
	}
	return d, input, true
}

// randomGDTEntry returns the number of a GDT entry, which is sometimes just outside the entries for TLS.
func (c *stepContext) randomGDTEntry() int {
	if c.oneIn(8) {
		return pick(c.random, firstTLSEntry-1, firstTLSEntry+tlsEntries)
	}
	return firstTLSEntry + c.random.IntN(tlsEntries)
}

func isTLSEntry(entry int) bool { return firstTLSEntry <= entry && entry < firstTLSEntry+tlsEntries }

// In a selector, the low two bits are the privilege level (3 for user space), and bit 2 selects the LDT.
func gdtSelector(entry int) uint64 { return uint64(entry)<<3 | 3 }
func ldtSelector(entry int) uint64 { return uint64(entry)<<3 | 7 }
