package watch

import (
	"cmp"
	"debug/elf"
	"maps"
	"math/bits"
	"slices"
)

// glibcLayout says where glibc's private TLS variables are. Their offsets differ between builds, so they are found at
// run time. An address or offset is 0 if it was not found.
type glibcLayout struct {
	searched bool

	// blocksizeOffset is the offset of l_tls_blocksize in struct link_map.
	blocksizeOffset uint64
	// noTLSOffset is NO_TLS_OFFSET, the l_tls_offset of a TLS block that is not yet allocated.
	// FORCED_DYNAMIC_TLS_OFFSET is one less.
	noTLSOffset int64

	// staticNelemAddress is the address of _dl_tls_static_nelem, which _dl_tls_static_used follows.
	staticNelemAddress uint64
	// limit is the largest value that _dl_tls_static_used may have.
	limit int64
}

// tlsFields are the members of struct link_map from l_tls_blocksize to l_tls_modid.
type tlsFields struct{ blockSize, align, offset, moduleID int64 }

func (im *image) tlsFieldsOf(o object) tlsFields {
	words := im.words(o.linkMap+im.layout.blocksizeOffset, 5)
	return tlsFields{int64(words[0]), int64(words[1]), im.signExtend(words[3]), int64(words[4])}
}

// findLayout locates glibc's TLS variables, and reports whether the TLS members of struct link_map can be read.
func (im *image) findLayout() bool {
	if im.isMusl || im.layout.searched {
		return im.layout.blocksizeOffset != 0
	}

	for _, o := range im.objects {
		if o.soname == "libc.so.6" && o.namespace == 0 {
			im.layout.searched = true
			im.findLinkMapMembers(o)
			im.findSurplus(im.elfAt(o.bias, o.dynamic))
		}
	}
	return im.layout.blocksizeOffset != 0
}

// findLinkMapMembers looks in the link map of libc.so.6 for the three sizes in its PT_TLS segment.
func (im *image) findLinkMapMembers(libc object) {
	const maxLinkMapWords = 256
	tls := im.segmentAt(libc.bias, elf.PT_TLS)
	words := im.words(libc.linkMap, maxLinkMapWords)

	for i := 0; i+3 <= len(words) && tls.memSize > 0; i++ {
		if slices.Equal(words[i:i+3], []uint64{tls.fileSize, tls.memSize, tls.align}) {
			im.layout.blocksizeOffset = uint64(i+1) * im.wordBytes
			break
		}
	}

	// Read NO_TLS_OFFSET from the program or the vDSO, if it has no TLS. Their link maps are initialised like a
	// library's, and the loader's is not.
	for _, o := range im.objects {
		if fields := im.tlsFieldsOf(o); fields.blockSize == 0 && o.Library == nil {
			im.layout.noTLSOffset = fields.offset
		}
	}
}

// findSurplus sets layout.staticNelemAddress and layout.limit. It uses the descriptions of fields that libc.so.6 has
// exported for libthread_db since glibc 2.34.
func (im *image) findSurplus(libc mappedELF) {
	const offsetInDescription = 8
	slotinfoDescription := libc.lookUp("_thread_db_rtld_global__dl_tls_dtv_slotinfo_list").address
	sizeofPthread := libc.lookUp("_thread_db_sizeof_pthread").address
	rtldGlobal := im.loader.lookUp("_rtld_global").address
	if slotinfoDescription == 0 || sizeofPthread == 0 || rtldGlobal == 0 {
		return
	}

	// _dl_tls_static_nelem follows _dl_tls_dtv_slotinfo_list.
	staticNelem := rtldGlobal + uint64(im.uint32(slotinfoDescription+offsetInDescription)) + im.wordBytes
	used := im.word(staticNelem + im.wordBytes)

	var pthreadBytes uint64
	if im.machine != machines[elf.EM_AARCH64] {
		pthreadBytes = uint64(im.uint32(sizeofPthread)) // on x86, the size of static TLS includes struct pthread
	}

	rtldGlobalRO := im.loader.lookUp("_rtld_global_ro")
	words := im.words(rtldGlobalRO.address, min(rtldGlobalRO.size/im.wordBytes, maxTableEntries))
	if limit, found := findLimit(words, used, pthreadBytes); found {
		im.layout.staticNelemAddress, im.layout.limit = staticNelem, int64(limit)
	}
}

// findLimit looks in _rtld_global_ro for _dl_tls_static_size, _dl_tls_static_align and _dl_tls_static_surplus, which
// are consecutive. It gives no answer unless exactly one place has values that are consistent with each other.
func findLimit(words []uint64, used, pthreadBytes uint64) (limit uint64, found bool) {
	const minAlign, minSurplus, maxBytes = 16, 144, 1 << 31
	matches := 0
	for i := 0; i+3 <= len(words); i++ {
		size, align, surplus := words[i], words[i+1], words[i+2]
		if size < used+pthreadBytes || size > maxBytes || align < minAlign || bits.OnesCount64(align) != 1 {
			continue
		}

		// glibc computed the limit at start-up, as the static TLS then in use plus the surplus, rounded up.
		candidate := size - pthreadBytes
		if candidate%minAlign == 0 && surplus >= minSurplus && surplus < candidate &&
			candidate-used < surplus+align && (pthreadBytes == 0 || candidate%align == 0) {
			limit, matches = candidate, matches+1
		}
	}
	return limit, matches == 1
}

// staticTLS returns nil if the loader's variables cannot be read.
func (im *image) staticTLS() *StaticTLS {
	if im.isMusl {
		return &StaticTLS{}
	} else if !im.findLayout() || im.layout.staticNelemAddress == 0 {
		return nil
	}

	counters := im.words(im.layout.staticNelemAddress, 2)
	startupModules, used := int64(counters[0]), int64(counters[1])
	if used == 0 || used > im.layout.limit {
		return nil
	}

	state, offsets := &StaticTLS{FreeBytes: im.layout.limit - used}, map[*Library]int64{}
	for _, o := range im.objects {
		if o.Library == nil || o.hasNoTLS {
			continue
		} else if f := im.tlsFieldsOf(o); f.blockSize > 0 && f.offset > 0 && f.moduleID > startupModules {
			state.Blocks, offsets[o.Library] = append(state.Blocks, Block{o.Library, f.blockSize, f.align}), f.offset
		}
	}

	slices.SortFunc(state.Blocks, func(a, b Block) int { return cmp.Compare(offsets[a.Library], offsets[b.Library]) })
	return state
}

// newDynamicTLSUsers returns the libraries whose TLS a thread has used as dynamic TLS since the last call.
func (im *image) newDynamicTLSUsers() (used []*Library) {
	if !im.findLayout() {
		return nil
	}

	for _, address := range slices.Sorted(maps.Keys(im.objects)) {
		o := im.objects[address]
		if o.Library == nil || o.usedDynamicTLS || o.hasNoTLS {
			continue
		}

		fields := im.tlsFieldsOf(o)
		o.hasNoTLS = fields.blockSize == 0
		o.usedDynamicTLS = fields.blockSize > 0 && fields.offset == im.layout.noTLSOffset-1
		if im.objects[address] = o; o.usedDynamicTLS {
			used = append(used, o.Library)
		}
	}
	return used
}
