package coverage

import (
	"bufio"
	"encoding/gob"
	"errors"
	"hash/maphash"
	"math/big"
	"os"
	"slices"
	"sync"

	"github.com/abilab-dev/abilab/harness/internal/kernel"
)

const pageBytes = 4096

// Trace is the machine code that checks executed in a target's guests.
type Trace struct {
	// Checks are the ids that the bits of a Run's Checks stand for.
	Checks []string
	// Pages are the pages of guest memory that the code was in. Their content identifies the file, wherever it was loaded.
	Pages [][]byte
	Runs  []*Run

	// Files are the host paths of the programs and libraries in the guests, and Modules the loaded kernel modules.
	Files   []string
	Modules []kernel.Module
}

// Run is a sequence of instructions that were executed one after the other.
type Run struct {
	Code   Code
	Checks big.Int
}

// Code identifies the instructions of a Run.
type Code struct {
	Page    int    // an index into Trace.Pages
	Address uint64 // virtual
	Sizes   string // one byte for each instruction
	// FellThrough is set if the instruction in front of the first was executed just before it.
	FellThrough bool
	InKernel    bool
}

// Recorder collects one Trace from any number of guests. It is safe for concurrent use.
type Recorder struct {
	mu        sync.Mutex
	trace     Trace
	pageIndex map[uint64]int // by the hash of the content
	runs      map[Code]*Run
	open      []*Log
	err       error
}

// NewRecorder returns an empty Recorder.
func NewRecorder() *Recorder { return &Recorder{pageIndex: map[uint64]int{}, runs: map[Code]*Run{}} }

// Finish closes the logs of the guests that still run, and returns what was recorded.
func (r *Recorder) Finish() (*Trace, error) {
	r.mu.Lock()
	open := slices.Clone(r.open)
	r.mu.Unlock()

	for _, log := range open {
		log.Close()
	}
	return &r.trace, r.err
}

var hashSeed = maphash.MakeSeed()

func hashOf(page []byte) uint64 { return maphash.Bytes(hashSeed, page) }

func (r *Recorder) addPage(content []byte) int {
	hash := hashOf(content)
	index, ok := r.pageIndex[hash]
	if !ok {
		index = len(r.trace.Pages)
		r.pageIndex[hash] = index
		r.trace.Pages = append(r.trace.Pages, slices.Clone(content))
	}
	return index
}

func (r *Recorder) runOf(code Code) *Run {
	run := r.runs[code]
	if run == nil {
		run = &Run{Code: code}
		r.runs[code] = run
		r.trace.Runs = append(r.trace.Runs, run)
	}
	return run
}

// bitOf returns the index of id in ids, and appends it if it is not there.
func bitOf(ids *[]string, id string) int {
	if i := slices.Index(*ids, id); i >= 0 {
		return i
	}
	*ids = append(*ids, id)
	return len(*ids) - 1
}

// Save writes the trace to a file, for another process.
func (t *Trace) Save(path string) error { return writeGob(path, t) }

// ReadTrace reads a file that Save wrote.
func ReadTrace(path string) (*Trace, error) { return readGob[Trace](path) }

func writeGob[T Trace | lineTable](path string, value *T) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(gob.NewEncoder(file).Encode(value), file.Close())
}

func readGob[T Trace | lineTable](path string) (*T, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	value := new(T)
	return value, gob.NewDecoder(bufio.NewReader(file)).Decode(value)
}
