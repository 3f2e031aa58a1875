package coredump

import (
	"debug/elf"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

const (
	testPC   = 0x1010
	testMaps = "1000-2000 r-xp 00000000 00:02 7    /a b\n8000-9000 rw-p 00000000 00:00 0    [stack]\n"
)

// arm64Core returns the start of a core dump with two threads. The first one's stack pointer is below its stack.
func arm64Core() []byte {
	note := func(kind elf.NType, words ...uint64) []byte {
		header, _ := binary.Append(nil, littleEndian, []uint32{5, uint32(8 * len(words)), uint32(kind)})
		encoded, _ := binary.Append(append(header, "CORE\x00\x00\x00\x00"...), littleEndian, words)
		return encoded
	}
	// 14 words come before pr_reg, which has x0 to x30, sp, pc and pstate.
	thread := func(pc uint64) []byte { return note(elf.NT_PRSTATUS, append(make([]uint64, 14+31), 0x7ff0, pc, 0)...) }

	header, _ := binary.Append(nil, littleEndian, elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Type: uint16(elf.ET_CORE), Machine: uint16(elf.EM_AARCH64),
		Version: 1, Phoff: 64, Phentsize: 56,
	})
	notes := slices.Concat(thread(testPC), note(ntSiginfo, 11, 1, 0x7ff0), note(ntFile, 0, 0), thread(0))
	return (&Dump{header: fileHeader{raw: header, wordBytes: 8}, notes: notes}).CoreFile(nil)
}

func fakeProcFiles(maps string) ReadFunc {
	return func(path string, _, _ uint64) []byte {
		if strings.HasSuffix(path, "/maps") {
			return []byte(maps)
		}
		return littleEndian.AppendUint64(nil, 0x1020)
	}
}

func TestCaptureAfterAStackOverflow(t *testing.T) {
	g := NewWithT(t)
	dump, err := Capture(arm64Core(), 5, 6, fakeProcFiles(testMaps))
	g.Expect(err).NotTo(HaveOccurred())

	g.Expect(dump.String()).To(HaveSuffix("(pid 5) was killed by SIGSEGV (SEGV_MAPERR) at address 0x7ff0, in thread 6"))
	g.Expect(dump.CodePointers()).To(Equal([]uint64{testPC, 0x1020}))
	g.Expect(dump.Mappings[0].Path).To(Equal("/a b"))
	const ntFileBytes = "ELIF" // the note type NT_FILE, little-endian
	g.Expect(string(dump.CoreFile(nil))).NotTo(ContainSubstring(ntFileBytes), "NT_FILE has paths of the guest")

	_, err = Capture(arm64Core()[:200], 5, 6, fakeProcFiles(testMaps))
	g.Expect(err).To(MatchError(ContainSubstring("no registers")))
}

func FuzzCapture(f *testing.F) {
	f.Add(arm64Core(), testMaps)
	f.Fuzz(func(t *testing.T, core []byte, maps string) {
		if dump, err := Capture(core, 1, 1, fakeProcFiles(maps)); err == nil {
			dump.StackWords()
			NewWithT(t).Expect(dump.CoreFile(nil)).To(HavePrefix(elf.ELFMAG), dump.String())
		}
	})
}
