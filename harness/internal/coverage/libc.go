package coverage

import (
	"context"
	"debug/elf"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/target"
)

// LibcMeter measures the coverage of a libc: its shared libraries, and its copies in static programs.
type LibcMeter struct {
	meter
	debugDir string
	tables   tableCache      // for the files in debugDir
	seen     map[string]bool // the host paths of the files that were already read
	// pages has each page of code of the files that have line tables, by the hash of its content.
	pages map[uint64]filePage
}

type filePage struct {
	binary  *binaryFile
	address uint64
}

var libcKnownSources = map[target.Libc]string{
	target.Glibc: "csu/libc-start.c",
	target.Musl:  "src/env/__libc_start_main.c",
}

// NewLibcMeter reads a libc's main libraries, which must have line tables. debugDir, if set, has separate debug files
// in its .build-id folder. Their line tables are cached in lineTableCache, with their paths as keys. debugDir must
// therefore be in that cache too, because a cached file never changes.
func NewLibcMeter(
	ctx context.Context, name target.Libc, debugDir string, lineTableCache *cache.Cache, libraries ...string,
) (*LibcMeter, error) {
	m := &LibcMeter{
		debugDir: debugDir, tables: newTableCache(ctx, lineTableCache),
		seen: map[string]bool{}, pages: map[uint64]filePage{},
	}
	m.knownSource = libcKnownSources[name]
	for _, library := range libraries {
		if err := m.addFile(library); err != nil {
			return nil, fmt.Errorf("%s %w", filepath.Base(library), err)
		}
	}
	return m, nil
}

// Add adds a trace to the coverage. It adds only the checks for which includeCheck returns true.
func (m *LibcMeter) Add(trace *Trace, includeCheck func(check string) bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()

	for _, file := range trace.Files {
		if err := m.addFile(file); err != nil && !errors.Is(err, ErrNoLineTables) {
			return fmt.Errorf("reading the line tables of %s: %w", file, err)
		}
	}

	pages := make([]filePage, len(trace.Pages))
	for i, content := range trace.Pages {
		pages[i] = m.pages[hashOf(content)]
	}

	m.add(trace, includeCheck, func(block ExecutedBlock) (*binaryFile, uint64) {
		return pages[block.Page].binary, pages[block.Page].address + block.Address%pageBytes
	})
	return nil
}

func (m *LibcMeter) addFile(path string) error {
	if m.seen[path] {
		return nil
	}
	m.seen[path] = true

	// Ignore a file that is not ELF or no longer exists. It was a script or a temporary test program.
	file, err := elf.Open(path)
	if err != nil {
		return ErrNoLineTables
	}
	defer file.Close()

	if file.Type == elf.ET_REL {
		return ErrNoLineTables
	}

	b, err := m.addWithLineTable(file)
	if err != nil {
		return err
	}

	content, err := os.ReadFile(path)
	m.addPages(b, file, content)
	return err
}

// addPages indexes the pages of a file as mmap shows them: with zeros after the end of the file.
func (m *LibcMeter) addPages(b *binaryFile, file *elf.File, content []byte) {
	for _, segment := range file.Progs {
		if segment.Type != elf.PT_LOAD || segment.Flags&elf.PF_X == 0 {
			continue
		}

		end := min(segment.Off+segment.Filesz, uint64(len(content)))
		for offset := segment.Off / pageBytes * pageBytes; offset < end; offset += pageBytes {
			var page [pageBytes]byte
			copy(page[:], content[offset:])
			m.pages[hashOf(page[:])] = filePage{b, segment.Vaddr + offset - segment.Off}
		}
	}
}

// addWithLineTable adds a file, with the line table of the debug file that has the same build id. It uses the file's
// own line table only if there is no debugDir. A libc that has a debugDir is stripped, so the line table of a program
// that links it has none of the libc's lines.
func (m *LibcMeter) addWithLineTable(file *elf.File) (*binaryFile, error) {
	if m.debugDir == "" && HasLineTables(file) {
		return m.addBinary(file, file, "", uncached)
	}

	const noteHeaderBytes = 16
	note := file.Section(".note.gnu.build-id")
	if m.debugDir == "" || note == nil || note.Size <= noteHeaderBytes {
		return nil, ErrNoLineTables
	}

	content, err := note.Data()
	if err != nil {
		return nil, err
	}

	id := hex.EncodeToString(content[noteHeaderBytes:])
	debugPath := filepath.Join(m.debugDir, ".build-id", id[:2], id[2:]+".debug")
	debugFile, err := elf.Open(debugPath)
	if errors.Is(err, os.ErrNotExist) {
		return nil, ErrNoLineTables
	} else if err != nil {
		return nil, err
	}
	defer debugFile.Close()

	return m.addBinary(file, debugFile, debugPath, m.tables)
}
