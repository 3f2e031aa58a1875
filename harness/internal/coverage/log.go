package coverage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/abilab-dev/abilab/harness/internal/kernel"
)

// The layout of the log that abilab's QEMU plugin writes: see fixtures/plugin/log.h.
const (
	epochOffset, withKernelOffset, parallelOffset                    = 0, 4, 6
	kernelStartOffset, consumedOffset, lengthOffset, errorCodeOffset = 8, 16, 24, 32
	headerBytes, recordBytes, addressBytes                           = 40, 8, 8

	recordPage, recordBlock, recordRun = 1, 2, 3

	maxLogBytes = 1 << 30
)

var pluginErrors = map[uint64]error{
	1: fmt.Errorf("a guest ran too much code for coverage: over 16 million blocks, or %d GiB of log", maxLogBytes>>30),
	// The agent is the guest's init process.
	2: errors.New("the coverage plugin could not distinguish the agent's system calls from those of a check"),
}

var byteOrder = binary.NativeEndian

// Plugin configures the QEMU TCG plugin that records the instructions that a guest executes.
type Plugin struct {
	// Path is the built plugin, on the host.
	Path     string
	Recorder *Recorder
	// KernelStart is the lowest kernel address. Code at or above it is recorded only if WithKernel is set.
	KernelStart uint64
	WithKernel  bool
	// Parallel is set if QEMU runs each guest CPU in its own thread.
	Parallel bool
}

// Log is the file that one QEMU's plugin writes. A nil Log records nothing.
type Log struct {
	recorder    *Recorder
	mapping     []byte // nil once the log is closed
	kernelStart uint64

	check  string  // the id of the check that is running, or empty
	epochs uint32  // counts the recorded checks; the plugin starts a new recording when the number changes
	pages  []int32 // element n-1 is the index in Trace.Pages of the plugin's page n
	blocks []loggedBlock
	// partial has the instruction sequences that stopped before the end of their block, because of a fault. The key is
	// the ExecutedBlock with Checks unset, and the value is its index in Trace.ExecutedBlocks, plus 1.
	partial map[ExecutedBlock]int32
}

// loggedBlock is one of QEMU's translation blocks, as the plugin logged it.
type loggedBlock struct {
	ExecutedBlock
	// complete has the two ExecutedBlocks of the whole block: element 0 for entry by a jump, and element 1 for entry by
	// falling through. Each is an index into Trace.ExecutedBlocks plus 1, or 0 if there is no such ExecutedBlock yet.
	complete [2]int32
}

// NewLog creates the log for one QEMU, as a sparse file.
func (p *Plugin) NewLog(path string) (*Log, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	if err := file.Truncate(maxLogBytes); err != nil {
		return nil, err
	}

	mapping, err := unix.Mmap(int(file.Fd()), 0, maxLogBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("mapping %s: %w", path, err)
	}

	byteOrder.PutUint64(mapping[kernelStartOffset:], p.KernelStart)
	if p.WithKernel {
		byteOrder.PutUint16(mapping[withKernelOffset:], 1)
	}
	if p.Parallel {
		byteOrder.PutUint16(mapping[parallelOffset:], 1)
	}

	log := &Log{recorder: p.Recorder, mapping: mapping, kernelStart: p.KernelStart, partial: map[ExecutedBlock]int32{}}
	p.Recorder.mu.Lock()
	defer p.Recorder.mu.Unlock()
	p.Recorder.openLogs = append(p.Recorder.openLogs, log)
	return log, nil
}

// Begin sets the check that the next program is recorded for. If check is empty, the program is not recorded.
func (l *Log) Begin(check string) {
	if l == nil {
		return
	}

	l.recorder.mu.Lock()
	defer l.recorder.mu.Unlock()
	if l.mapping == nil || check == l.check {
		return
	}

	l.collect()
	l.check = check
	if check != "" {
		l.epochs++
		byteOrder.PutUint32(l.mapping[epochOffset:], l.epochs)
	}
}

// AddFile records that a program or library of the host was copied into the guest.
func (l *Log) AddFile(hostPath string) {
	if l == nil {
		return
	}

	r := l.recorder
	r.mu.Lock()
	defer r.mu.Unlock()

	if !slices.Contains(r.trace.Files, hostPath) {
		r.trace.Files = append(r.trace.Files, hostPath)
	}
}

// AddModule records that the guest loaded a module.
func (l *Log) AddModule(module kernel.Module) {
	if l != nil {
		l.recorder.AddModules(module)
	}
}

// AddModules records kernel modules that are loaded in the guests, for example before their snapshot was taken.
func (r *Recorder) AddModules(modules ...kernel.Module) {
	r.mu.Lock()
	defer r.mu.Unlock()

	for _, module := range modules {
		isSame := func(other kernel.Module) bool { return slices.Equal(other.Data, module.Data) }
		if !slices.ContainsFunc(r.trace.Modules, isSame) {
			r.trace.Modules = append(r.trace.Modules, module)
		}
	}
}

// Close adds the remaining records of the log to the trace. Any error is reported later, by Recorder.Finish.
func (l *Log) Close() {
	if l == nil {
		return
	}

	r := l.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	if l.mapping == nil {
		return
	}

	l.collect()
	r.err = errors.Join(r.err, unix.Munmap(l.mapping))
	l.mapping, r.openLogs = nil, slices.DeleteFunc(r.openLogs, func(other *Log) bool { return other == l })
}

// collect stops the recording, and adds the new records to the trace.
func (l *Log) collect() {
	byteOrder.PutUint32(l.mapping[epochOffset:], 0)
	length := min(byteOrder.Uint64(l.mapping[lengthOffset:]), maxLogBytes-headerBytes)
	consumed := min(byteOrder.Uint64(l.mapping[consumedOffset:]), length)
	err := errors.Join(l.parse(l.mapping[headerBytes+consumed:headerBytes+length]),
		pluginErrors[byteOrder.Uint64(l.mapping[errorCodeOffset:])])

	byteOrder.PutUint64(l.mapping[consumedOffset:], length)
	if l.recorder.err == nil {
		l.recorder.err = err
	}
}

var errDamagedLog = errors.New("the coverage plugin's log is damaged")

func (l *Log) parse(records []byte) error {
	trace, addCheck := &l.recorder.trace, l.recorder.checkAdder(l.check)

	for len(records) >= recordBytes {
		// See struct record in log.h. index refers to a block in a recordRun, and to a page in a recordBlock.
		kind, fellThrough := records[0], records[1]&1
		count, index := int(byteOrder.Uint16(records[2:])), int(byteOrder.Uint32(records[4:])&math.MaxInt32)-1
		records = records[recordBytes:]

		switch blockBytes := (addressBytes + count + 7) / 8 * 8; {
		case kind == recordRun && index >= 0 && index < len(l.blocks) && count <= int(l.blocks[index].Count):
			executed := l.executedBlockOf(&l.blocks[index], uint16(count), fellThrough)
			executed.Checks = addCheck(executed.Checks)
		case kind == recordBlock && index >= 0 && index < len(l.pages) && len(records) >= blockBytes:
			address := byteOrder.Uint64(records)
			l.blocks = append(l.blocks, loggedBlock{ExecutedBlock: ExecutedBlock{
				Address: address, Page: l.pages[index], SizesStart: int32(len(trace.Sizes)), Count: uint16(count),
				InKernel: address >= l.kernelStart,
			}})
			trace.Sizes = append(trace.Sizes, records[addressBytes:][:count]...)
			records = records[blockBytes:]
		case kind == recordPage && len(records) >= pageBytes:
			l.pages = append(l.pages, l.recorder.addPage(records[:pageBytes]))
			records = records[pageBytes:]
		default:
			return errDamagedLog
		}
	}
	return nil
}

// executedBlockOf returns the ExecutedBlock of a block's first count instructions.
func (l *Log) executedBlockOf(block *loggedBlock, count uint16, fellThrough byte) *ExecutedBlock {
	blocks, executed := &l.recorder.trace.ExecutedBlocks, block.ExecutedBlock
	executed.Count, executed.FellThrough = count, fellThrough == 1

	indexPlusOne := block.complete[fellThrough]
	if count < block.Count {
		indexPlusOne = l.partial[executed]
	}
	if indexPlusOne > 0 {
		return &(*blocks)[indexPlusOne-1]
	}

	if *blocks = append(*blocks, executed); count < block.Count {
		l.partial[executed] = int32(len(*blocks))
	} else {
		block.complete[fellThrough] = int32(len(*blocks))
	}
	return &(*blocks)[len(*blocks)-1]
}
