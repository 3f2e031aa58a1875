package coverage

import (
	"debug/elf"
	"math/big"
	"sync"
)

// meter accumulates the line coverage of a set of ELF files over any number of traces.
type meter struct {
	// knownSource is a source file that every build compiles, as a path from the top of the tree. Its path in the line
	// tables shows where the tree was.
	knownSource string

	mu       sync.Mutex
	checks   []string
	binaries []*binaryFile
}

// addBinary adds the code of file, with the line table of debugFile, which is at debugPath.
func (m *meter) addBinary(file, debugFile *elf.File, debugPath string, tables tableCache) (*binaryFile, error) {
	b, err := readCode(file)
	if err != nil {
		return nil, err
	}
	b.table, err = tables(debugPath, func() (*lineTable, error) { return readLineTable(b, debugFile) })
	if err != nil {
		return nil, err
	}

	b.reached = make([]*lineChecks, len(b.table.Lines))
	m.binaries = append(m.binaries, b)
	return b, nil
}

// addressResolver returns the binary that contains a block's code, and the code's address in that binary. The binary is
// nil if it is not known.
type addressResolver func(ExecutedBlock) (*binaryFile, uint64)

// add adds the executed blocks of a trace to the coverage. It adds only the checks for which includeCheck returns true.
func (m *meter) add(trace *Trace, includeCheck func(check string) bool, resolve addressResolver) {
	bitmapOf := m.setToBitmap(trace, includeCheck)

	executions := make([]execution, 0, len(trace.ExecutedBlocks))
	for i := range trace.ExecutedBlocks {
		block := &trace.ExecutedBlocks[i]
		if b, address := resolve(*block); b != nil {
			executions = append(executions, execution{b, address, block, trace, bitmapOf(block.Checks)})
		}
	}
	attributeToLines(executions)
}

// setToBitmap returns a function that converts a set of checks in a trace to a bitmap of indexes into m.checks.
func (m *meter) setToBitmap(trace *Trace, includeCheck func(check string) bool) func(checkSet) *big.Int {
	const notCounted = -1
	bits := make([]int, len(trace.Checks))
	for i, check := range trace.Checks {
		if bits[i] = notCounted; includeCheck(check) {
			bits[i] = indexOf(&m.checks, check)
		}
	}

	bitmaps := make([]*big.Int, len(trace.Sets))
	return func(set checkSet) *big.Int {
		if bitmaps[set] == nil {
			result := new(big.Int)
			for rest := set; rest != noChecks; rest = trace.Sets[rest].Rest {
				if bit := bits[trace.Sets[rest].Check]; bit != notCounted {
					result.SetBit(result, bit, 1)
				}
			}
			bitmaps[set] = result
		}
		return bitmaps[set]
	}
}
