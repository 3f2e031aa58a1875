package backtrace

import (
	"bytes"
	"context"
	"debug/elf"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/coredump"
)

// mappedFile is an ELF file that the crashed process had mapped.
type mappedFile struct {
	mapping coredump.Mapping // the mapping of its code
	content []byte
	machine elf.Machine
	// bias is the difference between an address in the process and the address in the file.
	bias     uint64
	hostPath string
}

// Program returns the backtrace of a crashed thread. It writes its files in the folder dir. If gdb fails, the trace
// still has the signal and the faulting instruction, and a note has the error.
func Program(ctx context.Context, crash backend.Crash, gdb GDB, dir string) Trace {
	dump := crash.Dump
	trace := Trace{Heading: dump.String()}
	files := copyMappedFiles(ctx, crash, dir, &trace)

	frames, err := gdb.unwind(ctx, dump, files, dir)
	if err != nil {
		trace.Note("no backtrace: %v", err)
		frames = []gdbFrame{{address: dump.PC()}}
	}

	for _, frame := range frames {
		if frame.File == "" && frame.Function != signalFrame {
			frame.Remark = describeAddress(dump, files, frame.address) + " " + frame.Remark
		}
		trace.Frames = append(trace.Frames, frame.Frame)
	}
	return trace
}

// copyMappedFiles copies from the guest the files that the registers or the stack point into.
func copyMappedFiles(ctx context.Context, crash backend.Crash, dir string, trace *Trace) (files []mappedFile) {
	var seen []coredump.Mapping
	for _, address := range crash.Dump.CodePointers() {
		mapping, _ := crash.Dump.MappingAt(address)
		if !mapping.IsFile() || slices.Contains(seen, mapping) {
			continue
		}
		seen = append(seen, mapping)

		file := mappedFile{mapping: mapping, hostPath: filepath.Join(dir, fmt.Sprint(len(seen)))}
		if err := file.copyFromGuest(ctx, crash); err != nil {
			trace.Note("no symbols for %s: %v", mapping.Path, err)
		} else {
			files = append(files, file)
		}
	}
	return files
}

func (f *mappedFile) copyFromGuest(ctx context.Context, crash backend.Crash) (err error) {
	if f.content, err = crash.ReadFile(ctx, f.mapping.Path); err != nil {
		return err
	}

	file, err := elf.NewFile(bytes.NewReader(f.content))
	if err != nil {
		return fmt.Errorf("it is not an ELF file: %w", err)
	}

	m := f.mapping
	for _, segment := range file.Progs {
		overlaps := segment.Off < m.Offset+(m.End-m.Start) && m.Offset < segment.Off+segment.Filesz
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_X != 0 && overlaps {
			f.machine, f.bias = file.Machine, m.Start-m.Offset+segment.Off-segment.Vaddr
			return os.WriteFile(f.hostPath, f.content, 0o644)
		}
	}
	return fmt.Errorf("it has no code at offset %#x", m.Offset)
}

// describeAddress returns, for example, "in libc.so+0x1234". The number is the address that addr2line and objdump use.
func describeAddress(dump *coredump.Dump, files []mappedFile, address uint64) string {
	mapping, _ := dump.MappingAt(address)
	if i := slices.IndexFunc(files, func(f mappedFile) bool { return f.mapping == mapping }); i >= 0 {
		return fmt.Sprintf("in %s+%#x", path.Base(mapping.Path), address-files[i].bias)
	} else if mapping.Path != "" {
		return fmt.Sprintf("in %s+%#x", path.Base(mapping.Path), address-mapping.Start+mapping.Offset)
	}
	return fmt.Sprintf("at address %#x", address)
}
