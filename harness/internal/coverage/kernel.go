package coverage

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
)

// KernelMeter measures the coverage of a kernel: vmlinux, the vDSOs, and the modules that have line tables.
type KernelMeter struct {
	meter
	vmlinux                    *binaryFile
	kernelLocator, vdsoLocator locator // these find the binary that a guest page came from
	modules                    []measuredModule
	// matchesByPage has the locators' results. Targets that share a kernel mostly run the same pages.
	matchesByPage map[mappedPage][]match
}

// mappedPage is a page of guest memory at one virtual address.
type mappedPage struct{ contentHash, address uint64 }

type measuredModule struct {
	kernel.Module
	binary *binaryFile // nil without line tables
}

// NewKernelMeter reads vmlinux, and the vDSOs in the same build folder. If lineTableCache is not nil, vmlinux's line
// table is cached in it, with the path of vmlinux as the key. vmlinux must then be a file in that cache too, because a
// cached file never changes.
func NewKernelMeter(ctx context.Context, vmlinux string, lineTableCache *cache.Cache) (m *KernelMeter, err error) {
	m = &KernelMeter{meter: meter{knownSource: "init/main.c"}, matchesByPage: map[mappedPage][]match{}}
	if m.vmlinux, err = m.addFile(vmlinux, newTableCache(ctx, lineTableCache)); err != nil {
		return nil, fmt.Errorf("vmlinux %w", err)
	}
	m.kernelLocator.add(m.vmlinux)

	folder := filepath.Dir(vmlinux)
	for _, pattern := range []string{"arch/*/vdso/", "arch/*/*/vdso*/", "arch/*/*/vdso/*/"} {
		for _, name := range hostpath.Glob(folder, pattern+"vdso*.so.dbg") {
			if b, err := m.addFile(filepath.Join(folder, name), uncached); err == nil {
				m.vdsoLocator.add(b)
			} else if !errors.Is(err, ErrNoLineTables) {
				return nil, fmt.Errorf("%s %w", name, err)
			}
		}
	}
	return m, nil
}

func (m *KernelMeter) addFile(name string, tables tableCache) (*binaryFile, error) {
	file, err := elf.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return m.addBinary(file, file, name, tables)
}

func (m *KernelMeter) addModule(module kernel.Module) error {
	if slices.ContainsFunc(m.modules, func(seen measuredModule) bool { return slices.Equal(seen.Data, module.Data) }) {
		return nil
	}

	file, err := OpenModule(module.Data)
	if err != nil {
		return err
	}

	b, err := m.addBinary(file, file, "", uncached)
	if m.modules = append(m.modules, measuredModule{module, b}); err == nil {
		m.kernelLocator.add(b)
		clear(m.matchesByPage) // the module may share a page with code that was found earlier
	} else if !errors.Is(err, ErrNoLineTables) {
		return err
	}
	return nil
}

// Add adds a trace to the coverage. It adds only the checks for which includeCheck returns true.
func (m *KernelMeter) Add(trace *Trace, includeCheck func(check string) bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()

	for _, module := range trace.Modules {
		if err := m.addModule(module); err != nil {
			return fmt.Errorf("reading the line tables of the module %s: %w", module.Name, err)
		}
	}

	// A page that was not recognised may be now, because the locator has learned where more sections are loaded.
	maps.DeleteFunc(m.matchesByPage, func(_ mappedPage, matches []match) bool { return len(matches) == 0 })

	hashes := make([]uint64, len(trace.Pages))
	for i, content := range trace.Pages {
		hashes[i] = hashOf(content)
	}

	var kernelBlocks, vmlinuxBlocks int

	m.add(trace, includeCheck, func(block ExecutedBlock) (*binaryFile, uint64) {
		pageLocator, page := &m.vdsoLocator, mappedPage{hashes[block.Page], block.Address / pageBytes * pageBytes}
		if block.InKernel {
			pageLocator, kernelBlocks = &m.kernelLocator, kernelBlocks+1
		}

		matches, ok := m.matchesByPage[page]
		if !ok {
			matches = pageLocator.find(trace.Pages[block.Page], page.address)
			m.matchesByPage[page] = matches
		}

		b, address := pageLocator.resolve(matches, block.Address)
		if b == m.vmlinux {
			vmlinuxBlocks++
		}
		return b, address
	})

	// Just starting a program executes more code in vmlinux than any module adds. If most of the kernel code that ran
	// was not found in vmlinux, then the guest booted another kernel.
	if vmlinuxBlocks < kernelBlocks/2 {
		return errors.New("vmlinux is not the kernel that ran: build the image again")
	}
	return nil
}

// Files returns the coverage of the source tree. abilab talks to the guest's init process over a virtio port. Its
// interrupts can arrive during any check, so the drivers of that port are reported as not run. The exception is
// drivers/virtio when a check used 9p, because 9p needs those drivers too.
func (m *KernelMeter) Files() FileSeq {
	return func(yield func(string, map[int]Line) bool) {
		used9p := m.reachedFile("net/9p/trans_virtio.c")
		for name, lines := range m.meter.Files() {
			if name == "drivers/char/virtio_console.c" || !used9p && strings.HasPrefix(name, "drivers/virtio/") {
				clearChecks(lines)
			}
			if !yield(name, lines) {
				return
			}
		}
	}
}

func clearChecks(lines map[int]Line) {
	for number, line := range lines {
		line.Confirmed, line.Hit, line.Executed = nil, nil, nil
		for i, statement := range line.Statements {
			line.Statements[i] = Statement{Column: statement.Column}
		}
		lines[number] = line
	}
}

// ModuleFiles returns the coverage of the source folder of an out-of-tree module. Without line tables, it is empty.
func (m *KernelMeter) ModuleFiles(name string) FileSeq {
	for _, module := range m.modules {
		if module.Name != name || module.binary == nil {
			continue
		}

		// The first .c file in the line table is the module's own source, so its folder is the module's folder. Any
		// file in the table that is outside that folder is a header.
		files := module.binary.table.Files
		if i := slices.IndexFunc(files, func(file string) bool { return path.Ext(file) == ".c" }); i >= 0 {
			return m.filesOf([]*binaryFile{module.binary}, []string{path.Dir(files[i])})
		}
	}
	return m.filesOf(nil, nil)
}
