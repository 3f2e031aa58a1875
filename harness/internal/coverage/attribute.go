package coverage

import (
	"bytes"
	"debug/elf"
	"math/big"
	"slices"
)

// lineChecks has the checks (abilab's tests) that reached one source line, as bitmaps.
type lineChecks struct {
	executed   big.Int
	statements []*statementChecks
}

// statementChecks has the checks that reached one statement of a line, as bitmaps. The checks in hit reached the
// statement's address. Other paths may share that address, so confirmed has those that certainly reached the statement
// itself.
type statementChecks struct {
	column         uint16
	confirmed, hit big.Int
}

func (c *lineChecks) statementAt(column uint16) *statementChecks {
	i := slices.IndexFunc(c.statements, func(s *statementChecks) bool { return s.column == column })
	if i < 0 {
		i, c.statements = len(c.statements), append(c.statements, &statementChecks{column: column})
	}
	return c.statements[i]
}

// execution is a sequence of executed instructions, with the ELF file that they came from and their address in it.
type execution struct {
	binary  *binaryFile
	address uint64 // in the address space of the binary's DWARF line table
	block   *ExecutedBlock
	trace   *Trace
	checks  *big.Int // a bitmap of indexes into meter.checks
}

// memory returns the guest's page, from the first instruction on.
func (e execution) memory() []byte { return e.trace.Pages[e.block.Page][e.block.Address%pageBytes:] }

// sizes returns the size of each instruction.
func (e execution) sizes() []byte { return e.trace.Sizes[e.block.SizesStart:][:e.block.Count] }

func (e execution) length() (total uint64) {
	for _, size := range e.sizes() {
		total += uint64(size)
	}
	return total
}

type location struct {
	binary  *binaryFile
	address uint64
}

// attributeToLines records, for each source line, the checks that executed its instructions in one trace.
func attributeToLines(executions []execution) {
	// The QEMU plugin that traces the guest records two cases as jumps, although execution simply continues: the return
	// from a call, and the step into a page that is not adjacent in physical memory. Find those cases first, and treat
	// them as falling through.
	checksContinuingAt := map[location]*big.Int{}
	for _, e := range executions {
		if next := (location{e.binary, e.address + e.length()}); e.continuesAfterEnd() {
			if checksContinuingAt[next] == nil {
				checksContinuingAt[next] = new(big.Int)
			}
			checksContinuingAt[next].Or(checksContinuingAt[next], e.checks)
		}
	}

	var scratch big.Int
	for _, e := range executions {
		fallThroughChecks := scratch.SetInt64(0)
		if e.block.FellThrough {
			fallThroughChecks = e.checks
		} else if checks := checksContinuingAt[location{e.binary, e.address}]; checks != nil {
			fallThroughChecks.And(checks, e.checks)
		}
		e.addToLines(fallThroughChecks)
	}
}

// continuesAfterEnd reports whether the instructions end with a call or at the end of a page. Execution then continues
// at the next address, although the QEMU plugin records a jump.
func (e execution) continuesAfterEnd() bool {
	length, sizes := e.length(), e.sizes()
	_, code := e.binary.splitAt(e.address)
	if len(sizes) == 0 || uint64(len(code)) < length {
		return false
	}

	isThumb := e.binary.machine == elf.EM_ARM && functionAt(e.binary.table.Functions, e.address).Thumb
	lastInstruction := code[length-uint64(sizes[len(sizes)-1]) : length]
	return instructionSetOf(e.binary.machine, isThumb).isCall(lastInstruction) || length >= uint64(len(e.memory()))
}

// addToLines updates each source line that has a row of the line table within the executed instructions.
// fallThroughChecks has the checks that fell through to the first instruction, and did not jump to it.
func (e execution) addToLines(fallThroughChecks *big.Int) {
	table, end := e.binary.table, e.address+e.length()
	first, startsAtRow := slices.BinarySearch(table.RowAddresses, e.address)
	if !startsAtRow && first > 0 {
		first--
	}

	for i := first; i+1 < len(table.RowAddresses) && table.RowAddresses[i] < end; i++ {
		address, line, kind := table.RowAddresses[i], table.RowLines[i], table.RowKinds[i]
		if line == noLine {
			continue
		}

		if e.binary.reached[line] == nil {
			e.binary.reached[line] = &lineChecks{}
		}
		lineRecord := e.binary.reached[line]
		if table.RowAddresses[i+1] > address {
			lineRecord.executed.Or(&lineRecord.executed, e.checks)
		}
		if kind == notStmt || address < e.address {
			continue
		}

		statement := lineRecord.statementAt(table.RowColumns[i])
		statement.hit.Or(&statement.hit, e.checks)
		switch {
		case kind == stmtProvesNothing || table.Lines[line].Assembly && e.wasPatched(address):
		case kind == stmtAfterLabel || address > e.address:
			statement.confirmed.Or(&statement.confirmed, e.checks)
		default:
			statement.confirmed.Or(&statement.confirmed, fallThroughChecks)
		}
	}
}

// wasPatched reports whether the kernel replaced the instruction at an address, as it does for ALTERNATIVE().
func (e execution) wasPatched(address uint64) bool {
	offset, sizes := uint64(0), e.sizes()
	for ; len(sizes) > 1 && e.address+offset < address; sizes = sizes[1:] {
		offset += uint64(sizes[0])
	}

	_, inFile := e.binary.splitAt(e.address + offset)
	memory := e.memory()
	inMemory := memory[min(offset, uint64(len(memory))):min(offset+uint64(sizes[0]), uint64(len(memory)))]
	return !bytes.HasPrefix(inFile, inMemory)
}
