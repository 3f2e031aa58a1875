package coverage

import (
	"debug/elf"
	"math/big"
	"sync"
)

// meter adds up the coverage of some binaries over any number of traces.
type meter struct {
	// landmark is a source file that every build has, by its path from the top of the tree.
	landmark string

	mu       sync.Mutex
	checks   []string
	binaries []*binaryFile
}

func (m *meter) addBinary(file *elf.File, readTable func(*binaryFile) (*lineTable, error)) (*binaryFile, error) {
	b, err := readCode(file)
	if err != nil {
		return nil, err
	}
	if b.table, err = readTable(b); err != nil {
		return nil, err
	}

	b.reached = make([]*lineChecks, len(b.table.Lines))
	m.binaries = append(m.binaries, b)
	return b, nil
}

// placer returns the binary that a run's code is in and its address there, or nil.
type placer func(Code) (*binaryFile, uint64)

// add counts the runs of a trace, for those checks that counts accepts.
func (m *meter) add(trace *Trace, counts func(check string) bool, place placer) {
	translate := m.translator(trace.Checks, counts)

	var executions []execution
	for _, run := range trace.Runs {
		if b, address := place(run.Code); b != nil {
			memory := trace.Pages[run.Code.Page][run.Code.Address%pageBytes:]
			executions = append(executions, execution{run, b, address, memory, translate(&run.Checks)})
		}
	}
	attribute(executions)
}

// translator returns a function that converts a set of a trace's checks into a set of the meter's.
func (m *meter) translator(traceChecks []string, counts func(check string) bool) func(*big.Int) *big.Int {
	bits := map[int]int{}
	for traceBit, check := range traceChecks {
		if counts(check) {
			bits[traceBit] = bitOf(&m.checks, check)
		}
	}

	return memoize(func(traceSet *big.Int) *big.Int {
		set := new(big.Int)
		for traceBit := range traceSet.BitLen() {
			if traceSet.Bit(traceBit) == 0 {
				continue
			}
			if bit, ok := bits[traceBit]; ok {
				set.SetBit(set, bit, 1)
			}
		}
		return set
	})
}

// memoize calls convert once for each distinct set. Most lines are reached by one of a few sets of checks.
func memoize[T *big.Int | []string](convert func(*big.Int) T) func(*big.Int) T {
	results := map[string]T{}
	return func(set *big.Int) T {
		key := set.Bytes()
		result, ok := results[string(key)]
		if !ok {
			result = convert(set)
			results[string(key)] = result
		}
		return result
	}
}
