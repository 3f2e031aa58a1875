package qemu

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
)

// firstZeroPage encodes a page of zeros that starts a RAM block in QEMU's migration stream. 0x02 is
// RAM_SAVE_FLAG_ZERO.
func firstZeroPage(block string) []byte {
	return slices.Concat(binary.BigEndian.AppendUint64(nil, 0x02), []byte{byte(len(block))}, []byte(block), []byte{0})
}

func continuedZeroPage(offset uint64) []byte {
	return append(binary.BigEndian.AppendUint64(nil, offset|continuedZeroPageFlags), 0)
}

func TestOnlyTheZeroPagesOfTheFlashAreDropped(t *testing.T) {
	blockList := binary.BigEndian.AppendUint64([]byte("\x0bvirt.flash0"), 64<<20)
	// 0x28 is RAM_SAVE_FLAG_PAGE | RAM_SAVE_FLAG_CONTINUE. The data of this page looks like the record of a zero page.
	dataPage := append(binary.BigEndian.AppendUint64(nil, 0x3000|0x28), continuedZeroPage(0x4000)...)
	otherBlock := append(firstZeroPage("vga.vram"), continuedZeroPage(0x1000)...)

	prefix, suffix := slices.Concat(blockList, firstZeroPage("virt.flash0")), slices.Concat(dataPage, otherBlock)
	// RAM_SAVE_FLAG_EOS, the footer of section 1, and the header that continues section 1.
	newSection := append(binary.BigEndian.AppendUint64(nil, 0x10), 0x7e, 0, 0, 0, 1, 2, 0, 0, 0, 1)
	stream := slices.Concat(prefix, continuedZeroPage(0x1000), newSection, continuedZeroPage(0x2000), suffix)

	NewWithT(t).Expect(withoutZeroPagesAfterFirst(stream, "virt.flash0")).To(
		Equal(slices.Concat(prefix, newSection, suffix)))
}

func FuzzZeroPages(f *testing.F) {
	f.Add(append(firstZeroPage("flash"), continuedZeroPage(0x1000)...))
	f.Fuzz(func(t *testing.T, stream []byte) {
		dropped := len(stream) - len(withoutZeroPagesAfterFirst(stream, "flash"))
		if dropped%zeroPageRecordBytes != 0 || dropped > 0 && !bytes.Contains(stream, []byte("flash")) {
			t.Fatalf("dropped %d bytes", dropped)
		}
	})
}
