package tls

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/gomega"
)

// tlsSegment is a PT_TLS header for a file that includes tls/startup/module.h. The zero value means no header.
type tlsSegment struct {
	fileSize, memSize, align int // p_filesz, p_memsz and p_align
	alignOffset              int // p_vaddr modulo p_align
}

// The limits of a tlsSegment, from the size and alignment of tls_image in tls/startup/module.h.
const (
	maxFileSize     = 1024
	maxAlignOffset  = 255
	maxSegmentAlign = 8192
)

func (s tlsSegment) String() string {
	if s == (tlsSegment{}) {
		return "no PT_TLS"
	}
	return fmt.Sprintf("filesz %d memsz %d align %d+%d", s.fileSize, s.memSize, s.align, s.alignOffset)
}

// writeTo replaces the PT_TLS header in a file's content.
func (s tlsSegment) writeTo(content []byte) {
	file, err := elf.NewFile(bytes.NewReader(content))
	Expect(err).NotTo(HaveOccurred())

	segmentType := uint32(elf.PT_TLS)
	if s == (tlsSegment{}) {
		segmentType = uint32(elf.PT_NULL)
	}

	image := file.Section(".tls_image")
	offset, address := image.Offset+uint64(s.alignOffset), image.Addr+uint64(s.alignOffset)
	index := slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_TLS })

	const phoffAt64, phoffAt32 = 32, 28 // the offset of e_phoff in the ELF header
	if file.Class == elf.ELFCLASS64 {
		replaceEntry(content[file.ByteOrder.Uint64(content[phoffAt64:]):], index, file.ByteOrder, elf.Prog64{
			Type: segmentType, Flags: uint32(elf.PF_R), Off: offset, Vaddr: address, Paddr: address,
			Filesz: uint64(s.fileSize), Memsz: uint64(s.memSize), Align: uint64(s.align),
		})
	} else {
		replaceEntry(content[file.ByteOrder.Uint32(content[phoffAt32:]):], index, file.ByteOrder, elf.Prog32{
			Type: segmentType, Flags: uint32(elf.PF_R), Off: uint32(offset),
			Vaddr: uint32(address), Paddr: uint32(address),
			Filesz: uint32(s.fileSize), Memsz: uint32(s.memSize), Align: uint32(s.align),
		})
	}
}

func replaceEntry[T elf.Prog32 | elf.Prog64](table []byte, index int, order binary.ByteOrder, entry T) {
	_, err := binary.Encode(table[index*binary.Size(entry):], order, entry)
	Expect(err).NotTo(HaveOccurred())
}

// templatePrefix starts the soname of each template: a library that is built only to be copied and edited.
const templatePrefix = "libtemplate-"

// replaceNeeded replaces each template's name in a file's DT_NEEDED entries with the name of one of the libraries. If
// there are more templates than libraries, the remaining entries are set to libc's name, so that they load nothing
// more.
func replaceNeeded(content []byte, libraries []startupLibrary) {
	file, err := elf.NewFile(bytes.NewReader(content))
	Expect(err).NotTo(HaveOccurred())
	needed, err := file.ImportedLibraries()
	Expect(err).NotTo(HaveOccurred())

	libc := needed[slices.IndexFunc(needed, func(name string) bool { return strings.HasPrefix(name, "libc.so") })]
	dynstr := content[file.Section(".dynstr").Offset:]
	for i, template := range needed {
		if !strings.HasPrefix(template, templatePrefix) {
			break
		}

		name := libc
		if i < len(libraries) {
			name = libraries[i].name
		}
		offset := bytes.Index(dynstr, []byte(template))
		Expect(offset).To(BeNumerically(">", 0))
		copy(dynstr[offset:], name+"\x00")
	}
}
