package coverage

import (
	"errors"
	"hash/maphash"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/abilab-dev/abilab/harness/internal/kernel"
)

const pageBytes = 4096

// Trace is the machine code that checks (abilab's tests) executed in a target's guests.
type Trace struct {
	traceHeader
	ExecutedBlocks []ExecutedBlock
	// Sizes has the size in bytes of each instruction.
	Sizes []byte
	Sets  []checkSetNode
	// Pages are the pages of guest memory that the code was in. A page's content shows which ELF file it came from, at
	// whatever address the file was loaded.
	Pages [][]byte
}

type traceHeader struct {
	// Checks are the ids of the checks that ran.
	Checks []string
	// Files are the host paths of the programs and libraries in the guests, and Modules the loaded kernel modules.
	Files   []string
	Modules []kernel.Module
}

// ExecutedBlock is one of QEMU's translation blocks, or the part of it that was executed before a fault.
type ExecutedBlock struct {
	Address    uint64 // virtual
	Page       int32  // an index into Trace.Pages
	SizesStart int32  // the index in Trace.Sizes of the first instruction's size
	Checks     checkSet
	Count      uint16 // the number of instructions
	// FellThrough is set if execution reached Address from the preceding instruction in memory, and not by a jump.
	FellThrough bool
	InKernel    bool
}

// checkSet is an index into Trace.Sets. Blocks that were executed by the same checks share one checkSet.
type checkSet int32

const noChecks checkSet = 0

// checkSetNode stores a set of checks as a linked list: the set has Check, and the checks of the set Rest.
type checkSetNode struct {
	Rest  checkSet
	Check int32 // an index into Trace.Checks
}

// Recorder collects one Trace from any number of guests. It is safe for concurrent use.
type Recorder struct {
	mu        sync.Mutex
	trace     Trace
	pageIndex map[uint64]int32 // by the hash of the content
	openLogs  []*Log
	err       error
}

// NewRecorder returns an empty Recorder.
func NewRecorder() *Recorder {
	// Reserve enough for the default set of checks, to avoid copying as the arrays grow. Unused capacity takes no
	// memory.
	const blocks, instructions = 1 << 20, 8 << 20
	return &Recorder{pageIndex: map[uint64]int32{}, trace: Trace{
		ExecutedBlocks: make([]ExecutedBlock, 0, blocks), Sizes: make([]byte, 0, instructions),
		Sets: []checkSetNode{noChecks: {}},
	}}
}

// Finish closes the logs of the guests that still run, and returns what was recorded.
func (r *Recorder) Finish() (*Trace, error) {
	r.mu.Lock()
	logs := slices.Clone(r.openLogs)
	r.mu.Unlock()

	for _, log := range logs {
		log.Close()
	}
	return &r.trace, r.err
}

var hashSeed = maphash.MakeSeed()

func hashOf(page []byte) uint64 { return maphash.Bytes(hashSeed, page) }

func (r *Recorder) addPage(content []byte) int32 {
	hash := hashOf(content)
	index, ok := r.pageIndex[hash]
	if !ok {
		index = int32(len(r.trace.Pages))
		r.pageIndex[hash] = index
		r.trace.Pages = append(r.trace.Pages, slices.Clone(content))
	}
	return index
}

// checkAdder returns a function that adds a check to a set. If check is "", that function adds nothing.
func (r *Recorder) checkAdder(check string) func(checkSet) checkSet {
	if check == "" {
		return func(set checkSet) checkSet { return set }
	}

	// withCheck[set] is the set with the check added, or noChecks if there is no such set yet.
	index, withCheck := int32(indexOf(&r.trace.Checks, check)), make([]checkSet, len(r.trace.Sets))
	return func(set checkSet) checkSet {
		if int(set) >= len(withCheck) { // this function made the set, so it has the check
			return set
		}

		if withCheck[set] == noChecks {
			withCheck[set] = checkSet(len(r.trace.Sets))
			r.trace.Sets = append(r.trace.Sets, checkSetNode{set, index})
		}
		return withCheck[set]
	}
}

// indexOf returns the index of id in ids, and appends it if it is not there.
func indexOf(ids *[]string, id string) int {
	if i := slices.Index(*ids, id); i >= 0 {
		return i
	}
	*ids = append(*ids, id)
	return len(*ids) - 1
}

// Save writes the trace to a file, for another process.
func (t *Trace) Save(path string) error {
	arrays := append([][]byte{bytesOf(t.ExecutedBlocks), t.Sizes, bytesOf(t.Sets)}, t.Pages...)
	return writeArrays(path, t.traceHeader, arrays...)
}

// WithSavedTrace calls process with the trace that Save wrote to a file. The trace is valid only until process returns.
func WithSavedTrace(path string, process func(*Trace) error) error {
	content, err := mapFile(path)
	if err != nil {
		return err
	}

	trace, err := parseTrace(content)
	if err == nil {
		err = process(trace)
	}
	return errors.Join(err, unix.Munmap(content))
}

func parseTrace(content []byte) (*Trace, error) {
	t := &Trace{}
	r := readArrays(content, &t.traceHeader)
	t.ExecutedBlocks, t.Sizes, t.Sets = nextArray[ExecutedBlock](r), nextArray[byte](r), nextArray[checkSetNode](r)
	for len(r.rest) > 0 {
		t.Pages = append(t.Pages, nextArray[byte](r))
	}
	return t, r.err
}
