package coverage

import "slices"

// A row of the DWARF line table with the is_stmt flag gives the address at which a statement begins. stmtKind says
// whether reaching that address proves that the statement was reached.
type stmtKind = uint8

const (
	notStmt stmtKind = iota
	// stmtMaybeBeforeLabel is for a statement that may come just before a label with the same address. Falling through
	// to the address reaches the statement, but a jump to the label may not.
	stmtMaybeBeforeLabel
	// stmtAfterLabel is for a statement that is reached however execution gets to the address.
	stmtAfterLabel
	// stmtProvesNothing is for an address that is reached even if the condition that guards the statement is false.
	stmtProvesNothing
)

func isStmt(r row) bool { return r.kind != notStmt }

// classifyStmtRows decides which of the statements that begin at one address are reached by a jump to that address. A
// statement that compiles to no instruction shares the address of a label that follows it, and a jump to the label
// skips it. The line table does not say where the label is. earlier has the rows of the same sequence at lower
// addresses.
func (r *lineTableReader) classifyStmtRows(earlier, rows []row) {
	if !slices.ContainsFunc(rows, isStmt) {
		return
	}

	address, instructionLine := rows[0].address, rows[len(rows)-1].line
	codeBefore, codeAfter := r.binary.splitAt(address)
	function := functionAt(r.Functions, address)
	instructions := instructionSetOf(r.binary.machine, function.Thumb)
	isAssembly := instructionLine != noLine && r.Lines[instructionLine].Assembly

	var firstAfterLabel int // the index of the first row that comes after the jump's label
	switch {
	case isAssembly || instructions.endsWithJump(codeBefore):
	case function.Address == address:
		// After a trap such as BUG(), the same line has one more is_stmt row, at the start of whatever comes next.
		for len(earlier) > 0 && firstAfterLabel < len(rows)-1 &&
			rows[firstAfterLabel].line == earlier[len(earlier)-1].line {
			firstAfterLabel++
		}
	default:
		firstAfterLabel = r.stmtRowOfInstruction(earlier, rows)
	}

	// In assembly, a conditional instruction has its own source line. That line counts as run even if the condition is
	// false.
	isPredicated := !isAssembly && instructions.isPredicated(codeBefore, codeAfter)
	for i := range rows {
		if isStmt(rows[i]) && (isPredicated || !isAssembly && r.mayBeDeadCode(rows, i)) {
			rows[i].kind = stmtProvesNothing
		} else if isStmt(rows[i]) && i >= firstAfterLabel {
			rows[i].kind = stmtAfterLabel
		}
	}
}

// mayBeDeadCode reports whether the statement of rows[i] begins at the same address as the condition that guards it,
// and as a later statement. The condition and the statement then have no instructions. gcc may keep the is_stmt row of
// a statement whose condition it found to be always false.
func (r *lineTableReader) mayBeDeadCode(rows []row, i int) bool {
	const functionBraceColumn = 1
	stmt := rows[i]

	isCondition := func(earlier row) bool {
		return isStmt(earlier) && earlier.column > functionBraceColumn && earlier.column < stmt.column &&
			r.isAbove(earlier, stmt, maxLinesFromCondition)
	}
	isLaterStatement := func(later row) bool {
		return isStmt(later) && later.column <= stmt.column && r.isAbove(stmt, later, maxLineNumber)
	}
	return slices.ContainsFunc(rows[:i], isCondition) && slices.ContainsFunc(rows[i+1:], isLaterStatement)
}

// moveHoistedStmts corrects for gcc's instruction scheduler, which may move the start of a statement before the
// conditional branch that guards it. This function moves the is_stmt flag to the statement's first instruction after
// that branch. If the statement and its condition begin at the same address, the statement's row becomes
// stmtProvesNothing.
func (r *lineTableReader) moveHoistedStmts(rows []row) {
	for i, stmt := range rows {
		if !isStmt(stmt) || stmt.kind == stmtProvesNothing || r.Lines[stmt.line].Assembly {
			continue
		}

		_, code := r.binary.splitAt(stmt.address)
		function := functionAt(r.Functions, stmt.address)
		distance, hasBranch := instructionSetOf(r.binary.machine, function.Thumb).nextConditionalBranch(code)
		branch := i // becomes the index of the branch instruction's row
		for hasBranch && branch+1 < len(rows) && rows[branch+1].address <= stmt.address+uint64(distance) {
			branch++
		}

		if hasBranch && r.beginsAtItsCondition(rows, i, rows[branch]) {
			rows[i].kind = stmtProvesNothing
		}

		if !hasBranch || rows[branch].line == noLine || !r.isAbove(rows[branch], stmt, maxLinesFromCondition) {
			continue
		}

		next := branch + 1 + slices.IndexFunc(rows[branch+1:], func(later row) bool { return later.line == stmt.line })
		if next <= branch || isStmt(rows[next]) || functionAt(r.Functions, rows[next].address) != function {
			continue
		}

		// gcc may have moved the statement's next instruction out of the loop. Assume that the instruction is still in
		// the loop only if no other statement begins between the branch and that instruction.
		mayBeOutsideLoop := endsLoopBody(rows[i:], rows[branch]) && slices.ContainsFunc(rows[branch+1:next], isStmt)
		if rows[i].kind = stmtProvesNothing; !mayBeOutsideLoop {
			rows[next].kind, rows[next].column = stmtAfterLabel, stmt.column
		}
	}
}

// endsLoopBody reports whether the condition of a branch begins after the statement of rows[0], at the same address.
// The statement is then the last one of a loop's body.
func endsLoopBody(rows []row, branch row) bool {
	for _, later := range rows[1:] {
		if later.address != rows[0].address {
			break
		}
		if isStmt(later) && later.line == branch.line {
			return true
		}
	}
	return false
}

// maxLinesFromCondition is the largest distance, in source lines, that is assumed between a statement and the condition
// above it that guards it.
const maxLinesFromCondition = 8

// beginsAtItsCondition reports whether the statement of rows[i] begins at the same address as the condition that guards
// it, and so before that condition's branch instruction. branch is the row of the next conditional branch.
func (r *lineTableReader) beginsAtItsCondition(rows []row, i int, branch row) bool {
	stmt, instructionRow := rows[i], i
	for instructionRow+1 < len(rows) && rows[instructionRow+1].address == stmt.address {
		instructionRow++
	}

	for _, condition := range slices.Backward(rows[:i]) {
		if condition.address != stmt.address {
			break
		}
		if !isStmt(condition) || !r.isAbove(condition, stmt, maxLineNumber) {
			continue
		}

		// If gcc combined the condition with one in an inlined function, the branch belongs to that function.
		isFunctionStart := functionAt(r.Functions, stmt.address).Address == stmt.address
		guardsInlinedCall := !isFunctionStart && condition.column < stmt.column &&
			r.isAbove(condition, stmt, maxLinesFromCondition) &&
			rows[instructionRow].line != stmt.line && branch.line != stmt.line
		if branch.line == condition.line || guardsInlinedCall {
			return true
		}
	}
	return false
}

// isAbove reports whether one row's line is above another's, by no more than maxLines.
func (r *lineTableReader) isAbove(upper, lower row, maxLines int32) bool {
	a, b := r.Lines[upper.line], r.Lines[lower.line]
	return a.File == b.File && a.Number < b.Number && b.Number-a.Number <= maxLines
}

// stmtRowOfInstruction finds the statement that the instruction at the address of rows belongs to, and returns the
// index of that statement's is_stmt row in rows. If there is no such row, it returns len(rows).
func (r *lineTableReader) stmtRowOfInstruction(earlier, rows []row) int {
	instructionLine := rows[len(rows)-1].line
	for i, candidate := range slices.Backward(rows) {
		if !isStmt(candidate) || candidate.line != instructionLine {
			continue
		}

		// gcc may move the instruction of a block's last statement to after the label, to share it with another path.
		if !slices.ContainsFunc(rows[:i], isStmt) && r.continuesBlock(candidate, earlier) {
			return i + 1
		}
		return i
	}
	return len(rows)
}

// continuesBlock reports whether a statement seems to be in the same block as the previous statement in the
// machine code: that statement is a few lines above, and has the same indentation.
func (r *lineTableReader) continuesBlock(stmt row, earlier []row) bool {
	const nearbyLines, nearbyRows = 3, 32
	for _, previous := range slices.Backward(earlier[max(0, len(earlier)-nearbyRows):]) {
		if isStmt(previous) && r.Lines[previous.line].File == r.Lines[stmt.line].File {
			return previous.column == stmt.column && r.isAbove(previous, stmt, nearbyLines)
		}
	}
	return false
}
